-- readonly
-- The instances with these `ids`, each with the last failure of its teardown or of collecting its output.
local instances = {}
for _, id in ipairs(args.ids) do
  local instance = Instance.get(id)
  if instance then
    if instance.state == 'terminating' then instance.failure = Agenda.failure('teardown', instance.pool, id) end
    if instance.agentless then instance.collect_failures = Agenda.failure('collect', instance.pool, id).count end
    table.insert(instances, instance)
  end
end
return { now = now, instances = instances }
