-- Compares `pool`'s records with one complete listing of `place`, which began at `began`.
local pool = args.pool
if not Pool.get(pool) then return nil end
local listed, changes, elsewhere = {}, {}, 0

for _, found in ipairs(args.listed) do
  local known = call('HEXISTS', key('bound'), Instance.binding(found.launch, found.provider_id)) == 1
  local instance = (known or not found.stray_of) and Instance.bind(found.launch, found.provider_id)
  if instance then
    listed[instance.id] = true
    if not known then changes[instance.id] = 'adopted' end
    if found.ended and not Instance.is_leaving(instance) then
      Instance.fail(instance, 'instance_ended', found.ended)
      changes[instance.id] = 'ended'
    end
    if found.gone then Instance.gone(instance) end
  end
end

for _, id in ipairs(call('SMEMBERS', key('instances', pool))) do
  local instance = Instance.get(id)
  if instance.place and instance.place ~= args.place then
    elsewhere = elsewhere + 1
  elseif listed[id] then
    if instance.missed_at then Instance.save(instance) end
    instance.missed_at = nil
  elseif instance.launched_at and args.began > instance.launched_at + args.lag then
    if not instance.missed_at then
      instance.missed_at = now
      Instance.save(instance)
    elseif args.began > instance.missed_at then
      Instance.fail(instance, 'vanished', 'It is missing from two complete listings.')
      Instance.gone(instance)
      changes[id] = 'vanished'
    end
  end
end

Pool.report(pool, 'listing_failed', nil)
Pool.report(pool, 'place_changed', elsewhere > 0 and (elsewhere .. ' instances were not launched in ' .. args.place
  .. ', which the pool now uses. Restore its settings, or remove them yourself and run `ebbtide terminate --forget`.') or nil)
return changes
