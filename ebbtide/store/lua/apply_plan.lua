-- uses: claims
-- Carries out a plan for `pool`, checking each decision against what has changed since its snapshot.
local MAX_BATCH = 100
local name, version = args.pool, args.version
if not Pool.get(name) then return nil end
if Pool.get(name).epoch ~= version.epoch then
  Agenda.wake('schedule', name)
  return nil
end
Pool.change(name)
local single_use = Pool.rules(name).single_use

-- Agents claim while the planner works. The snapshot's last job shows how far its queue has moved up since.
local function still_holds(witness)
  if not witness then return true end
  local position = call('ZRANK', key('queue', name, witness.shape), version.last[witness.shape])
  return position and position >= witness.position
end

local function within_caps(size)
  for resource, amount in pairs({ instances = 1, cpu = size.cpu, memory = size.memory, gpus = size.gpus }) do
    local cap = Pool.limit(name, 'max_' .. resource)
    if cap and amount > 0 and Pool.counter(name, 'live_' .. resource) + amount > cap then return false end
  end
  return true
end

-- Local instances share their host's GPUs, so each gets numbers that no other has.
local function devices_for(count)
  local taken, devices, device = {}, {}, 0
  for _, pool in ipairs(Pool.rules(name).is_local and call('SMEMBERS', key('pools')) or {}) do
    for _, id in ipairs(Pool.rules(pool).is_local and call('SMEMBERS', key('instances', pool)) or {}) do
      for _, used in ipairs(Instance.get(id).devices or {}) do taken[used] = true end
    end
  end
  while #devices < count do
    if not taken[device] then table.insert(devices, device) end
    device = device + 1
  end
  return devices
end

call('DEL', key('verdicts', name), key('allotments', name))
for shape, verdict in pairs(args.verdicts) do
  if Queue.at(name, shape, 0) then call('HSET', key('verdicts', name), shape, cjson.encode(verdict)) end
end
call('ZREMRANGEBYSCORE', key('unplanned', name), '-inf', version.seq)
call('HSET', key('counters', name), 'contended', args.contended and 1 or 0)

for id, plan in pairs(args.instances) do
  local instance = Instance.get(id)
  if instance and not Instance.is_leaving(instance) then
    call('HSET', key('allotments', name), id, cjson.encode(plan))
    if instance.ready and next(plan.allotted) then nudge(instance.id) end
  end
end

-- Instances join a launch that is still waiting, so that a provider's rate limit makes batches larger, not late.
local launches, created = {}, 0
local function launch_with_room(type_name)
  local function has_room(launch)
    return launch and launch.type == type_name and not launch.unsure and not launch.at_most
      and size_of(launch.awaited) < MAX_BATCH
  end
  if not single_use and has_room(launches[type_name]) then return launches[type_name] end
  for _, id in ipairs(single_use and {} or call('ZRANGE', key('agenda', 'provision', name), 0, -1)) do
    launches[type_name] = Record.load(key('launch', id))
    if has_room(launches[type_name]) then
      Instance.revise_launch(launches[type_name])
      return launches[type_name]
    end
  end
  local launch = {
    id = 'la-' .. random_hex(20), token = random_hex(40), pool = name, type = type_name,
    created_at = now, revision = 0, instances = {}, awaited = {}, seen = {},
  }
  launches[type_name] = launch
  Record.save(key('launch', launch.id), launch)
  -- The fraction keeps the launches of one plan in the order of the line.
  created = created + 1
  Agenda.add('provision', name, launch.id, now - 1 + created / (#args.requests + 1))
  return launch
end

local requested, retired = {}, {}
-- Judged before any is carried out, since a single-use instance takes its job off the queue.
for _, request in ipairs(args.requests) do request.needed = still_holds(request.witness) end
for _, request in ipairs(args.requests) do
  local needed = request.needed
  if needed and within_caps(request.size) then
    local launch = launch_with_room(request.type)
    local fields = { type = request.type, size = request.size, price = request.price, launch = launch.id }
    if request.size.gpus > 0 and not single_use then fields.devices = devices_for(request.size.gpus) end
    local instance = request.witness
      and Instance.create(name, fields, 'requested', 'jobs_waiting', 'Queued jobs need it.')
      or Instance.create(name, fields, 'requested', 'min_idle', 'The pool keeps min_idle instances warm.')
    table.insert(launch.instances, instance.id)
    launch.awaited[instance.id] = true
    if single_use then
      Claim.start(instance, request.witness.shape)
    else
      call('HSET', key('allotments', name), instance.id, cjson.encode({ allotted = request.allotted, aside = request.aside }))
    end
    table.insert(requested, instance.id)
  else
    for shape, count in pairs(request.allotted) do Queue.uncover(name, shape, count) end
    -- A cap that the planner did not see means that the counters have drifted.
    Agenda.wake(needed and 'reconcile' or 'schedule', name)
  end
end

local MESSAGES = {
  in_the_way = 'It stood in the way of a job that needs another instance.',
  unneeded = 'No job needs it any more.',
  over_cap = 'The pool is over its caps.',
}
for id, retirement in pairs(args.retire) do
  local instance = Instance.get(id)
  local empty = instance and next(instance.attempts) == nil and instance.state ~= 'held'
  if empty and still_holds(retirement.witness) then
    Instance.retire(instance, retirement.reason, MESSAGES[retirement.reason])
    table.insert(retired, id)
  else
    Agenda.wake('schedule', name)
  end
end
return { requested = requested, retired = retired }
