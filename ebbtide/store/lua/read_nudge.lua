-- readonly
-- Whether the agent with this `secret` should sync now.
local instance = Instance.get(args.instance)
if not instance or instance.secret ~= args.secret then return nil end
return Instance.is_leaving(instance) or call('SISMEMBER', key('nudged'), instance.id) == 1
