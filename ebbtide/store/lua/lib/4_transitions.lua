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

function Timer.clear(kind, record)
  for stage in pairs(record.timers or {}) do
    Agenda.remove('stages', record.pool, Timer.item(kind, record, stage))
  end
  record.timers = nil
end

function Timer.start(kind, record)
  for _, stage in ipairs(Pool.rules(record.pool).stages) do
    if stage.kind == kind and stage.states[record.state] then
      local delay = record.delays and record.delays[stage.name] or stage.delay
      if delay ~= NEVER then Timer.set(kind, record, stage.name, now + delay) end
    end
  end
end

-- A long timeline keeps its first 20 events and its latest.
local function note(kind, record, reason, message, at)
  record.reason, record.message = reason, message
  Record.save(key(kind, record.id), record)
  local timeline = key('timeline', record.id)
  if call('RPUSH', timeline, cjson.encode({ at or now, record.state, reason, message })) > 200 then
    call('LSET', timeline, 20, '')
    call('LREM', timeline, 1, '')
  end
end

local function transition(kind, record, state, reason, message, at)
  if record.state and not TRANSITIONS[kind][record.state][state] then
    local history = table.concat(call('LRANGE', key('timeline', record.id), -10, -1), ' ')
    error(kind .. ' ' .. record.id .. ' cannot go from ' .. record.state .. ' to ' .. state .. ': ' .. history)
  end
  Timer.clear(kind, record)
  record.state, record.since = state, at or now
  note(kind, record, reason, message, at)
  Timer.start(kind, record)
end
