-- How an agent fills its free room with no scheduling pass, and without overtaking a job that waits.
local Agenda = require('agenda.lib.agenda')
local Attempts = require('jobs.lib.attempts')
local Commands = require('runtime.lib.commands')
local Constants = require('schema.constants')
local Coverage = require('scheduling.lib.coverage')
local Early = require('scheduling.lib.early')
local Gate = require('scheduling.lib.gate')
local Instance = require('instances.lib.instance')
local Job = require('jobs.lib.job')
local Key = require('schema.keys')
local LaunchBackoff = require('launches.lib.backoff')
local Pool = require('pools.lib.pool')
local Queue = require('scheduling.lib.queue')
local Shape = require('scheduling.lib.shape')
local Wake = require('agenda.lib.wake')
local Work = require('runtime.lib.work')
local Working = require('instances.lib.working')
local now = require('runtime.lib.request').now

---@class Claims
local Claims = {}

local MOVED_UP = 'moved_up'

-- Whether `head` may go before the jobs that are ahead of it in line.
---@param instance StoredInstance
---@param plan StoredAllotment
---@param head Head
---@param ahead Head[]
local function may_pass(instance, plan, head, ahead)
  local pool = instance.pool
  if plan.aside and not Queue.before(head, plan.aside) then return false end
  for _, other in ipairs(ahead) do
    local coverage = Coverage.get(pool, other.shape)
    if not coverage then return false end
    local could_run_here = Shape.fits(Shape.parse(other.shape), instance.size)
    local uncovered = Queue.at(pool, other.shape, could_run_here and coverage.assured or coverage.covered)
    -- If it could not run here, only a pass can say whether this instance is in its way.
    if
      uncovered
      and Queue.before(uncovered, head)
      and (could_run_here or Queue.has_unplanned_above(pool, head.score))
    then
      return false
    end
  end
  return true
end

-- The first heads of the line, and after them those that the plan packed here.
---@param instance StoredInstance
---@param plan StoredAllotment
---@param free Size
---@return Head[]
local function heads_for(instance, plan, free)
  local heads, beyond = Queue.first_heads(instance.pool, 1)
  -- As a rule the very first is taken, and the others need not be read.
  if not beyond or (next(plan.allotted) == nil and Shape.fits(Shape.parse(heads[1].shape), free)) then return heads end
  heads, beyond = Queue.first_heads(instance.pool)
  if not beyond then return heads end
  local could_run_one = false
  for _, head in ipairs(heads) do
    could_run_one = could_run_one or Shape.fits(Shape.parse(head.shape), instance.size)
  end
  for shape in pairs(plan.allotted) do
    local first = Queue.at(instance.pool, shape, 0)
    if first and not Queue.before(first, beyond) then
      table.insert(heads, { score = first.score, seq = first.seq, shape = shape })
    end
  end
  table.sort(heads, Queue.before)
  -- Only a pass looks further.
  if not could_run_one then Wake.send('schedule', instance.pool) end
  return heads
end

-- The shape to take next: the first that fits or, at the same priority, one that the plan packed here.
---@param instance StoredInstance
---@param plan StoredAllotment
---@param free Size
---@return string?
local function next_shape(instance, plan, free)
  local ahead, first, first_may_pass = {}, nil, false
  for _, head in ipairs(heads_for(instance, plan, free)) do
    if first and (head.score > first.score or next(plan.allotted) == nil) then break end
    if Shape.fits(Shape.parse(head.shape), free) then
      if not first then
        first, first_may_pass = head, may_pass(instance, plan, head, ahead)
      end
      if plan.allotted[head.shape] and may_pass(instance, plan, head, ahead) then return head.shape end
    end
    table.insert(ahead, head)
  end
  if not first or first_may_pass then return first and first.shape end
  Work.write('HSET', Key.counters(instance.pool), 'contended', 1)
  if Queue.has_unplanned_above(instance.pool, first.score) or Agenda.has('schedule', instance.pool, MOVED_UP) then
    Wake.send('schedule', instance.pool)
  end
end

---@param instance StoredInstance
---@param plan StoredAllotment
---@return string? # An ability that the agent lacks for the next job.
local function take_jobs(instance, plan)
  local pool, free = instance.pool, Instance.free(instance)
  local places = Constants.MAX_ATTEMPTS - Commands.count(instance.attempts)
  while free.cpu > 0 and places > 0 and Instance.starts_left(instance) ~= 0 do
    local shape = next_shape(instance, plan, free)
    local job = shape and Attempts.next_job(pool, shape)
    if not job then return nil end
    local lacking = Instance.lacking_ability(instance, job)
    if lacking then
      Gate.review(job)
      return lacking
    end
    Attempts.start(instance, job)
    free, places = Shape.minus(free, Shape.parse(job.shape)), places - 1
    if plan.allotted[job.shape] then
      plan.allotted[job.shape] = plan.allotted[job.shape] > 1 and plan.allotted[job.shape] - 1 or nil
      Coverage.reduce(pool, job.shape, 1)
    end
    if Work.has_read_enough() then
      Instance.nudge(instance)
      return nil
    end
  end
end

---@param instance StoredInstance
---@return string? # An ability that the agent lacks for the next one.
local function take_recorders(instance)
  local queue = Key.recorder_queue(instance.pool)
  for _, id in ipairs(redis.call('ZRANGE', queue, '0', '1')) do
    if not Instance.takes_a_recorder(instance) then return nil end
    local job = Job.get(id)
    local lacking = job and Instance.lacking_ability(instance, job)
    if lacking then return lacking end
    redis.call('ZREM', queue, id)
    if job and Gate.admits(job) then Attempts.start(instance, job) end
  end
end

-- Many shapes are always contended, and a pass for each job would cost more than the job. So while agents fill their
-- room without one, it is left to the next tick.
---@param instance StoredInstance
local function replan_moved_line(instance)
  if Instance.free(instance).cpu > 0 or not Queue.has_many_shapes(instance.pool) then
    return Wake.send('schedule', instance.pool)
  end
  Work.write('ZADD', Key.agenda('schedule', instance.pool), now, MOVED_UP)
end

-- Gives the instance all the jobs that it may take, and the state that they call for.
---@param instance StoredInstance
---@param early? number How many more its agent wants to hold for each slot.
function Claims.fill(instance, early)
  local pool, started = instance.pool, instance.started
  if instance.drain or not Gate.pool_is_open(pool) then return Working.settle(instance) end
  ---@type StoredAllotment?
  local stored = Commands.json_field(Key.allotments(pool), instance.id)
  local plan = stored or { allotted = {} }
  local lacking = take_recorders(instance) or take_jobs(instance, plan)
  if early and early > 0 and next(instance.attempts) and not plan.aside then Early.hand_out(instance, early) end

  -- Jobs that the plan put here and that were not taken need a new plan. So does a line that has moved.
  for shape, count in pairs(plan.allotted) do
    if Coverage.reduce(pool, shape, count) then Wake.send('schedule', pool) end
  end
  if instance.started > started and Pool.counter(pool, 'contended') > 0 then replan_moved_line(instance) end
  if plan.aside then
    Work.write('HSET', Key.allotments(pool), instance.id, cjson.encode({ allotted = {}, aside = plan.aside }))
  elseif stored then
    Work.write('HDEL', Key.allotments(pool), instance.id)
  end

  Working.settle(instance)
  if lacking then
    local message = 'Its agent is too old for a job that needs `' .. lacking .. '`.'
    LaunchBackoff.blame_if_wasted(instance, message .. ' Upgrade all workers.')
    Working.drain(instance, 'agent_outdated', message)
  end
end

return Claims
