-- Removes the records that have outlived `retention`.
local Files = require('files.lib.files')
local Instance = require('instances.lib.instance')
local Job = require('jobs.lib.job')
local Keeping = require('pipelines.lib.keeping')
local Key = require('schema.keys')
local Log = require('jobs.lib.log')
local NEVER = require('schema.constants').NEVER
local Pool = require('pools.lib.pool')
local Summaries = require('jobs.lib.summaries')
local Timers = require('agenda.lib.timers')
local Wake = require('agenda.lib.wake')
local Work = require('runtime.lib.work')
local now = require('runtime.lib.request').now

---@class Retention
local Retention = {}

local BATCH = 300

local function delete(kind, record)
  for name in pairs(record.timers or {}) do
    Timers.remove(kind, record, name)
  end
  Work.write('DEL', Key.timeline(record.id))
  Work.delete(Key[kind](record.id))
end

---@return boolean? # True if it is still needed.
function Retention.delete_job(id)
  local job = Job.get(id)
  if not job or not Job.is_final(job) then return end
  if Job.is_owed(job) or Keeping.is_needed(job) then return true end
  local task_id = job.task and job.task.id
  if task_id and redis.call('HGET', Key.task_ids(), task_id) == id then Work.write('HDEL', Key.task_ids(), task_id) end
  Log.drop(job)
  Files.release(job)
  Summaries.forget(job)
  Keeping.forget(job)
  if job.key then Work.write('HDEL', Key.job_keys(), Job.key_field(job.key, job.submitted_by)) end
  Work.write('ZREM', Key.jobs(), id)
  Work.write('DEL', Key.spec(id))
  delete('job', job)
end

local function delete_instance(id)
  local instance = Instance.get(id)
  if not instance or instance.state ~= 'terminated' then return end
  -- A released client that ends an instance does not know this index.
  if instance.secret then Work.write('HDEL', Key.agents(), instance.secret) end
  delete('instance', instance)
end

-- A time of 0 marks what must go whatever `retention` is, such as the groups of a removed job.
local function expire(index, delete_record)
  local retention = Pool.settings().retention
  local cutoff = retention == NEVER and 0 or math.max(0, now - retention)
  local ids = redis.call('ZRANGEBYSCORE', index, '-inf', cutoff, 'LIMIT', 0, BATCH)
  for _, id in ipairs(ids) do
    if Work.has_read_enough() then break end
    if delete_record(id) then
      Work.write('ZADD', index, now, id)
    else
      Work.write('ZREM', index, id)
    end
  end
  if #ids == BATCH or (#ids > 0 and Work.has_read_enough()) then Wake.send('tick') end
end

function Retention.expire()
  expire(Key.finished(), Retention.delete_job)
  expire(Key.terminated(), delete_instance)
  expire(Key.groups(), Keeping.delete_group)
end

return Retention
