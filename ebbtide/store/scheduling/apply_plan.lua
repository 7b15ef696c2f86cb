#!lua flags=no-cluster,allow-oom
-- Carries out a plan for `pool`, checking each decision against what has changed since its snapshot.
-- A large plan comes in parts, and only the first has a `start`. Each part expects the `epoch` that the last returned.
local Attempts = require('jobs.lib.attempts')
local Budget = require('cost.lib.budget')
local Coverage = require('scheduling.lib.coverage')
local Gate = require('scheduling.lib.gate')
local Instance = require('instances.lib.instance')
local Key = require('schema.keys')
local Pool = require('pools.lib.pool')
local Queue = require('scheduling.lib.queue')
local Reservations = require('launches.lib.reservations')
local Teardown = require('instances.lib.teardown')
local Wake = require('agenda.lib.wake')
local Work = require('runtime.lib.work')
local Working = require('instances.lib.working')

---@alias TriggeringJob { shape: string, position: number }

---@class InstanceRequest: StoredAllotment
---@field type string
---@field size Size
---@field price? number
---@field trigger? TriggeringJob

---@alias PlanStart { coverage: table<string, StoredCoverage>, contended: boolean, release: string[] }

---@class PlanArguments
---@field pool string
---@field version { epoch: number, seq: number, last: table<string, string> }
---@field requests InstanceRequest[]
---@field retire table<string, { reason: string, trigger?: TriggeringJob }>
---@field instances table<string, StoredAllotment>
---@field start? PlanStart
local args = require('runtime.lib.request').args
local pool = args.pool

local WHY_RETIRED = {
  in_the_way = 'It stood in the way of a job that needs another instance.',
  unneeded = 'No job needs it any more.',
  over_cap = 'The pool is over its caps.',
}

-- Agents claim while the planner works. The snapshot's last job shows how far its queue has moved up since.
---@param trigger? TriggeringJob
local function still_waits(trigger)
  if not trigger then return true end
  local position = redis.call('ZRANK', Key.queue(pool, trigger.shape), args.version.last[trigger.shape])
  return position and position >= trigger.position
end

---@param id string
---@param allotment StoredAllotment
local function allot(id, allotment)
  Work.write('HSET', Key.allotments(pool), id, cjson.encode({ allotted = allotment.allotted, aside = allotment.aside }))
end

---@param start PlanStart
local function replace_last_plan(start)
  redis.call('DEL', Key.coverage(pool), Key.allotments(pool))
  for shape, coverage in pairs(start.coverage) do
    if Queue.at(pool, shape, 0) then Coverage.set(pool, shape, coverage) end
  end
  Work.write('ZREMRANGEBYSCORE', Key.unplanned(pool), '-inf', args.version.seq)
  Work.write('HSET', Key.counters(pool), 'contended', start.contended and 1 or 0)
end

local function allot_to_instances()
  for id, allotment in pairs(args.instances) do
    local instance = Instance.get(id)
    if instance and not Instance.is_leaving(instance) then
      allot(id, allotment)
      if instance.ready and next(allotment.allotted) then Instance.nudge(instance) end
    end
  end
end

-- A single-use instance takes its job off the queue at once.
---@param request InstanceRequest
---@return StoredInstance?
local function reserve(request)
  local job
  if Pool.rules(pool).single_use then
    job = not Work.has_read_enough() and Attempts.next_job(pool, request.trigger.shape)
    if not job then return nil end
  end
  local instance = Reservations.add(pool, request, #args.requests)
  if job then
    instance.for_job = job.id
    Attempts.start(instance, job)
  else
    allot(instance.id, request)
  end
  return instance
end

local function request_instances()
  local is_open = Gate.pool_is_open(pool)
  local requested, is_needed = {}, {}
  -- Judged before any is carried out, since that can move the queues.
  for index, request in ipairs(args.requests) do
    is_needed[index] = is_open and still_waits(request.trigger)
  end
  for index, request in ipairs(args.requests) do
    local fits = Reservations.within_caps(pool, request.size)
    local instance = is_needed[index] and fits and reserve(request)
    if instance then
      table.insert(requested, instance.id)
    else
      for shape, count in pairs(request.allotted) do
        Coverage.reduce(pool, shape, count)
      end
      -- A cap that the planner did not see means that the counters have drifted.
      Wake.send(is_needed[index] and not fits and 'reconcile' or 'schedule', pool)
    end
  end
  return requested
end

local function retire_instances()
  local retired = {}
  for id, retirement in pairs(args.retire) do
    local instance = Instance.get(id)
    if instance and Instance.is_unused(instance) and still_waits(retirement.trigger) then
      Teardown.retire(instance, retirement.reason, WHY_RETIRED[retirement.reason])
      table.insert(retired, id)
    else
      Wake.send('schedule', pool)
    end
  end
  return retired
end

---@param ids string[]
local function release_holds(ids)
  for _, id in ipairs(ids) do
    local instance = Instance.get(id)
    if instance and instance.state == 'held' and instance.held_automatically then
      Working.expire_hold(instance, 'Jobs wait, and the pool has no other place for them.')
    end
  end
end

-- Any instance can take a recorder, so the plan places none.
local function offer_recorders()
  if redis.call('EXISTS', Key.recorder_queue(pool)) == 0 or not Gate.pool_is_open(pool) then return end
  for _, instance in ipairs((Instance.page(pool))) do
    if Instance.takes_jobs(instance) and Instance.takes_a_recorder(instance) and Instance.nudge(instance) then
      return
    end
  end
end

local function keep_to_budget()
  Budget.review(pool)
  for _, instance in ipairs(Budget.is_spent(Pool.get(pool)) and Instance.all(pool) or {}) do
    if Instance.is_unused(instance) then Teardown.retire(instance, 'over_budget', Budget.WHY_RETIRED) end
  end
end

if not Pool.get(pool) then return nil end
if Pool.get(pool).epoch ~= args.version.epoch then return Wake.send('schedule', pool) end
Pool.change(pool)
if args.start then
  if Pool.get(pool).budget then keep_to_budget() end
  replace_last_plan(args.start)
end
allot_to_instances()
local requested, retired = request_instances(), retire_instances()
if args.start then
  release_holds(args.start.release)
  offer_recorders()
end
return { requested = requested, retired = retired, epoch = Pool.get(pool).epoch }
