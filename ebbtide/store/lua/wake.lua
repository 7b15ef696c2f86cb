-- Sends `task`: once, for every pool, or again for one `pool`.
if args.pool and Pool.get(args.pool) then
  call('HDEL', key('wakes'), args.task .. ':' .. args.pool)
  return Agenda.wake(args.task, args.pool)
elseif args.pool then
  return
end
if not args.each_pool then return Agenda.wake(args.task) end
for _, pool in ipairs(call('SMEMBERS', key('pools'))) do Agenda.wake(args.task, pool) end
