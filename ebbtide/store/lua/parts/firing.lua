-- Fires one timer. The action and the timer's removal are one write, so it happens exactly once.
local function fire(pool, item)
  local kind, id, name = string.match(item, '^(%a+):([^:]+):(.+)$')
  local record = Record.load(key(kind, id))
  local due = record and record.timers and record.timers[name]
  if due and due > now then return Agenda.add('stages', pool, item, due) end

  local wait
  if due then
    record.timers[name] = nil
    Record.save(key(kind, id), record)
    -- The stage may have been edited or removed since the timer was set.
    local stage = Timer.stage(record, name)
    if stage and (stage.own_delay or Timer.delay(record, stage) ~= NEVER) then wait = actions[stage.action](record, stage, kind) end
  end
  -- Only now, so that an action that raises an error is tried again.
  Agenda.remove('stages', pool, item)
  if wait then Timer.set(kind, record, name, now + math.ceil(wait)) end
  if record and name == 'sim_agent' then Sim.sync(record) end
end
