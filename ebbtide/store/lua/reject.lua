-- Tells `on_done` of a `job` that was refused, and so has no record.
local job = args.job
job.state, job.reason, job.shape, job.priority, job.attempts = 'failed', 'invalid_job', '0:0:0', 0, 0
job.submitted_at, job.finished_at = now, now
Agenda.call_back('job', job, args.on_done, args.pool)
