-- uses: limits
-- The provider throttled `caller`: its request bucket is empty, whatever ours says.
-- Calls that were on their way together halve the pace only once.
if now - limit.throttled_at >= 1000 then limit.pace, limit.throttled_at = math.max(1 / 16, pace / 2), now end
limit.tokens.requests, limit.at, limit.throttled_caller = 0, now, args.caller
save_limit()
