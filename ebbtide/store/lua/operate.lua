-- An operator's `verb` on the instances with these `ids`. Returns, by id, why any refused it.
local verbs = {}

function verbs.hold(instance)
  if instance.agentless then return 'a Kubernetes Job' end
  if instance.state == 'requested' or Instance.is_leaving(instance) then return instance.state end
  if instance.reason ~= 'held' or instance.held_for ~= args.duration then
    Instance.hold(instance, args.duration, 'held', 'An operator holds it.')
  end
end

function verbs.release(instance)
  if instance.state == 'held' then Instance.end_hold(instance, 'released', 'An operator released it.') end
end

function verbs.drain(instance)
  Instance.drain(instance, 'drained', 'An operator drained it.')
end

function verbs.terminate(instance)
  Instance.retire(instance, 'terminated_by_operator', 'An operator terminated it.')
end

function verbs.forget(instance)
  local message = 'An operator declared it gone, with no confirmation.'
  if instance.ending and next(instance.attempts) then return end
  Instance.retire(instance, 'forgotten', message)
  Instance.gone(instance, 'forgotten', message)
end

function verbs.retire_unused(instance)
  if next(instance.attempts) == nil and instance.state ~= 'held' then
    Instance.retire(instance, 'deployment_stopped', 'The deployment was stopped.')
  end
end

local refused = {}
for _, id in ipairs(args.ids) do
  local instance = Instance.get(id)
  if instance then refused[id] = verbs[args.verb](instance) end
end
return refused
