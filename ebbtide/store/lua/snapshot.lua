-- All that a scheduling pass needs to know of `pool`.
local name = args.pool
local pool = Pool.get(name)
if not pool then return nil end
call('ZREMRANGEBYSCORE', key('agenda', 'schedule', name), '-inf', now)

local instances, plans = {}, hash(key('allotments', name))
local sizes = Pool.rules(name, 'sizes')
local seen, overdue = {}, Process.hearing() - 3 * Pool.rules(name).heartbeat
for _, id in ipairs(call('SMEMBERS', key('instances', name))) do
  local instance = Instance.get(id)
  local launch = instance.state == 'requested' and Record.load(key('launch', instance.launch))
  -- A finished single-use instance has freed its place.
  instances[#instances + 1] = not (instance.ending and instance.state == 'terminating') and {
    id = id, type = instance.type, state = instance.state, size = instance.size, free = Instance.free(instance),
    starts_left = Instance.starts_left(instance),
    draining = (instance.drain or instance.doom) ~= nil,
    silent = (tonumber(call('ZSCORE', key('heard', name), id)) or math.huge) < overdue and instance.ready,
    retrying = launch and Agenda.failure('provision', name, launch.id).count > 0,
    failure = instance.state == 'terminating' and Agenda.failure('teardown', name, id) or nil,
    withdrawable = launch and not launch.unsure,
    at_quota = instance.obstacle ~= nil and instance.obstacle.reason == 'provider_quota',
    plan = plans[id],
  } or nil
  if not seen[instance.type] then table.insert(sizes, instance.size) end
  seen[instance.type] = true
end

-- Reads no more of a queue than the pool could place, so the cost does not grow with the backlog.
local MAX_FRONT = 50000
local most_instances = math.max(Pool.limit(name, 'max_instances'), #instances)
local queues, last = {}, {}
for head in Queue.heads(name) do
  local need, per_instance = Shape.parse(head.shape), Pool.rules(name).single_use and 1 or 0
  for _, size in ipairs(sizes) do
    if Shape.fits(need, size) then per_instance = math.max(per_instance, math.floor(size.cpu / need.cpu)) end
  end
  per_instance = math.min(per_instance, Pool.limit(name, 'max_jobs_per_instance') or per_instance)
  local queue = key('queue', name, head.shape)
  last[head.shape] = call('ZRANGE', queue, -1, -1)[1]
  queues[head.shape] = {
    length = call('ZCARD', queue),
    front = call('ZRANGE', queue, 0, math.min(MAX_FRONT, most_instances * per_instance), 'WITHSCORES'),
  }
end

return {
  now = now, state = pool, config = Pool.text(name), instances = instances, queues = queues,
  version = {
    epoch = pool.epoch,
    seq = tonumber(call('HGET', key('meta'), 'seq')) or 0,
    last = last,
  },
}
