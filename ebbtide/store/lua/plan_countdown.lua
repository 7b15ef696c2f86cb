-- The wait until `pool`'s next timer, if that comes before the next tick and no countdown covers it yet.
local due = tonumber(call('ZRANGE', key('agenda', 'stages', args.pool), 0, 0, 'WITHSCORES')[2])
if not due or due > now + Agenda.NEAR then return nil end
local name = 'countdown:' .. args.pool
local planned = tonumber(call('HGET', key('wakes'), name)) or 0
if planned > now and planned <= due then return nil end
call('HSET', key('wakes'), name, due)
return math.max(0, due - now)
