-- readonly
-- The catalogue, left out if the caller has this `fingerprint`, and what one pool needs besides.
local fingerprint = call('HGET', key('catalogue'), 'fingerprint')
return {
  store_id = call('HGET', key('meta'), 'id') or nil,
  fingerprint = fingerprint or nil,
  text = fingerprint ~= args.fingerprint and call('HGET', key('catalogue'), 'text') or nil,
  pools = call('SMEMBERS', key('pools')),
  pool = args.pool and Pool.text(args.pool),
}
