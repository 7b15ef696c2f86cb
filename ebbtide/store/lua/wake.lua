-- Sends `task` for every pool, or again for one `pool`.
if not args.pool then
  for _, pool in ipairs(call('SMEMBERS', key('pools'))) do Agenda.wake(args.task, pool) end
elseif Pool.get(args.pool) then
  call('HDEL', key('wakes'), args.task .. ':' .. args.pool)
  Agenda.wake(args.task, args.pool)
end
