-- Token buckets for one `scope`. Others share the provider's real buckets, so ours slow down when it throttles.
local RECOVERY = 15000
local stored = call('HGET', key('limits'), args.scope)
local limit = stored and cjson.decode(stored) or { tokens = {}, at = now, pace = 1, throttled_at = 0 }

-- The share of the documented rate that we use. It doubles again in each RECOVERY with no throttling.
local pace = math.min(1, limit.pace * 2 ^ math.min(10, (now - limit.throttled_at) / RECOVERY))

local function save_limit()
  call('HSET', key('limits'), args.scope, cjson.encode(limit))
end
