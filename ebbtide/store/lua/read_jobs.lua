-- readonly
-- The jobs with these `ids`, or a page of the jobs beyond `seq`: all, or the unfinished ones of `open_in`.
local ids = args.ids
if not ids then
  local index = args.open_in and key('open', args.open_in) or key('jobs')
  local command, last = unpack(args.newest_first and { 'ZREVRANGEBYSCORE', '-inf' } or { 'ZRANGEBYSCORE', '+inf' })
  ids = call(command, index, string.format('(%d', args.seq), last, 'LIMIT', 0, args.limit)
end
local jobs = {}
for _, id in ipairs(ids) do
  local job = Job.get(id)
  if job then
    job.position = job.state == 'queued' and Queue.position(job) or nil
    table.insert(jobs, job)
  end
end
return jobs
