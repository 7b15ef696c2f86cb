-- A gateway's beat. Advances the hearing clock if agents could have reached it since the last beat.
-- Returns whether some agent is overdue while none is heard: the gateway must then check its own URL.
local MAX_GAP = 2500
local hearing = hash(key('hearing'))
local gap = now - (hearing.beat_at or 0)
local heard_any = now - (hearing.heard_at or 0) <= MAX_GAP
if (args.reachable or heard_any) and gap > 0 and gap <= MAX_GAP then call('HINCRBY', key('hearing'), 'clock', gap) end
call('HSET', key('hearing'), 'beat_at', now)

local clock, overdue = Process.hearing(), false
for _, pool in ipairs(call('SMEMBERS', key('pools'))) do
  local heard, rules = key('heard', pool), Pool.rules(pool)
  if call('ZCOUNT', heard, '-inf', clock - 1.5 * rules.heartbeat) > 0 then overdue = true end
  if Pool.get(pool).reports.mass_silence and call('ZCOUNT', heard, '-inf', clock - 2 * rules.heartbeat) * 2 <= call('ZCARD', heard) then
    Pool.report(pool, 'mass_silence', nil)
  end
end
return { doubt = overdue and not heard_any }
