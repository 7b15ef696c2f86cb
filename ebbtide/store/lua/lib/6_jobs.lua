-- Job transitions.
function Job.get(id)
  return Record.load(key('job', id))
end

function Job.save(job)
  Record.save(key('job', job.id), job)
end

function Job.is_final(job)
  return next(TRANSITIONS.job[job.state]) == nil
end

function Job.enqueue(job)
  Queue.add({ job }, call('HINCRBY', key('meta'), 'seq', 1))
  Agenda.wake('schedule', job.pool)
end

function Job.finish(job, outcome)
  if job.state == 'queued' then
    Queue.remove(job)
    Agenda.wake('schedule', job.pool)
  end
  job.stop, job.exit_code, job.result = nil, outcome.exit_code, outcome.result
  job.finished_at = outcome.at or now
  transition('job', job, outcome.state, outcome.reason, outcome.message, job.finished_at)
  call('ZREM', key('open', job.pool), job.id)
  call('SREM', key('active', job.pool), job.id)
  call('ZADD', key('finished'), now, job.id)
  if job.logs then call('ZADD', key('logged'), now, job.id) end
  if job.on_done then Agenda.call_back('job', job, job.on_done) end
  Record.finished[#Record.finished + 1] = job.id
end

-- The job rejoins its queue after a backoff, and not before its last attempt is known to be over.
function Job.requeue(job, reason, message)
  job.stop = nil
  transition('job', job, 'queued', reason, message)
  call('SREM', key('active', job.pool), job.id)
  Timer.set('job', job, 'rerun', now + backoff(settings().reruns, job.attempts))
end

-- For a job whose single-use instance was never launched. That was no attempt.
function Job.give_back(job, reason, message)
  job.attempts, job.instance = job.attempts - 1, nil
  transition('job', job, 'queued', reason, message)
  call('SREM', key('active', job.pool), job.id)
  Job.enqueue(job)
end

function Job.enqueue_if_clear(job)
  if job.state == 'queued' and not job.attempt and not (job.timers and job.timers.rerun) then Job.enqueue(job) end
end

function Job.may_be_interrupted(job)
  return not job.stop and (job.interruptions or 0) < job.max_interruptions
end

function Job.interrupt(job, cause)
  if Job.may_be_interrupted(job) then
    job.interruptions = (job.interruptions or 0) + 1
    Job.requeue(job, 'interrupted', cause)
  else
    local message = cause .. ' The job has no interruptions left (max_interruptions).'
    Job.finish(job, job.stop or { state = 'failed', reason = 'interrupted', message = message })
  end
end

-- A job that has started takes the outcome only when its processes are known to be gone.
function Job.stop(job, outcome)
  if Job.is_final(job) or job.stop then return false end
  if job.state == 'queued' then
    Job.finish(job, outcome)
  else
    job.stop = outcome
    note('job', job, 'stopping', outcome.message .. ' Waiting for its processes to end.')
    local instance = Instance.get(job.instance)
    if instance.state == 'requested' then Instance.retire(instance, 'unneeded', outcome.message) else nudge(instance.id) end
  end
  return true
end

Job.TIMED_OUT = { state = 'failed', reason = 'timed_out', message = 'The job ran for longer than its timeout.' }
