-- Binds an agent to its record. The first join needs the launch's token; a repeat needs the same secret.
local bound = call('HGET', key('bound'), Instance.binding(args.launch, args.provider_id))
local instance = bound and Instance.get(bound)
if instance and instance.secret then
  if instance.secret ~= args.secret then return nil end
else
  local launch = Record.load(key('launch', args.launch))
  -- Hashes are compared, so the time taken tells nothing about the token.
  if not launch or not launch.request or redis.sha1hex(launch.token) ~= redis.sha1hex(args.token) then return nil end
  instance = Instance.bind(args.launch, args.provider_id)
  if not instance then return nil end
  instance.secret = args.secret
  Instance.leave_launch(instance)
end

if instance.ready and instance.run ~= args.run then
  -- Only a teardown can confirm that what the last run started is gone.
  Instance.retire(instance, 'agent_restarted', 'Its agent restarted, perhaps with the machine.')
end
if Instance.is_leaving(instance) then return { leave = true } end

if instance.run ~= args.run then instance.run, instance.seq = args.run, 0 end
Instance.obstruct(instance, nil)
instance.address, instance.workdir = args.address, args.workdir
Instance.save(instance)
call('ZADD', key('heard', instance.pool), Process.hearing(), instance.id)
return { instance = instance.id, settings = Pool.rules(instance.pool, 'agent') }
