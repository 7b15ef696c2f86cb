-- readonly
-- A launch, and the attempt that it is for if its instance is single-use.
local launch = Record.load(key('launch', args.id))
local instance = launch and Pool.rules(launch.pool).single_use and Instance.get(launch.instances[1])
local _, attempt = next(instance and instance.attempts or {})
if attempt then
  launch.assignment = {
    job = attempt.job, attempt = Job.get(attempt.job).attempts, instance = instance.id, shape = attempt.shape,
    spec = call('GET', key('spec', attempt.job)),
  }
end
return launch
