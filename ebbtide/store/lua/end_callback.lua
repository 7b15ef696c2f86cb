-- The application's broker has the callback with this `id`.
call('HDEL', key('callbacks'), args.id)
Agenda.remove('callbacks', args.pool, args.id)
