-- Counts a failure of a `step` for each of `errors`. Returns each item's count.
local counts = {}
for item, problem in pairs(args.errors) do
  if call('ZSCORE', key('agenda', args.step, args.pool), item) then
    local failure = Agenda.failure(args.step, args.pool, item)
    failure.count, failure.reason, failure.message = failure.count + 1, problem.reason, problem.message
    call('HSET', key('failures', args.step, args.pool), item, cjson.encode(failure))
    counts[item] = failure.count
    local launch = args.step == 'provision' and Record.load(key('launch', item))
    local instance = launch and Instance.get(launch.instances[1])
    for _, attempt in pairs(instance and instance.state == 'requested' and instance.attempts or {}) do
      local job = Job.get(attempt.job)
      if not job.stop then note('job', job, problem.reason, 'The launch is being retried: ' .. problem.message) end
    end
  end
end
-- Jobs that count on a failing launch must not be passed elsewhere meanwhile.
if args.step == 'provision' then Agenda.wake('schedule', args.pool) end
return counts
