-- An instance's record and state. The capacity counters change here and nowhere else.
local Agenda = require('agenda.lib.agenda')
local Job = require('jobs.lib.job')
local Key = require('schema.keys')
local Pool = require('pools.lib.pool')
local Random = require('runtime.lib.random')
local Shape = require('scheduling.lib.shape')
local Timeline = require('timelines.lib.timeline')
local Totals = require('runtime.lib.totals')
local Wake = require('agenda.lib.wake')
local Work = require('runtime.lib.work')
local now = require('runtime.lib.request').now

---@class Instance
local Instance = {}

-- Each may need an interpreter of its own, for which no memory is reserved.
local MOST_RECORDERS = 2
local IS_WORKING = { idle = true, busy = true }

---@param id string
---@return StoredInstance # Nil for an unknown id.
function Instance.get(id)
  return Work.load(Key.instance(id))
end

---@param instance StoredInstance
function Instance.save(instance)
  Work.save(Key.instance(instance.id), instance)
end

local function living(ids)
  local instances = {}
  for _, id in ipairs(ids) do
    local instance = Instance.get(id)
    if instance and instance.state ~= 'terminated' then table.insert(instances, instance) end
  end
  return instances
end

-- Those that the pool had when the script began, and that are not terminated. What runs often uses `page`.
---@param pool string
---@return StoredInstance[]
function Instance.all(pool)
  return living(redis.call('SMEMBERS', Key.instances(pool)))
end

-- The same, a few hundred in each script. One can come twice.
---@param pool string
---@param cursor? string
---@return StoredInstance[]
---@return string? # The cursor of the next page.
function Instance.page(pool, cursor)
  local next_cursor, ids = unpack(redis.call('SSCAN', Key.instances(pool), cursor or '0', 'COUNT', 500))
  return living(ids), next_cursor ~= '0' and next_cursor or nil
end

---@param instance StoredInstance
function Instance.is_leaving(instance)
  return instance.state == 'terminating' or instance.state == 'terminated'
end

---@param instance StoredInstance
function Instance.is_unused(instance)
  return next(instance.attempts) == nil and instance.state ~= 'held'
end

---@param instance StoredInstance
---@return Size
function Instance.free(instance)
  local free = instance.size
  for _, attempt in pairs(instance.attempts) do
    free = Shape.minus(free, Shape.parse(attempt.shape))
  end
  return free
end

---@param instance StoredInstance
---@return number? # Nil with no limit.
function Instance.starts_left(instance)
  local limit = Pool.limit(instance.pool, 'max_jobs_per_instance')
  return limit and math.max(0, limit - instance.started)
end

---@param instance StoredInstance
function Instance.takes_jobs(instance)
  return IS_WORKING[instance.state] and not instance.drain and Instance.starts_left(instance) ~= 0
end

---@param instance StoredInstance
function Instance.takes_a_recorder(instance)
  local recorders = 0
  for _, attempt in pairs(instance.attempts) do
    if attempt.shape == Job.NO_ROOM then recorders = recorders + 1 end
  end
  return recorders < MOST_RECORDERS
end

-- An older agent would ignore what it does not know, and run the bare command.
---@param instance StoredInstance
---@param job StoredJob
---@return string?
function Instance.lacking_ability(instance, job)
  if not job.needs or not instance.secret then return nil end
  for _, ability in ipairs(job.needs) do
    if not (instance.abilities and instance.abilities[ability]) then return ability end
  end
end

-- A single-use instance whose command has ended holds nothing, however long its removal takes.
---@param instance StoredInstance
---@param state string
function Instance.holds_capacity(instance, state)
  return not (state == 'terminating' and instance.ending)
end

-- What an instance in this state adds to its pool's counters.
---@param instance StoredInstance
---@param state? string
---@return table<string, number>
function Instance.counts(instance, state)
  if not state or state == 'terminated' then return {} end
  local counts = { [state] = 1 }
  if not Instance.holds_capacity(instance, state) then return counts end
  -- In millionths, so that it stays a whole number.
  counts.cost = instance.price and state ~= 'requested' and math.floor(instance.price * 1e6 + 0.5) or nil
  local is_pending = state == 'requested' or state == 'booting'
  for _, group in ipairs(is_pending and { 'live_', 'pending_' } or { 'live_' }) do
    counts[group .. 'instances'] = 1
    for resource, amount in pairs(instance.size) do
      counts[group .. resource] = amount
    end
  end
  return counts
end

-- Notes why the provider cannot start it yet, or that it can. Returns whether that is news.
---@param instance StoredInstance
---@param obstacle? Cause
function Instance.set_obstacle(instance, obstacle)
  if (obstacle and obstacle.message) == (instance.obstacle and instance.obstacle.message) then return false end
  instance.obstacle = obstacle
  Instance.save(instance)
  if obstacle then
    Work.write('HSET', Key.obstacles(instance.pool), instance.id, cjson.encode(obstacle))
    Timeline.note('instance', instance, obstacle.reason, obstacle.message)
  else
    Work.write('HDEL', Key.obstacles(instance.pool), instance.id)
  end
  Wake.send('schedule', instance.pool)
  return true
end

---@param instance StoredInstance
---@param state string
---@param reason string
---@param message string
function Instance.move(instance, state, reason, message)
  local counters = Key.counters(instance.pool)
  if IS_WORKING[instance.state] and IS_WORKING[state] then
    -- Every job makes these moves, and they change no capacity.
    Totals.add(counters, instance.state, -1)
    Totals.add(counters, state, 1)
  else
    for counter, amount in pairs(Instance.counts(instance, instance.state)) do
      Totals.add(counters, counter, -amount)
    end
    for counter, amount in pairs(Instance.counts(instance, state)) do
      Totals.add(counters, counter, amount)
    end
  end
  Timeline.move('instance', instance, state, reason, message)
  Instance.set_obstacle(instance, nil)
  if not IS_WORKING[state] then Work.write('ZREM', Key.vacant(instance.pool), instance.id) end
end

---@param pool string
---@param fields table
---@param state string
---@param reason string
---@param message string
---@return StoredInstance
function Instance.create(pool, fields, state, reason, message)
  local instance, rules = fields, Pool.rules(pool)
  instance.id, instance.pool, instance.created_at = instance.id or ('in-' .. Random.hex(14)), pool, now
  instance.attempts, instance.started = {}, 0
  instance.sim, instance.agentless = rules.is_sim or nil, rules.single_use and not rules.is_sim or nil
  Work.write('SADD', Key.instances(pool), instance.id)
  Instance.move(instance, state, reason, message)
  return instance
end

-- Makes its agent sync. The flag stays until it does, so a missed message loses nothing.
---@param instance StoredInstance
---@return boolean # Whether the flag is new.
function Instance.nudge(instance)
  if instance.agentless then
    -- The pool's next observation does what an agent's sync would.
    if not Instance.is_leaving(instance) then Agenda.add('observe', instance.pool, 'pool', now) end
    return false
  elseif instance.sim then
    Agenda.add('stages', instance.pool, 'instance:' .. instance.id .. ':sim_agent', now)
  else
    Work.write('PUBLISH', Key.nudges(), instance.id)
  end
  return redis.call('SADD', Key.nudged(), instance.id) == 1
end

return Instance
