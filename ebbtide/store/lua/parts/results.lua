-- What an agent's report on an attempt does to the job and the instance.
local Result = {}

local MAX_FAULTS = 3

-- The instance, not the job, is at fault, so the rerun counts against nothing.
local function fault(instance, job, message)
  if job.stop then Job.finish(job, job.stop) else Job.requeue(job, 'instance_fault', message) end
  instance.faults = (instance.faults or 0) + 1
  if instance.faults >= MAX_FAULTS then
    local summary = 'An instance of type ' .. instance.type .. ' could not start jobs. ' .. message
    Pool.set_back(instance.pool, instance.type, instance.created_at, 'cannot_start', summary)
    Instance.drain(instance, 'cannot_start', message)
  end
end

local function outcome_of(job, report)
  if report.kind == 'exited' and report.exit_code == 0 then
    return { state = 'succeeded', reason = 'exited', message = report.message }
  elseif report.kind == 'timed_out' then
    return job.stop or Job.TIMED_OUT
  elseif report.kind == 'stopped' then
    return job.stop
  end
  return { state = 'failed', reason = report.kind, message = report.message }
end

local function keep_failed(instance, job, folder)
  local rules = Pool.rules(instance.pool)
  if rules.keep_failed == 0 or instance.state == 'held' then return end
  if Pool.counter(instance.pool, 'held') >= rules.max_held then return end
  instance.job_folder = folder
  Instance.hold(instance, rules.keep_failed, 'keep_failed', 'Job ' .. job.id .. ' failed here.')
end

function Result.started(instance, job, ago)
  job.started_at = math.max(job.since, now - ago)
  transition('job', job, 'running', 'started', 'The command is running.', job.started_at)
  if job.attempts == 1 then Metric.time(job.pool, 'start', job.started_at - job.submitted_at) end
  instance.faults = nil
  Pool.recover(instance.pool, instance.type, { cannot_start = true })
end

function Result.record(instance, attempt_id, report)
  local job = Instance.release(instance, attempt_id)
  if not job then return end
  if report.kind == 'fault' then return fault(instance, job, report.message) end
  if report.kind == 'stopped' and not job.stop then
    return Job.interrupt(job, report.message)
  end
  local outcome = outcome_of(job, report)
  -- A timeout that only we noticed, after the command had already ended, does not bar a retry.
  local may_retry = not job.stop or job.stop.reason == 'timed_out'
  local own_failure = outcome.state == 'failed' and (report.kind == 'exited' or report.kind == 'out_of_memory')
  if own_failure and may_retry and (job.failures or 0) < job.retries then
    job.failures = (job.failures or 0) + 1
    return Job.requeue(job, 'retrying', report.message)
  end
  Job.finish(job, {
    state = outcome.state, reason = outcome.reason, message = outcome.message,
    exit_code = report.exit_code, result = report.result, at = math.max(job.since, now - report.ago),
  })
  if outcome.state == 'failed' then keep_failed(instance, job, report.folder) end
end
