-- readonly
-- Up to 32 chunks of an attempt's log from `offset`, after a JSON header. The default is the last attempt.
local job = Job.get(args.id)
if not job then return nil end
local number = args.attempt or job.attempts
local log = job.logs and job.logs[tostring(number)]
local reply = call('ZRANGEBYSCORE', key('log', job.id, number), args.offset, '+inf', 'LIMIT', 0, 32)
table.insert(reply, 1, cjson.encode({
  attempt = number, attempts = job.attempts, size = log and log.size or 0, finished = Job.is_final(job),
}))
return { raw = reply }
