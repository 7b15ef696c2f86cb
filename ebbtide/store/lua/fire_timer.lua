-- Fires one timer. The action and the timer's removal are one write, so it happens exactly once.
local RECHECK = 1000
local kind, id, name = string.match(args.item, '^(%a+):([^:]+):(.+)$')
local record = Record.load(key(kind, id))
local due = record and record.timers and record.timers[name]
if due and due > now then return Agenda.add('stages', args.pool, args.item, due) end

-- An action returns a wait if its time has not come after all.
local actions = {}

function actions.fail_boot(instance)
  local cause = instance.secret and 'Its setup did not finish' or 'Its agent never connected'
  local hint = Process.any('role', 'gateway') and '' or ' No gateway is running.'
  Instance.fail(instance, 'boot_timeout', cause .. ' within boot_timeout.' .. hint)
end

function actions.retire_idle(instance, stage)
  local pool = instance.pool
  if not Pool.closed(pool) then
    if Pool.counter(pool, 'idle') <= Pool.limit(pool, 'min_idle') then return math.max(stage.delay, RECHECK) end
    local offered = call('SISMEMBER', key('nudged'), instance.id) == 1 and not Queue.is_empty(pool)
    if offered and now - instance.since < stage.delay + 5 * RECHECK then return RECHECK end
  end
  Instance.retire(instance, 'idle_timeout', 'It was idle for idle_timeout.')
end

function actions.check_silence(instance, stage)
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

function actions.release(instance)
  Instance.end_hold(instance, 'hold_ended', 'The hold ran out.')
end

function actions.time_out(job)
  Job.stop(job, Job.TIMED_OUT)
end

actions.enqueue = Job.enqueue_if_clear

local wait
if due then
  record.timers[name] = nil
  Record.save(key(kind, id), record)
  for _, stage in ipairs(Pool.rules(record.pool).stages) do
    local switched_off = stage.delay == NEVER and not stage.own_delay
    if stage.name == name and not switched_off then wait = actions[stage.action](record, stage) end
  end
end
Agenda.remove('stages', args.pool, args.item)
if wait then Timer.set(kind, record, name, now + math.ceil(wait)) end
