-- uses: claims results sim_agent actions firing
-- For the simulator: fires the timers that are due, which saves a call for each. Then it takes the tasks that were
-- sent or are due, and reads the gauges and the next due time.
local pools = call('SMEMBERS', key('pools'))
for _, pool in ipairs(pools) do
  for _ = 1, 200 do
    local item = Agenda.due('stages', pool, 1)[1]
    if not item then break end
    fire(pool, item)
  end
end

local tasks, gauges, surplus, next_due = {}, { queued = 0, running = 0, held_empty = 0 }, 0, nil
local sent = hash(key('wakes'))
if next(sent) then
  call('DEL', key('wakes'))
  for name in pairs(sent) do call('DEL', Agenda.queue(string.match(name, '%a+'))) end
end

for _, pool in ipairs(pools) do
  for _, step in ipairs(Agenda.STEPS) do
    local due = tonumber(call('ZRANGE', key('agenda', step, pool), 0, 0, 'WITHSCORES')[2])
    local name = step .. ':' .. pool
    if (due and due <= now) or (step == 'schedule' and sent[name]) then table.insert(tasks, name) end
    if due and (not next_due or due < next_due) then next_due = due end
  end
  local counters, running = hash(key('counters', pool)), call('SCARD', key('active', pool))
  for state in pairs(TRANSITIONS.instance) do gauges[state] = (gauges[state] or 0) + (counters[state] or 0) end
  gauges.running, gauges.queued = gauges.running + running, gauges.queued + call('ZCARD', key('open', pool)) - running
  for _, id in ipairs(tonumber(counters.held or 0) > 0 and call('SMEMBERS', key('instances', pool)) or {}) do
    local instance = Instance.get(id)
    if instance.state == 'held' and next(instance.attempts) == nil then gauges.held_empty = gauges.held_empty + 1 end
  end
  surplus = surplus + math.max(0, (counters.live_instances or 0) - Pool.limit(pool, 'min_idle'))
end
return { tasks = tasks, next_due = next_due, gauges = gauges, surplus = surplus }
