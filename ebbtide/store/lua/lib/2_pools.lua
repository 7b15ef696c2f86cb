-- A pool's rules (from the catalogue) and its changing state, and the live processes.
local Pool = { parts = {} }

-- The main rules, or another `part`: 'sizes', 'agent', or a state, for the stages that match it.
function Pool.rules(name, part)
  local id = name .. ':' .. (part or 'rules')
  if not Pool.parts[id] then
    local text = call('HGET', key('rules', name), part or 'rules')
    Pool.parts[id] = text and cjson.decode(text)
  end
  return Pool.parts[id]
end

function Pool.text(name)
  return call('HGET', key('rules', name), 'text') or nil
end

function Pool.get(name)
  return Record.load(key('pool', name))
end

-- A plan made before this change is refused.
function Pool.change(name)
  local pool = Pool.get(name)
  pool.epoch = pool.epoch + 1
  Record.save(key('pool', name), pool)
  return pool
end

function Pool.closed(name)
  local pool = Pool.get(name)
  return pool.paused or pool.removed
end

function Pool.limit(name, limit)
  return Pool.get(name).overrides[limit] or Pool.rules(name).limits[limit]
end

function Pool.counter(name, counter)
  return tonumber(call('HGET', key('counters', name), counter)) or 0
end

function Pool.report(name, code, message)
  local pool = Pool.get(name)
  if pool.reports[code] ~= message then
    pool.reports[code] = message
    Record.save(key('pool', name), pool)
  end
end

local Process = { ALIVE_FOR = 10000 }

function Process.alive()
  local alive = {}
  for _, text in pairs(hash(key('processes'))) do
    local process = cjson.decode(text)
    if now - process.seen_at < Process.ALIVE_FOR then table.insert(alive, process) end
  end
  return alive
end

function Process.any(field, value)
  for _, process in ipairs(Process.alive()) do
    if process[field] == value then return true end
  end
  return false
end

-- A clock that runs only while a working gateway listens. Agents' silence is measured on it.
function Process.hearing()
  return tonumber(call('HGET', key('hearing'), 'clock')) or 0
end
