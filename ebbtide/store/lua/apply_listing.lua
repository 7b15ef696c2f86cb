-- uses: results single_use
-- Compares `pool`'s records with one complete listing of `place`, which began at `began`.
local pool = args.pool
if not Pool.get(pool) then return nil end
local listed, changes, elsewhere = {}, {}, 0

-- With no agent to say that it was interrupted, the command may well have finished, so it is not run again.
local function lose(instance, reason, message)
  if not instance.agentless or Instance.is_leaving(instance) then return Instance.fail(instance, reason, message) end
  local job = SingleUse.job(instance)
  instance.ending = instance.ending or {
    kind = job.stop and 'stopped' or 'result_unknown', at = now,
    message = instance.provider_id .. ' was removed before its result was read, so the result is unknown.',
  }
  SingleUse.conclude(instance)
end

for _, found in ipairs(args.listed) do
  local known = call('HEXISTS', key('bound'), Instance.binding(found.launch, found.provider_id)) == 1
  local instance = (known or not found.stray_of) and Instance.bind(found.launch, found.provider_id)
  if instance then
    listed[instance.id] = true
    if not known then changes[instance.id] = 'adopted' end
    if (found.ended or found.gone) and not Instance.is_leaving(instance) then
      lose(instance, 'instance_ended', found.ended or 'The provider reports it gone.')
      changes[instance.id] = 'ended'
    end
    if instance.state == 'booting' and not instance.agentless then
      Instance.obstruct(instance, found.blocked and { reason = 'no_capacity', message = found.blocked })
    end
    if found.gone and Instance.is_leaving(instance) then Instance.gone(instance) end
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
      lose(instance, 'vanished', 'It is missing from two complete listings.')
      Instance.gone(instance)
      changes[id] = 'vanished'
    end
  end
end

Pool.report(pool, 'listing_failed', nil)
Pool.report(pool, 'place_changed', elsewhere > 0 and (elsewhere .. ' instances were not launched in ' .. args.place
  .. ', which the pool now uses. Restore its settings, or remove them yourself and run `ebbtide terminate --forget`.') or nil)
return changes
