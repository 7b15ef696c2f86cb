-- readonly
-- Every pool's counters, queues and troubles. The cost does not grow with the number of jobs.
local pools = {}
for _, name in ipairs(call('SMEMBERS', key('pools'))) do
  local lengths = {}
  for head in Queue.heads(name) do lengths[head.shape] = call('ZCARD', key('queue', name, head.shape)) end
  local running = call('SCARD', key('active', name))
  pools[name] = {
    state = Pool.get(name),
    is_local = Pool.rules(name).is_local,
    single_use = Pool.rules(name).single_use,
    obstacles = call('HVALS', key('obstacles', name)),
    queued = call('ZCARD', key('open', name)) - running,
    running = running,
    counters = hash(key('counters', name)),
    lengths = lengths,
    verdicts = hash(key('verdicts', name)),
    launch_failures = hash(key('failures', 'provision', name)),
    callback_failure = call('HRANDFIELD', key('failures', 'callbacks', name), 1, 'WITHVALUES')[2],
    teardown_failures = hash(key('failures', 'teardown', name)),
  }
end
return {
  now = now, pools = pools, processes = Process.alive(),
  fingerprint = call('HGET', key('catalogue'), 'fingerprint') or nil,
}
