-- Puts the `instances` of one launch into the sim provider's ledger, as far as `quota` allows.
local ids, pool = {}, args.instances[1].pool
for _, instance in ipairs(args.instances) do
  if call('HEXISTS', key('sim'), instance.provider_id) == 1 then table.insert(ids, instance.provider_id) end
end
if #ids > 0 then return ids end
for _, instance in ipairs(args.instances) do
  if args.quota and call('SCARD', key('sim', pool)) >= args.quota then break end
  instance.at = now
  call('HSET', key('sim'), instance.provider_id, cjson.encode(instance))
  call('SADD', key('sim', pool), instance.provider_id)
  table.insert(ids, instance.provider_id)
end
return ids
