-- The one attempt of an instance that has no agent.
local SingleUse = {}

-- Longer than a provider's call can take.
local CALL_TIME = 60000

function SingleUse.job(instance)
  local attempt_id, attempt = next(instance.attempts)
  return attempt and Job.get(attempt.job), attempt_id
end

-- Gives the job the ending that the instance has saved, and hands the instance to teardown.
function SingleUse.conclude(instance)
  local launch, ending = Record.load(key('launch', instance.launch)), instance.ending
  local may_be_replayed = launch and (launch.calls > 1 or call('ZSCORE', key('agenda', 'provision', instance.pool), launch.id))
  ending.ago = now - ending.at
  Result.record(instance, select(2, SingleUse.job(instance)), ending)
  Instance.retire(instance, 'job_ended', ending.message)
  Agenda.remove('collect', instance.pool, instance.id)
  -- While a repeat of its launch may be on its way, only its name keeps the command from running again.
  if may_be_replayed then Agenda.add('teardown', instance.pool, instance.id, (launch.unsure or now) + CALL_TIME) end
end
