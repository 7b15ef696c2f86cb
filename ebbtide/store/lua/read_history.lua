-- readonly
return { now = now, samples = call('LRANGE', key('history'), 0, -1) }
