-- Finds the orphans among the `listed` instances, and gives those that are ripe a record in teardown.
local name = args.pool
local pool = Pool.get(name)
if not pool then return { orphans = {} } end
local seen, suspects, orphans, ripe = hash(key('suspects', name)), {}, {}, {}

local function has_record(found, binding)
  if call('HEXISTS', key('bound'), binding) == 1 then return true end
  local launch = not found.stray_of and Record.load(key('launch', found.launch))
  -- A launch that is still open may yet claim it.
  return launch and call('ZSCORE', key('agenda', 'provision', launch.pool), launch.id)
end

for _, found in ipairs(args.listed) do
  local binding = Instance.binding(found.launch, found.provider_id)
  if not has_record(found, binding) then
    suspects[binding] = seen[binding] or now
    found.old_enough = found.age >= settings().orphan_grace
    found.ripe = found.old_enough and args.began > tonumber(suspects[binding])
    table.insert(orphans, found)
    if found.ripe then table.insert(ripe, found) end
  end
end
if args.dry_run then return { orphans = orphans } end

if not args.by_operator then call('DEL', key('suspects', name)) end
for binding, at in pairs(suspects) do call('HSET', key('suspects', name), binding, at) end
Pool.report(name, 'strays', args.strays > 0 and (args.strays .. ' instances carry this deployment\'s name and another '
  .. 'store\'s id. If no namesake deployment owns them, run `ebbtide reap --strays`.') or nil)

if args.by_operator then
  Pool.report(name, 'reap_brake', nil)
elseif #args.listed >= settings().large_pool and #orphans > settings().brake_share * #args.listed and #ripe > 0 then
  Pool.report(name, 'reap_brake', #orphans .. ' of ' .. #args.listed .. ' instances have no record, so reaping has '
    .. 'stopped. Check them with `ebbtide reap --dry-run`, then run `ebbtide reap`.')
end
if pool.reports.reap_brake then return { orphans = orphans } end

for _, found in ipairs(ripe) do
  local binding = Instance.binding(found.launch, found.provider_id)
  local instance = Instance.create(name, {
    type = 'unknown', size = { cpu = 0, memory = 0, gpus = 0 }, provider_id = found.provider_id,
    launch = found.launch, place = args.place, launched_at = now, stray_of = found.stray_of,
  }, 'terminating', found.stray_of and 'stray' or 'orphan', found.provider_id .. ' had our tags and no record.')
  call('HSET', key('bound'), binding, instance.id)
  call('HDEL', key('suspects', name), binding)
  Agenda.add('teardown', name, instance.id, now)
  found.instance = instance.id
  Metric.add(name, 'reaped', 1)
end
return { orphans = orphans }
