-- What each step has to do and when, and the Celery messages that hint at it.
local Agenda = {
  STEPS = { 'schedule', 'provision', 'teardown', 'stages', 'callbacks', 'observe', 'collect' },
  -- A timer that is this near gets a Celery countdown, since the next tick could be late for it.
  NEAR = 1000,
}

local function celery_message(task, pool, queue)
  local id = random_uuid()
  local arguments = pool and cjson.encode({ pool }) or '[]'
  return cjson.encode({
    ['body'] = '[' .. arguments .. ',{},{}]',
    ['content-type'] = 'application/json',
    ['content-encoding'] = 'utf-8',
    ['headers'] = { task = 'ebbtide.' .. task, id = id, lang = 'py', argsrepr = arguments, kwargsrepr = '{}' },
    ['properties'] = { delivery_tag = id, delivery_info = { exchange = '', routing_key = queue } },
  })
end

function Agenda.queue(task, pool)
  local family = TASKS[task]
  local host = pool and PROVIDER_FAMILIES[family] and Pool.get(pool).host
  return 'ebbtide.' .. ARGV[1] .. '.' .. family .. (host and '@' .. host or '')
end

-- Sends a task in the same write as the change that calls for it. At most one waits for each pool.
-- One that was not picked up is sent again: soon if its queue is empty, since it may be lost.
function Agenda.wake(task, pool)
  -- No worker may call the provider of a `local` pool that has no host yet.
  if pool and PROVIDER_FAMILIES[TASKS[task]] and Pool.rules(pool).is_local and not Pool.get(pool).host then return end
  local queue, name = Agenda.queue(task, pool), task .. ':' .. (pool or '')
  local age = now - (call('HGET', key('wakes'), name) or 0)
  if age >= 60000 or age < 0 or (age >= 2000 and call('LLEN', queue) == 0) then
    call('HSET', key('wakes'), name, now)
    call('LPUSH', queue, celery_message(task, pool, queue))
  end
end

-- Makes an instance's agent sync. The flag stays until it does, so a missed message loses nothing.
local function nudge(instance_id)
  local instance = Record.load(key('instance', instance_id))
  if instance.agentless then
    -- The pool's next observation does what an agent's sync would.
    return Instance.is_leaving(instance) or Agenda.add('observe', instance.pool, 'pool', now)
  elseif instance.sim then
    Agenda.add('stages', instance.pool, 'instance:' .. instance_id .. ':sim_agent', now)
  else
    call('PUBLISH', key('nudges'), instance_id)
  end
  return call('SADD', key('nudged'), instance_id) == 1
end

function Agenda.horizon(step)
  return step == 'stages' and now + Agenda.NEAR or now
end

function Agenda.add(step, pool, item, due)
  call('ZADD', key('agenda', step, pool), due, item)
  if due <= Agenda.horizon(step) then Agenda.wake(step, pool) end
end

function Agenda.remove(step, pool, item)
  call('ZREM', key('agenda', step, pool), item)
  call('HDEL', key('failures', step, pool), item)
end

function Agenda.due(step, pool, limit)
  return call('ZRANGEBYSCORE', key('agenda', step, pool), '-inf', now, 'LIMIT', 0, limit)
end

function Agenda.failure(step, pool, item)
  local text = call('HGET', key('failures', step, pool), item)
  return text and cjson.decode(text) or { count = 0 }
end

-- Keeps one of the application's tasks, with the record as it is now, until its broker has it.
function Agenda.call_back(kind, record, action, pool)
  local id = random_uuid()
  local callback = { kind = kind, record = record, at = now, task = action.task, queue = action.queue }
  call('HSET', key('callbacks'), id, cjson.encode(callback))
  Agenda.add('callbacks', pool or record.pool, id, now)
end

-- Sets a type aside for a growing time. Instances launched before its last failure do not lengthen that.
function Pool.set_back(name, type_name, launched_at, reason, message)
  local pool = Pool.change(name)
  local last = pool.setbacks[type_name]
  if last and launched_at <= last.at then return last end
  local setback = last and last.reason == reason and last or {}
  setback.failures = (last and last.failures or 0) + 1
  setback.reason, setback.message, setback.at = reason, message, now
  setback.ends_at = now + backoff(settings().provision, setback.failures)
  pool.setbacks[type_name] = setback
  Agenda.add('schedule', name, type_name, setback.ends_at)
  return setback
end

-- Ends a type's setback, if the success at hand disproves its reason.
function Pool.recover(name, type_name, reasons)
  local setback = Pool.get(name).setbacks[type_name]
  if setback and reasons[setback.until_boot and 'boot_failed' or setback.reason] then
    Pool.change(name).setbacks[type_name] = nil
    Agenda.remove('schedule', name, type_name)
    Agenda.wake('schedule', name)
  end
end

-- Lets the next job probe the provider's quota at once.
function Pool.end_quota_waits(name)
  for _, setback in pairs(Pool.get(name).setbacks) do
    Pool.change(name)
    setback.ends_at, setback.failures = now, 0
    Agenda.wake('schedule', name)
  end
end
