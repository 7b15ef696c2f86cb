-- A working instance: ready, idle or busy, held, draining.
function Instance.get_ready(instance)
  instance.ready, instance.setup_output = true, nil
  Metric.time(instance.pool, 'boot', now - instance.created_at)
  Pool.recover(instance.pool, instance.type, { boot_failed = true })
end

function Instance.hold(instance, duration, reason, message)
  if instance.state == 'held' then
    note('instance', instance, reason, message)
  else
    Instance.move(instance, 'held', reason, message)
  end
  instance.held_for, instance.held_until = duration, nil
  if instance.timers and instance.timers.hold_end then Timer.remove('instance', instance, 'hold_end') end
  if duration ~= NEVER then
    instance.held_until = now + duration
    Timer.set('instance', instance, 'hold_end', instance.held_until)
  end
  Agenda.wake('schedule', instance.pool)
end

-- Puts a working instance into the state that its attempts call for.
function Instance.settle(instance, reason, message)
  local pool, state = instance.pool, next(instance.attempts) and 'busy' or 'idle'
  if state ~= instance.state then
    local first = instance.state == 'booting'
    if not reason then
      reason = first and 'ready' or state == 'busy' and 'job_started' or 'jobs_finished'
      message = first and 'The agent is ready.' or state == 'busy' and 'It took a job.' or 'It has no job to run.'
    end
    Instance.move(instance, state, reason, message)
    if (state == 'idle' and not Queue.is_empty(pool)) or Pool.limit(pool, 'min_idle') > 0 then
      Agenda.wake('schedule', pool)
    end
  end
  local spent = Instance.starts_left(instance) == 0
  if state == 'idle' and instance.drain then
    return Instance.retire(instance, instance.drain.reason, instance.drain.message)
  elseif state == 'idle' and spent then
    return Instance.retire(instance, 'used_up', 'It has run max_jobs_per_instance jobs.')
  end
  local free = Instance.free(instance).cpu
  if free > 0 and not instance.drain and not spent then
    call('ZADD', key('vacant', pool), free, instance.id)
  else
    call('ZREM', key('vacant', pool), instance.id)
  end
end

function Instance.end_hold(instance, reason, message)
  instance.held_for, instance.held_until = nil, nil
  if instance.ready then
    Instance.settle(instance, reason, message)
  else
    Instance.move(instance, 'booting', reason, message)
  end
  nudge(instance.id)
  Agenda.wake('schedule', instance.pool)
end

-- It takes no more jobs, and is torn down once it has none.
function Instance.drain(instance, reason, message)
  if instance.drain or instance.agentless or Instance.is_leaving(instance) then return end
  if instance.state ~= 'busy' and instance.state ~= 'held' then return Instance.retire(instance, reason, message) end
  instance.drain = { reason = reason, message = message }
  note('instance', instance, 'draining', message)
  call('ZREM', key('vacant', instance.pool), instance.id)
  Agenda.wake('schedule', instance.pool)
end
