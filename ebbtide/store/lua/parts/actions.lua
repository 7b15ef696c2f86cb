-- What stages do. An action returns a wait if its time has not come after all.
local actions = {}

local RECHECK = 1000

function actions.boot_timeout(instance)
  if instance.agentless then
    -- It may have started while nobody looked, so the next observation decides.
    instance.overdue = true
    nudge(instance.id)
    return
  elseif instance.obstacle then
    local reason, message = instance.obstacle.reason, instance.obstacle.message
    local setback = Pool.set_back(instance.pool, instance.type, instance.created_at, reason, 'Type ' .. instance.type .. ': ' .. message)
    -- This provider accepts launches that it has no room for, so only a boot disproves it.
    setback.until_boot = true
    return Instance.retire(instance, reason, 'It was withdrawn at boot_timeout. ' .. message)
  end
  local cause = instance.secret and 'Its setup did not finish' or 'Its agent never connected'
  local hint = Process.any('role', 'gateway') and '' or ' No gateway is running.'
  Instance.fail(instance, 'boot_timeout', cause .. ' within boot_timeout.' .. hint)
end

function actions.idle_timeout(instance, stage)
  local pool = instance.pool
  if not Pool.closed(pool) then
    if Pool.counter(pool, 'idle') <= Pool.limit(pool, 'min_idle') then return math.max(stage.delay, RECHECK) end
    local offered = call('SISMEMBER', key('nudged'), instance.id) == 1 and not Queue.is_empty(pool)
    if offered and now - instance.since < stage.delay + 5 * RECHECK then return RECHECK end
  end
  Instance.retire(instance, 'idle_timeout', 'It was idle for idle_timeout.')
end

function actions.lost_after(instance, stage)
  local pool, clock = instance.pool, Process.hearing()
  local heard = key('heard', pool)
  local silence = clock - (call('ZSCORE', heard, instance.id) or clock)
  if silence < stage.delay then return math.max(stage.delay - silence, RECHECK) end
  local silent = call('ZCOUNT', heard, '-inf', clock - 2 * Pool.rules(pool).heartbeat)
  local total = call('ZCARD', heard)
  if total >= settings().large_pool and silent * 2 > total then
    Pool.report(pool, 'mass_silence', 'Most agents fell silent together, so none is torn down for it. '
      .. 'Check the network between them and the gateway, or run `ebbtide terminate`.')
    -- Once the cause is gone, the last ones need time to reconnect.
    call('ZADD', heard, clock - stage.delay / 2, instance.id)
    return stage.delay / 2
  end
  Instance.retire(instance, 'agent_lost', 'Its agent was silent for lost_after.')
end

function actions.hold_end(instance)
  -- Otherwise the same stage could hold it again and again, for ever.
  if instance.reason == 'stage_held' then Instance.drain(instance, 'hold_ended', 'The hold ran out.') end
  Instance.end_hold(instance, 'hold_ended', 'The hold ran out.')
end

function actions.timeout(job)
  Job.stop(job, Job.TIMED_OUT)
end

actions.rerun = Job.enqueue_if_clear

function actions.sim_boot(instance)
  if instance.sim then Sim.boot(instance) end
end

function actions.sim_reclaim(instance)
  if instance.sim then Instance.retire(instance, 'reclaimed', 'The simulated provider reclaimed it.') end
end

local function ending_as(state)
  return function(job, stage)
    -- A pool can have become a sim pool since a real instance took the job.
    if state == 'succeeded' and job.attempt and not Instance.get(job.instance).sim then return end
    Job.stop(job, { state = state, reason = 'stage', message = 'Stage ' .. stage.name .. ' ended the job.' })
  end
end

actions.cancel, actions.fail, actions.succeed = ending_as('cancelled'), ending_as('failed'), ending_as('succeeded')
actions.sim_duration = actions.succeed

-- Otherwise a stage that ends new instances would launch their replacements as fast as the provider allows.
local function back_off_if_wasted(instance, stage)
  if instance.started == 0 and (not instance.ready or now - instance.created_at < settings().provision.max) then
    local message = 'Stage ' .. stage.name .. ' ends instances of type ' .. instance.type .. ' before they run a job.'
    Pool.set_back(instance.pool, instance.type, instance.created_at, 'cannot_start', message)
  end
end

function actions.drain(instance, stage)
  back_off_if_wasted(instance, stage)
  Instance.drain(instance, 'stage', 'Stage ' .. stage.name .. ' drained it.')
end

function actions.terminate(instance, stage)
  back_off_if_wasted(instance, stage)
  Instance.retire(instance, 'stage', 'Stage ' .. stage.name .. ' terminated it.')
end

function actions.hold(instance, stage)
  Instance.hold(instance, 3600000, 'stage_held', 'Stage ' .. stage.name .. ' holds it.')
end

function actions.send(record, stage, kind)
  Agenda.call_back(kind, record, stage)
  -- The record's own reason stays, since its state has not changed.
  add_event(record, 'stage', 'Stage ' .. stage.name .. ' sent ' .. stage.task .. '.')
end
