-- Says that someone waits for the job's output, which an instance with no agent gives only when asked.
local job = Job.get(args.id)
if job and not Job.is_final(job) and Pool.rules(job.pool).single_use then
  job.followed_until = now + args.duration
  Job.save(job)
end
