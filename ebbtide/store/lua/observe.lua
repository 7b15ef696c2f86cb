-- uses: results single_use
-- Applies what the provider has `seen` in `place`, by provider id, to `pool`'s instances that have no agent.
local pool, any_left = args.pool, false
if not Pool.get(pool) then return end
local LACKS_ROOM = { provider_quota = true, no_capacity = true }

-- The provider's times are whole seconds.
local ROUNDING = 1000

local function start(instance, job, ago)
  instance.ready = true
  Instance.move(instance, 'busy', 'job_started', 'Its command is running.')
  -- It had not started at the last look, whatever its node's clock says.
  Result.started(instance, job, math.min(ago, now - (Pool.get(pool).observed_at or 0)))
  -- The timeout counts from the start, even if nobody was looking then.
  local due, unseen = job.timers and job.timers.timeout, now - job.started_at - ROUNDING
  if due and unseen > 0 then Timer.set('job', job, 'timeout', due - unseen) end
end

-- The output is saved first, so that a finished job's log is whole.
local function note_ending(instance, job, seen)
  local ending, timeout = seen.ending, job.delays and job.delays.timeout
  if timeout and timeout ~= NEVER and seen.started_ago and seen.started_ago - ending.ago > timeout + ROUNDING then
    ending.kind = 'timed_out'
  end
  ending.at, instance.ending = now - ending.ago, ending
  Instance.save(instance)
  Agenda.add('collect', pool, instance.id, now)
end

local function give_up(instance, job)
  local obstacle = instance.obstacle or { reason = 'cannot_start', message = 'The provider gave no reason.' }
  local message = 'It did not start within boot_timeout. ' .. obstacle.message
  -- It could yet start before it is withdrawn, so a job that may run at most once gets no other attempt.
  if LACKS_ROOM[obstacle.reason] and job.max_interruptions > 0 then
    Job.requeue(job, obstacle.reason, message)
  else
    job.stop = { state = 'failed', reason = obstacle.reason, message = message }
    Job.save(job)
  end
  Instance.retire(instance, 'boot_timeout', message)
end

local function observe(instance, job, seen)
  if seen.started_ago and job.state == 'starting' then start(instance, job, seen.started_ago) end
  if seen.ending then return note_ending(instance, job, seen) end
  if job.stop then return Instance.retire(instance, 'job_stopped', job.stop.message) end
  if job.state == 'running' then
    local idle = not call('ZSCORE', key('agenda', 'collect', pool), instance.id)
    if idle and (job.followed_until or 0) > now then Agenda.add('collect', pool, instance.id, now) end
    return
  end
  -- Between two tries at an image, the provider may show no reason for a moment.
  if seen.obstacle or (instance.obstacle and LACKS_ROOM[instance.obstacle.reason]) then
    local shown = seen.obstacle or { reason = 'claimed', message = 'It has room, and is starting.' }
    if Instance.obstruct(instance, seen.obstacle) then note('job', job, shown.reason, shown.message) end
  end
  if instance.overdue then give_up(instance, job) end
end

for _, id in ipairs(call('SMEMBERS', key('instances', pool))) do
  local instance = Instance.get(id)
  if instance.agentless and instance.provider_id and not instance.ending and not Instance.is_leaving(instance) then
    local job, seen = SingleUse.job(instance), instance.place == args.place and args.seen[instance.provider_id]
    if seen or job.stop then observe(instance, job, seen or {}) end
    any_left = true
  end
end

Pool.get(pool).observed_at = now
Record.save(key('pool', pool), Pool.get(pool))
Agenda.remove('observe', pool, 'pool')
-- With no wake, so that the tick sets the pace.
if any_left then call('ZADD', key('agenda', 'observe', pool), now, 'pool') end
