-- Replaces the catalogue. A pool that it leaves out stays, marked as removed, until nothing is left in it.
local function publish(catalogue)
  local name = key('catalogue')
  local previous = call('HGET', name, 'fingerprint') or ''
  call('HSET', name, 'fingerprint', catalogue.fingerprint, 'previous', previous, 'text', catalogue.text)
  Record.save(key('settings'), catalogue.settings)
  for pool, rules in pairs(catalogue.pools) do
    call('SADD', key('pools'), pool)
    for part, text in pairs(rules) do call('HSET', key('rules', pool), part, text) end
    if not Pool.get(pool) then Record.save(key('pool', pool), { epoch = 0, overrides = {}, reports = {} }) end
  end
  for _, pool in ipairs(call('SMEMBERS', key('pools'))) do
    local state = Pool.change(pool)
    state.removed = catalogue.pools[pool] == nil or nil
    -- The new configuration may be the fix.
    state.setbacks, state.reports.placement_failed = {}, nil
    if not Pool.rules(pool).is_local then state.host = nil end
    Agenda.wake('schedule', pool)
  end
end
