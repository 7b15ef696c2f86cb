-- What jobs and instances have in common: legal transitions, timelines and stage timers.
local Timer = {}

function Timer.item(kind, record, stage)
  return kind .. ':' .. record.id .. ':' .. stage
end

function Timer.set(kind, record, stage, due)
  record.timers = record.timers or {}
  record.timers[stage] = due
  Record.save(key(kind, record.id), record)
  Agenda.add('stages', record.pool, Timer.item(kind, record, stage), due)
end

local function matches(stage, record)
  for name, value in pairs(stage.labels or NONE) do
    if not record.labels or record.labels[name] ~= value then return false end
  end
  return not stage.type or stage.type == record.type
end

-- The stage of this name, if it applies to the record as it is now.
function Timer.stage(record, name)
  for _, stage in ipairs(Pool.rules(record.pool, record.state)) do
    if stage.name == name then return matches(stage, record) and stage end
  end
end

function Timer.delay(record, stage)
  return record.delays and record.delays[stage.name] or stage.delay
end

function Timer.remove(kind, record, name)
  Agenda.remove('stages', record.pool, Timer.item(kind, record, name))
  record.timers[name] = nil
end

local function start_timer(kind, record, stage)
  local delay = Timer.delay(record, stage)
  if delay == NEVER then return end
  -- Reclaims come at random, and this stage's delay is their mean.
  if stage.name == 'sim_reclaim' then delay = -delay * math.log(math.max(random_share(), 1e-9)) end
  if stage.jitter then delay = delay + stage.jitter * random_share() end
  Timer.set(kind, record, stage.name, now + math.ceil(delay))
end

-- A stay lasts while the record moves among a stage's states. Ends the stays that are over, and begins new ones.
function Timer.move(kind, record, from)
  for name in pairs(record.timers or NONE) do
    if not Timer.stage(record, name) then Timer.remove(kind, record, name) end
  end
  local groups, drawn
  for _, stage in ipairs(Pool.rules(record.pool, record.state)) do
    if not (from and stage.states[from]) and matches(stage, record) then
      if stage.group then
        groups, drawn = groups or {}, drawn or {}
        -- Each replaces the choice so far with its share of the weight so far, which draws one by weight.
        groups[stage.group] = (groups[stage.group] or 0) + stage.weight
        if random_share() * groups[stage.group] <= stage.weight then drawn[stage.group] = stage end
      else
        start_timer(kind, record, stage)
      end
    end
  end
  for _, stage in pairs(drawn or NONE) do start_timer(kind, record, stage) end
end

-- A long timeline keeps its first events and its latest. A job's submit is not stored, since its record implies it.
local function add_event(record, reason, message, at)
  local timeline = key('timeline', record.id)
  local implied = record.submitted_at and 1 or 0
  if call('RPUSH', timeline, cjson.encode({ at or now, record.state, reason, message })) > 200 - implied then
    call('LSET', timeline, 20 - implied, '')
    call('LREM', timeline, 1, '')
  end
end

local function note(kind, record, reason, message, at)
  record.reason, record.message = reason, message
  Record.save(key(kind, record.id), record)
  add_event(record, reason, message, at)
end

local ROUTINE = { starting = true, running = true, idle = true, busy = true }

local function transition(kind, record, state, reason, message, at)
  if record.state and not TRANSITIONS[kind][record.state][state] then
    local history = table.concat(call('LRANGE', key('timeline', record.id), -10, -1), ' ')
    error(kind .. ' ' .. record.id .. ' cannot go from ' .. record.state .. ' to ' .. state .. ': ' .. history)
  end
  local from = record.state
  record.state, record.since = state, at or now
  note(kind, record, reason, message, at)
  Timer.move(kind, record, from)
  if kind == 'job' then
    Metric.add(record.pool, 'jobs:' .. state, 1)
    Metric.add(record.pool, 'jobs:' .. from, -1)
  end
  if args.tell and not (ROUTINE[state] and from ~= 'booting') then
    local line = { pool = record.pool, instance = record.instance, state = state, reason = reason, message = message }
    line[kind] = record.id
    table.insert(told, line)
  end
end
