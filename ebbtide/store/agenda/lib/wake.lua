-- The Celery messages that tell workers that a step has something to do. They are only hints.
local Constants = require('schema.constants')
local Key = require('schema.keys')
local Pool = require('pools.lib.pool')
local Random = require('runtime.lib.random')
local Request = require('runtime.lib.request')
local Work = require('runtime.lib.work')

---@class Wake
local Wake = {}

local function celery_message(task, pool, queue)
  local id = Random.uuid()
  local arguments = pool and cjson.encode({ pool }) or '[]'
  return cjson.encode({
    ['body'] = '[' .. arguments .. ',{},{}]',
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
    ['headers'] = { task = 'ebbtide.' .. task, id = id, lang = 'py', argsrepr = arguments, kwargsrepr = '{}' },
    ['properties'] = { delivery_tag = id, delivery_info = { exchange = '', routing_key = queue } },
  })
end

local function calls_provider(task)
  return Constants.PROVIDER_FAMILIES[Constants.TASKS[task]]
end

-- The rule of `queue_name` in the model.
---@param task string
---@param pool? string
function Wake.queue(task, pool)
  local host = pool and calls_provider(task) and Pool.get(pool).host
  return 'ebbtide.' .. Request.deployment .. '.' .. Constants.TASKS[task] .. (host and '@' .. host or '')
end

-- One that was not picked up is sent again: soon if its queue is empty, since it may be lost.
local function push(task, pool, name)
  -- No worker may call the provider of a `local` pool that has no host yet.
  if pool and calls_provider(task) and Pool.rules(pool).is_local and not Pool.get(pool).host then return end
  local rests_until = task == 'schedule' and Pool.get(pool --[[@as string]]).rests_until
  if rests_until and rests_until > Request.now then
    return redis.call('ZADD', Key.agenda(task, pool --[[@as string]]), rests_until, 'after_rest')
  end
  local queue = Wake.queue(task, pool)
  local age = Request.now - (redis.call('HGET', Key.wakes(), name) or 0)
  if age >= 60000 or age < 0 or (age >= 2000 and redis.call('LLEN', queue) == 0) then
    redis.call('HSET', Key.wakes(), name, Request.now)
    redis.call('LPUSH', queue, celery_message(task, pool, queue))
  end
end

local unsent = {}

-- Sends a task in the same script as the change that calls for it. At most one waits for each pool.
---@param task string
---@param pool? string For `webhooks`, the webhook's name.
function Wake.send(task, pool)
  local name = task .. ':' .. (pool or '')
  if unsent[name] then return end
  unsent[name] = true
  Work.after_commit(function()
    unsent[name] = nil
    push(task, pool, name)
  end)
end

return Wake
