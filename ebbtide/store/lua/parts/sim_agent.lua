-- Plays the agent of a sim instance, with the code that serves real agents.
local Sim = {}

local EXIT_CODES = { succeeded = 0, failed = 1 }

function Sim.sync(instance)
  call('SREM', key('nudged'), instance.id)
  if not instance.ready or Instance.is_leaving(instance) then return end
  for attempt_id, attempt in pairs(instance.attempts) do
    local stop = Job.get(attempt.job).stop
    if stop then Result.record(instance, attempt_id, { kind = 'stopped', ago = 0, exit_code = EXIT_CODES[stop.state] }) end
  end
  if instance.state == 'held' then return end
  Claim.fill(instance)
  for _, attempt in pairs(instance.attempts) do
    local job = Job.get(attempt.job)
    if job.state == 'starting' then Result.started(instance, job, 0) end
  end
  Instance.settle(instance)
end

function Sim.boot(instance)
  if random_share() < Pool.rules(instance.pool).boot_failure_rate then
    return Instance.fail(instance, 'setup_failed', 'The simulated boot failed (sim.boot_failure_rate).')
  end
  Instance.get_ready(instance)
  Instance.leave_launch(instance)
  Sim.sync(instance)
end
