-- Instance transitions. The capacity counters change here and nowhere else.
function Instance.get(id)
  return Record.load(key('instance', id))
end

function Instance.save(instance)
  Record.save(key('instance', instance.id), instance)
end

function Instance.is_leaving(instance)
  return instance.state == 'terminating' or instance.state == 'terminated'
end

-- What an instance in this state adds to its pool's counters.
function Instance.counts(instance, state)
  local counts = {}
  if not state or state == 'terminated' then return counts end
  counts[state] = 1
  -- A single-use instance whose command has ended holds nothing, however long its removal takes.
  if state == 'terminating' and instance.ending then return counts end
  -- In millionths, so that it stays a whole number.
  counts.cost = instance.price and state ~= 'requested' and math.floor(instance.price * 1e6 + 0.5) or nil
  for _, group in ipairs((state == 'requested' or state == 'booting') and { 'live_', 'pending_' } or { 'live_' }) do
    counts[group .. 'instances'] = 1
    for resource, amount in pairs(instance.size) do counts[group .. resource] = amount end
  end
  return counts
end

function Instance.move(instance, state, reason, message)
  local change = Instance.counts(instance, state)
  for counter, amount in pairs(Instance.counts(instance, instance.state)) do
    change[counter] = (change[counter] or 0) - amount
  end
  transition('instance', instance, state, reason, message)
  for counter, amount in pairs(change) do
    if amount ~= 0 then call('HINCRBY', key('counters', instance.pool), counter, amount) end
  end
  if instance.obstacle then Instance.obstruct(instance, nil) end
  if state ~= 'idle' and state ~= 'busy' then call('ZREM', key('vacant', instance.pool), instance.id) end
end

-- Notes why the provider cannot start it yet, or that it can. Returns whether that is news.
function Instance.obstruct(instance, obstacle)
  if (obstacle and obstacle.message) == (instance.obstacle and instance.obstacle.message) then return false end
  instance.obstacle = obstacle
  Instance.save(instance)
  if obstacle then
    call('HSET', key('obstacles', instance.pool), instance.id, cjson.encode(obstacle))
    note('instance', instance, obstacle.reason, obstacle.message)
  else
    call('HDEL', key('obstacles', instance.pool), instance.id)
  end
  Agenda.wake('schedule', instance.pool)
  return true
end

function Instance.create(pool, fields, state, reason, message)
  local instance = fields
  instance.id, instance.pool, instance.created_at = 'in-' .. random_hex(14), pool, now
  instance.attempts, instance.started, instance.sim = {}, 0, Pool.rules(pool).is_sim or nil
  instance.agentless = Pool.rules(pool).single_use and not instance.sim or nil
  call('SADD', key('instances', pool), instance.id)
  Instance.move(instance, state, reason, message)
  return instance
end

function Instance.free(instance)
  local free = instance.size
  for _, attempt in pairs(instance.attempts) do free = Shape.minus(free, Shape.parse(attempt.shape)) end
  return free
end

function Instance.starts_left(instance)
  local limit = Pool.limit(instance.pool, 'max_jobs_per_instance')
  return limit and math.max(0, limit - instance.started)
end

-- Takes an attempt whose processes are gone off its instance. Returns the job if it still awaits an outcome.
function Instance.release(instance, attempt_id)
  local job = Job.get(instance.attempts[attempt_id].job)
  instance.attempts[attempt_id] = nil
  Instance.save(instance)
  if not job then return nil end
  job.attempt = nil
  Job.save(job)
  Job.enqueue_if_clear(job)
  return (job.state == 'starting' or job.state == 'running') and job or nil
end

local function lost_message(instance)
  return 'Instance ' .. instance.id .. ' was lost: ' .. instance.message
end

-- Only for an instance that is confirmed gone, or certainly never existed.
function Instance.gone(instance, reason, message)
  if instance.state == 'terminated' then return end
  local never_existed = instance.state == 'requested' and reason ~= 'forgotten'
  instance.terminated_at = now
  Instance.move(instance, 'terminated', reason or instance.reason, message or instance.message)
  for attempt_id in pairs(instance.attempts) do
    local job = Instance.release(instance, attempt_id)
    if job and never_existed and not job.stop then
      Job.give_back(job, instance.reason, instance.message)
    elseif job then
      Job.interrupt(job, lost_message(instance))
    end
  end
  if Pool.rules(instance.pool).single_use and not never_existed then Pool.end_quota_waits(instance.pool) end
  Instance.leave_launch(instance)
  if instance.provider_id then
    call('HDEL', key('bound'), Instance.binding(instance.launch, instance.provider_id))
  end
  call('SREM', key('instances', instance.pool), instance.id)
  call('SREM', key('nudged'), instance.id)
  call('HDEL', key('allotments', instance.pool), instance.id)
  call('ZADD', key('terminated'), now, instance.id)
  Agenda.remove('teardown', instance.pool, instance.id)
  Agenda.remove('collect', instance.pool, instance.id)
  Agenda.wake('schedule', instance.pool)
end

function Instance.retire(instance, reason, message)
  if Instance.is_leaving(instance) then return end
  if instance.state == 'requested' then
    local launch = Record.load(key('launch', instance.launch))
    if launch.unsure then
      instance.doom = instance.doom or { reason = reason, message = message }
      return Instance.save(instance)
    end
    Instance.revise_launch(launch)
    return Instance.gone(instance, reason, message)
  end
  -- Its result is in, and `collect` retires it as soon as the output is too.
  if instance.ending and next(instance.attempts) then return end
  instance.held_until = nil
  Instance.move(instance, 'terminating', reason, message)
  for _, attempt in pairs(instance.attempts) do
    local job = Job.get(attempt.job)
    local started = job and (job.state == 'starting' or job.state == 'running')
    if started and Job.may_be_interrupted(job) then Job.interrupt(job, lost_message(instance)) end
  end
  Instance.leave_launch(instance)
  nudge(instance.id)
  call('ZREM', key('heard', instance.pool), instance.id)
  Agenda.add('teardown', instance.pool, instance.id, now)
  Agenda.wake('schedule', instance.pool)
end

-- Retires an instance that stopped working. If it never got ready, launches of its type back off.
function Instance.fail(instance, reason, message)
  if instance.state == 'booting' and not instance.agentless then
    if instance.setup_output then message = message .. ' The setup output ends:\n' .. instance.setup_output end
    local summary = 'An instance of type ' .. instance.type .. ' did not boot. ' .. message
    Pool.set_back(instance.pool, instance.type, instance.created_at, 'boot_failed', summary)
  end
  Instance.retire(instance, reason, message)
end
