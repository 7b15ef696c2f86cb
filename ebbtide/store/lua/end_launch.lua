-- Records the provider's answer: the `provider_ids` that it launched, a `refusal`, `revise`, or "not now" (none).
local launch = Record.load(key('launch', args.id))
if not launch then return end
local pool = launch.pool

-- The number of instances below which the type is worth trying again. The provider does not say what its quota
-- counts, so instances are freed one by one, but never more CPUs than the type has: then freeing does not help.
local function quota_ceiling(setback, size)
  local count, cpu = 0, 0
  for _, id in ipairs(call('SMEMBERS', key('instances', pool))) do
    local instance = Instance.get(id)
    if instance.state ~= 'requested' then count, cpu = count + 1, cpu + instance.size.cpu end
  end
  setback.futile_at = setback.futile_at or math.max(0, cpu - size.cpu)
  if cpu <= setback.futile_at then setback.futile = true end
  return not setback.futile and math.min(count, setback.ceiling or count)
end

if args.provider_ids then
  for _, provider_id in ipairs(args.provider_ids) do Instance.bind(launch.id, provider_id) end
  return Instance.abandon_launch(launch, 'not_launched', 'The provider launched fewer instances than were asked for.')
end

-- If another worker has begun the launch since, this answer says nothing about that call.
if args.call ~= (launch.calls or 0) then return end

if args.refusal then
  local reason, message = args.refusal.reason, args.refusal.message
  local instance = Instance.get((next(launch.awaited)))
  local size, _, attempt = instance.size, next(instance.attempts)
  local job = reason == 'launch_failed' and attempt and Job.get(attempt.job)
  -- The request was this job's alone, so it fails, and holds back no other.
  if job then job.stop = job.stop or { state = 'failed', reason = reason, message = message } end
  Instance.abandon_launch(launch, reason, message)
  if job then return end
  local setback = Pool.set_back(pool, launch.type, launch.created_at, reason, 'Type ' .. launch.type .. ': ' .. message)
  setback.ceiling = reason == 'provider_quota' and quota_ceiling(setback, size) or nil
  return
end

launch.unsure = args.was_unsure
if launch.unsure then return Record.save(key('launch', launch.id), launch) end

-- Nothing exists, so the next try is prepared afresh, from the configuration as it is by then.
Instance.revise_launch(launch)
if args.revise then
  launch.at_most = args.at_most or launch.at_most
  Agenda.add('provision', pool, launch.id, now)
end
for _, id in ipairs(launch.instances) do
  local instance = Instance.get(id)
  if instance and instance.doom then Instance.retire(instance, instance.doom.reason, instance.doom.message) end
end
