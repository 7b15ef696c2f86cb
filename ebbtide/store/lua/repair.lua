-- Recounts `pool`'s counters from its records and returns the drift. Forgets a removed pool once it is empty.
local REPORT_FOR = 3600000
local name = args.pool
local pool = Pool.get(name)
if not pool then return {} end

local counters, right = hash(key('counters', name)), {}
counters.contended = nil
for counter in pairs(counters) do right[counter] = 0 end
local ids = call('SMEMBERS', key('instances', name))
for _, id in ipairs(ids) do
  local instance = Instance.get(id)
  -- A shortened timeout must also reach the instances that already wait under the old one.
  for _, timeout in ipairs({ 'boot_timeout', 'idle_timeout', 'lost_after' }) do
    local stage, due = Timer.stage(instance, timeout), instance.timers and instance.timers[timeout]
    if stage and stage.delay ~= NEVER and (not due or due > now + math.max(stage.delay, Agenda.NEAR)) then
      Timer.set('instance', instance, timeout, now + stage.delay)
    end
  end
  for counter, amount in pairs(Instance.counts(instance, instance.state)) do
    right[counter] = (right[counter] or 0) + amount
  end
end

local drift = {}
for counter, amount in pairs(right) do
  if (tonumber(counters[counter]) or 0) ~= amount then
    call('HSET', key('counters', name), counter, amount)
    table.insert(drift, string.format('%s was %s and is %d', counter, counters[counter] or 0, amount))
  end
end
if #drift > 0 then
  table.sort(drift)
  Metric.add(name, 'drift', #drift)
  Pool.change(name).repaired_at = now
  Pool.report(name, 'counter_drift', 'Counters were repaired: ' .. table.concat(drift, '; ') .. '.')
elseif now - (pool.repaired_at or 0) > REPORT_FOR then
  Pool.report(name, 'counter_drift', nil)
end

if Pool.rules(name).single_use and next(pool.setbacks) and call('EXISTS', key('open', name)) == 0 then
  -- Each size of job has a type of its own, which may never be launched again.
  Pool.change(name).setbacks = {}
end

if pool.removed and #ids == 0 and call('EXISTS', key('open', name), key('agenda:stages', name), key('agenda:callbacks', name)) == 0 then
  call('SREM', key('pools'), name)
  Record.delete(key('pool', name))
  for _, part in ipairs({ 'rules', 'counters', 'metrics', 'unplanned', 'suspects', 'agenda:schedule', 'agenda:observe', 'failures:observe' }) do
    call('DEL', key(part, name))
  end
else
  -- In case a worker died in the middle of a pass.
  Agenda.wake('schedule', name)
end
return drift
