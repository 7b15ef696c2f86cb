-- The application's tasks, kept until its broker has them.
local Job = require('jobs.lib.job')
local Key = require('schema.keys')
local Random = require('runtime.lib.random')
local Wake = require('agenda.lib.wake')
local Webhooks = require('webhooks.lib.webhooks')
local now = require('runtime.lib.request').now

---@class Callbacks
local Callbacks = {}

-- The rule of `webhook_in` in the model.
---@param action TaskAction|StoredStage
---@return string?
function Callbacks.webhook(action)
  return string.match(action.task, '^webhook://(.+)')
end

-- False if a callback's record tells of a job's end which was then not stored.
---@param record JobOrInstance
function Callbacks.has_happened(record)
  local job = record.finished_at and Job.get(record.id)
  return not job or (job.finished_at == record.finished_at and job.state == record.state)
end

-- It carries the record as it is now. No record could bring it back, so it is written at once.
---@param kind string
---@param record StoredJob|StoredInstance
---@param action TaskAction|StoredStage
---@param pool string
function Callbacks.add(kind, record, action, pool)
  local id = Random.uuid()
  local callback = { kind = kind, record = record, at = now, task = action.task, queue = action.queue }
  local webhook = Callbacks.webhook(action)
  if webhook then
    return Webhooks.add(id, webhook, { kind = kind, record = record, at = now, stage = action.name }, pool)
  end
  redis.call('ZADD', Key.agenda('callbacks', pool), now, id)
  redis.call('HSET', Key.callbacks(), id, cjson.encode(callback))
  Wake.send('callbacks', pool)
end

return Callbacks
