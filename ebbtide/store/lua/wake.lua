-- Sends `task`: once, or for every pool.
if not args.each_pool then return Agenda.wake(args.task) end
for _, pool in ipairs(call('SMEMBERS', key('pools'))) do Agenda.wake(args.task, pool) end
