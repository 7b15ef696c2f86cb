-- A task has started, so whatever changes from now on needs another.
call('HDEL', key('wakes'), args.task .. ':' .. (args.pool or ''))
