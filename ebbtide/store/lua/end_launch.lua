-- Records the provider's answer: the `provider_ids` that it launched, a `refusal`, or "not now" (neither).
local launch = Record.load(key('launch', args.id))
if not launch then return end
local pool = launch.pool

if args.provider_ids then
  for _, provider_id in ipairs(args.provider_ids) do Instance.bind(launch.id, provider_id) end
  Instance.abandon_launch(launch, 'not_launched', 'The provider launched fewer instances than were asked for.')
  return Pool.recover(pool, launch.type, { provider_quota = true, no_capacity = true, launch_failed = true })
end

-- If another worker has begun the launch since, this answer says nothing about that call.
if args.call ~= (launch.calls or 0) then return end

if args.refusal then
  local reason, message = args.refusal.reason, args.refusal.message
  Instance.abandon_launch(launch, reason, message)
  local setback = Pool.set_back(pool, launch.type, launch.created_at, reason, 'Type ' .. launch.type .. ': ' .. message)
  local existing = Pool.counter(pool, 'live_instances') - Pool.counter(pool, 'requested')
  setback.ceiling = reason == 'provider_quota' and math.min(existing, setback.ceiling or existing) or nil
  return
end

launch.unsure = nil
Record.save(key('launch', launch.id), launch)
for _, id in ipairs(launch.instances) do
  local instance = Instance.get(id)
  if instance and instance.doom then Instance.retire(instance, instance.doom.reason, instance.doom.message) end
end
Agenda.wake('schedule', pool)
