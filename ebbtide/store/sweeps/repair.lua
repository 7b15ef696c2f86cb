#!lua flags=no-cluster,allow-oom
-- Recounts `pool`'s counters from its records and returns the drift. Forgets a removed pool once it is empty.
-- A large pool is recounted only if the caller asks for it `at_once`.
local Budget = require('cost.lib.budget')
local Gate = require('scheduling.lib.gate')
local Instance = require('instances.lib.instance')
local Key = require('schema.keys')
local Metrics = require('pools.lib.metrics')
local Pool = require('pools.lib.pool')
local Queue = require('scheduling.lib.queue')
local Recount = require('sweeps.lib.recount')
local Request = require('runtime.lib.request')
local Wake = require('agenda.lib.wake')
local Work = require('runtime.lib.work')

local REPORT_FOR, LARGE = 3600000, 1000

---@type { pool: string, at_once?: boolean }
local args, now = Request.args, Request.now
local name = args.pool
local pool = Pool.get(name)
if not pool then return { drift = {}, is_large = false } end
local is_large = not args.at_once and redis.call('SCARD', Key.instances(name)) > LARGE
local instances = is_large and {} or Instance.all(name)

local function recount()
  local counters, right, drift = Recount.counters(name), Recount.sum(instances), {}
  for counter in pairs(counters) do
    right[counter] = right[counter] or 0
  end
  for counter, amount in pairs(right) do
    if (tonumber(counters[counter]) or 0) ~= amount then
      redis.call('HSET', Key.counters(name), counter, amount)
      table.insert(drift, string.format('%s was %s and is %d', counter, counters[counter] or 0, amount))
    end
  end
  table.sort(drift)
  return drift
end

local function report(drift)
  if #drift > 0 then
    Metrics.add(name, 'drift', #drift)
    Pool.change(name).repaired_at = now
    Pool.report(name, 'counter_drift', 'Counters were repaired: ' .. table.concat(drift, '; ') .. '.')
  elseif now - (pool.repaired_at or 0) > REPORT_FOR then
    Pool.report(name, 'counter_drift', nil)
  end
  if now - (pool.rebuilt_at or 0) > REPORT_FOR then Pool.report(name, 'indexes_rebuilt', nil) end
end

local function note_stall()
  local is_moving = redis.call('EXISTS', Key.started(name)) == 1 or Pool.counter(name, 'pending_instances') > 0
  local is_stalled = not is_moving and Gate.pool_is_open(name) and not Queue.is_empty(name)
  if is_stalled ~= (pool.stalled_since ~= nil) then Pool.edit(name).stalled_since = is_stalled and now or nil end
end

local function is_empty()
  local work = redis.call('EXISTS', Key.unfinished(name), Key.agenda('stages', name), Key.agenda('callbacks', name))
  return not is_large and #instances + work + redis.call('EXISTS', Key.linked(name)) == 0
end

local function forget()
  Work.write('SREM', Key.pools(), name)
  Work.delete(Key.pool(name))
  Work.write('DEL', Key.rules(name), Key.counters(name), Key.metrics(name), Key.unplanned(name), Key.suspects(name))
  Work.write('DEL', Key.agenda('schedule', name), Key.agenda('observe', name), Key.failures('observe', name))
  Work.write('DEL', Key.metered(name), Key.pool_timeline(name))
end

Recount.shorten_timers(instances)
local drift = is_large and {} or recount()
report(drift)
if pool.spending and not is_large then Budget.recount(name, instances) end
note_stall()
if Pool.rules(name).single_use and next(pool.setbacks) and redis.call('EXISTS', Key.unfinished(name)) == 0 then
  -- Each size of job has a type of its own, which may never be launched again.
  Pool.change(name).setbacks = {}
end
if pool.removed and is_empty() then
  forget()
elseif not is_empty() or pool.budget or Pool.limit(name, 'min_idle') > 0 then
  -- In case a worker died in the middle of a pass.
  Wake.send('schedule', name)
end
return { drift = drift, is_large = is_large }
