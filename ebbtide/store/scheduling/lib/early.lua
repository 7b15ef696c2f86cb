-- Hands a full instance a few more jobs of the shape that it runs, if its agent asks for them because its jobs are
-- very short. They count against its room like any other, and the agent begins each only as a slot comes free.
local Attempts = require('jobs.lib.attempts')
local Commands = require('runtime.lib.commands')
local Gate = require('scheduling.lib.gate')
local Instance = require('instances.lib.instance')
local Job = require('jobs.lib.job')
local Key = require('schema.keys')
local Queue = require('scheduling.lib.queue')
local Shape = require('scheduling.lib.shape')

---@class Early
local Early = {}

local MOST = 64
-- With fewer in line, other instances may be about to run out of work.
local MANY = 100

-- The one shape of all its attempts, and how many of that it can run at once.
---@param instance StoredInstance
---@return string?
---@return number?
local function slots_of(instance)
  local shape
  for _, attempt in pairs(instance.attempts) do
    if shape and shape ~= attempt.shape then return nil end
    shape = attempt.shape
  end
  local need = shape and Shape.parse(shape)
  if not need or need.cpu == 0 or need.gpus > 0 then return nil end
  return shape, Shape.times_in(need, instance.size)
end

-- Whether the line begins with many jobs of this shape and of one priority.
local function leads_the_line(pool, shape)
  local first, second = unpack((Queue.first_heads(pool)))
  local last = first and first.shape == shape and Queue.at(pool, shape, MANY)
  return last and last.score == first.score and not (second and Queue.before(second, last))
end

-- If the instance is lost, nobody knows whether the job had begun. So it must be able to run again.
---@param instance StoredInstance
---@param job StoredJob
local function may_go_early(instance, job)
  local can_run_again = not job.task and (job.interruptions or 0) < job.max_interruptions
  return can_run_again and not job.size and not Instance.lacking_ability(instance, job) and Gate.admits(job)
end

---@param instance StoredInstance
---@param rounds number How many the agent wants to hold for each slot.
function Early.hand_out(instance, rounds)
  local pool, held, shape, slots = instance.pool, Commands.count(instance.attempts), slots_of(instance)
  if not (shape and slots) or held < slots or Instance.starts_left(instance) then return end
  local wanted = slots + math.min(MOST, slots * rounds) - held
  if wanted <= 0 or not leads_the_line(pool, shape) then return end
  local jobs = {}
  for _, entry in ipairs(redis.call('ZRANGE', Key.queue(pool, shape), 0, wanted - 1)) do
    local seq, id = Queue.split(entry)
    local job = Job.get(id)
    if not (job and job.seq == seq and may_go_early(instance, job)) then break end
    jobs[#jobs + 1] = job
  end
  if #jobs == 0 then return end
  Queue.remove(unpack(jobs))
  for _, job in ipairs(jobs) do
    Attempts.start(instance, job, slots)
  end
end

return Early
