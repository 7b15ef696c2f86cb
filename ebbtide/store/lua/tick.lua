-- uses: logs
-- Wakes each step that has something due, and removes what has outlived `retention`.
local BATCH = 300
if not settings() then return end

for _, pool in ipairs(call('SMEMBERS', key('pools'))) do
  for _, step in ipairs({ 'reconcile', 'reap', unpack(Agenda.STEPS) }) do
    local asked = call('HEXISTS', key('wakes'), step .. ':' .. pool) == 1
    if asked or call('ZCOUNT', key('agenda', step, pool), '-inf', Agenda.horizon(step)) > 0 then Agenda.wake(step, pool) end
  end
end

-- An hour of samples, for the status page's chart.
local SAMPLE_EVERY, SAMPLES = 10000, 360
local latest = call('LINDEX', key('history'), -1)
if not latest or math.floor(cjson.decode(latest)[1] / SAMPLE_EVERY) ~= math.floor(now / SAMPLE_EVERY) then
  local open, running, instances = 0, 0, 0
  for _, pool in ipairs(call('SMEMBERS', key('pools'))) do
    open, running = open + call('ZCARD', key('open', pool)), running + call('SCARD', key('active', pool))
    instances = instances + call('SCARD', key('instances', pool))
  end
  call('RPUSH', key('history'), cjson.encode({ now, open - running, running, instances }))
  call('LTRIM', key('history'), -SAMPLES, -1)
end

if settings().retention == NEVER then return end
local function expired(index)
  local ids = call('ZRANGEBYSCORE', key(index), '-inf', now - settings().retention, 'LIMIT', 0, BATCH)
  if #ids > 0 then call('ZREM', key(index), unpack(ids)) end
  if #ids == BATCH then Agenda.wake('tick') end
  return ids
end
local function forget(kind, record)
  for name in pairs(record.timers or {}) do Timer.remove(kind, record, name) end
  call('DEL', key('timeline', record.id))
  Record.delete(key(kind, record.id))
end
for _, id in ipairs(expired('finished')) do
  local job = Job.get(id)
  Log.drop(job)
  if job.key then call('HDEL', key('keys'), job.key) end
  call('ZREM', key('jobs'), id)
  call('DEL', key('spec', id))
  forget('job', job)
end
for _, id in ipairs(expired('terminated')) do forget('instance', Instance.get(id)) end
