-- uses: limits
-- Gives back `tokens` that a refused call did not use.
local bucket = args.bucket
limit.tokens[bucket.name] = math.min(bucket.size, (limit.tokens[bucket.name] or bucket.size) + args.tokens)
save_limit()
