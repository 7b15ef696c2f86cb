-- readonly
-- Each pool's running totals, its suspected orphans, and how long its oldest teardown has taken.
local pools = {}
for _, name in ipairs(call('SMEMBERS', key('pools'))) do
  local oldest = now
  for _, id in ipairs(call('ZRANGE', key('agenda', 'teardown', name), 0, -1)) do
    oldest = math.min(oldest, Instance.get(id).since)
  end
  pools[name] = { totals = hash(key('metrics', name)), orphans = call('HLEN', key('suspects', name)), oldest = now - oldest }
end
return pools
