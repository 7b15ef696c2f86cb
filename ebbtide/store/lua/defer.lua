-- Sets the not-before time of items that are still on a `step`'s agenda.
for item, wait in pairs(args.waits) do call('ZADD', key('agenda', args.step, args.pool), 'XX', now + wait, item) end
