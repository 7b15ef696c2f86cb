-- uses: logs results single_use
-- Adds ARGV[3] onwards to the log of an instance's attempt, if its output has been read up to `after` and no further.
local instance = Instance.get(args.id)
local job = instance and SingleUse.job(instance)
if not job or instance.cursor ~= args.after then return false end
for index = 3, #ARGV do
  local log = job.logs and job.logs[tostring(job.attempts)]
  Log.append(job, log and log.size or 0, ARGV[index])
end
instance.cursor = args.cursor
Instance.save(instance)
return true
