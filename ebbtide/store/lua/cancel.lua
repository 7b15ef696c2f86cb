-- Cancels the jobs with these `ids`. Returns those that were not already finished or stopping.
local cancelled = {}
for _, id in ipairs(args.ids) do
  local job = Job.get(id)
  if job and Job.stop(job, { state = 'cancelled', reason = args.reason, message = args.message }) then
    table.insert(cancelled, id)
  end
end
return cancelled
