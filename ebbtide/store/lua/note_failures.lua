-- Counts a failure of a `step` for each of `errors`. Returns each item's count.
local counts = {}
for item, problem in pairs(args.errors) do
  if call('ZSCORE', key('agenda', args.step, args.pool), item) then
    local failure = Agenda.failure(args.step, args.pool, item)
    failure.count, failure.reason, failure.message = failure.count + 1, problem.reason, problem.message
    call('HSET', key('failures', args.step, args.pool), item, cjson.encode(failure))
    counts[item] = failure.count
  end
end
-- Jobs that count on a failing launch must not be passed elsewhere meanwhile.
if args.step == 'provision' then Agenda.wake('schedule', args.pool) end
return counts
