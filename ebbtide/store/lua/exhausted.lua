-- Remembers for `duration` that `names` had no capacity. Returns all that are remembered, the oldest first.
for _, name in ipairs(args.names) do call('ZADD', key('exhausted'), now + args.duration, name) end
call('ZREMRANGEBYSCORE', key('exhausted'), '-inf', now)
return call('ZRANGE', key('exhausted'), 0, -1)
