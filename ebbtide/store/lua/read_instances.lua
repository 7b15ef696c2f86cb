-- readonly
-- The instances with these `ids`, each with its teardown's last failure.
local instances = {}
for _, id in ipairs(args.ids) do
  local instance = Instance.get(id)
  if instance then
    if instance.state == 'terminating' then instance.failure = Agenda.failure('teardown', instance.pool, id) end
    table.insert(instances, instance)
  end
end
return { now = now, instances = instances }
