-- Takes instances out of the sim provider's ledger, if they belong to their `owners`.
for id, owner in pairs(args.owners) do
  local text = call('HGET', key('sim'), id)
  local instance = text and cjson.decode(text)
  if instance and instance.owner.deployment == owner.deployment and instance.owner.store_id == owner.store_id then
    call('HDEL', key('sim'), id)
    call('SREM', key('sim', instance.pool), id)
  end
end
