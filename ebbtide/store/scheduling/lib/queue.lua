-- One queue for each shape, and an index of their first jobs. Both sort by priority, then by age.
-- Scripts read queues back, so they are written at once, and an entry proves nothing until its job is checked.
local Commands = require('runtime.lib.commands')
local Key = require('schema.keys')

---@class Head: Rank
---@field shape string

---@class Queue
local Queue = {}

-- An entry is twelve digits of the job's `seq`, then its id. A head has the shape in place of the id.
local SEQ_DIGITS = 12
-- A script looks at only so many of a pool's first shapes, so that its cost does not grow with their number.
local FIRST_SHAPES = 32

---@param job StoredJob
function Queue.entry(job)
  return string.format('%012x', job.seq) .. job.id
end

---@param entry string
---@return number seq
---@return string id_or_shape
function Queue.split(entry)
  return tonumber(string.sub(entry, 1, SEQ_DIGITS), 16), string.sub(entry, SEQ_DIGITS + 1)
end

local function head_of(entry, shape)
  return string.sub(entry, 1, SEQ_DIGITS) .. shape
end

---@param a Rank
---@param b Rank
function Queue.before(a, b)
  if a.score ~= b.score then return a.score < b.score end
  return a.seq < b.seq
end

---@param pool string
---@param shape string
---@param position number
---@return { score: number, seq: number, head: string }?
function Queue.at(pool, shape, position)
  local entry, score = unpack(redis.call('ZRANGE', Key.queue(pool, shape), position, position, 'WITHSCORES'))
  return entry and { score = score + 0, seq = Queue.split(entry), head = head_of(entry, shape) }
end

-- The first job of each of the first queues, in the order of the line.
---@param pool string
---@param most? number
---@return Head[]
---@return Head? # That of the next queue, if there are more.
function Queue.first_heads(pool, most)
  most = most or FIRST_SHAPES
  local flat, heads = redis.call('ZRANGE', Key.heads(pool), 0, most, 'WITHSCORES'), {}
  for index = 1, #flat, 2 do
    local seq, shape = Queue.split(flat[index])
    heads[#heads + 1] = { score = flat[index + 1] + 0, seq = seq, shape = shape }
  end
  return heads, #heads > most and table.remove(heads) or nil
end

-- Whether there are more shapes in line than a script looks at.
---@param pool string
function Queue.has_many_shapes(pool)
  return redis.call('ZCARD', Key.heads(pool)) > FIRST_SHAPES
end

---@param pool string
function Queue.is_empty(pool)
  return redis.call('EXISTS', Key.heads(pool)) == 0
end

local function change(pool, shape, command, ...)
  local before = Queue.at(pool, shape, 0)
  redis.call(command, Key.queue(pool, shape), ...)
  local after = Queue.at(pool, shape, 0)
  if (before and before.head) ~= (after and after.head) then
    if before then redis.call('ZREM', Key.heads(pool), before.head) end
    if after then redis.call('ZADD', Key.heads(pool), after.score, after.head) end
  end
  if not after then redis.call('HDEL', Key.coverage(pool), shape) end
end

---@param jobs StoredJob[] Of one pool and shape.
---@param arrival number A new value of the store's `seq`, by which a plan knows whether it saw them.
function Queue.add(jobs, arrival)
  local entries, priorities, pool = {}, {}, jobs[1].pool
  for index, job in ipairs(jobs) do
    entries[2 * index - 1], entries[2 * index] = Commands.whole(0 - job.priority), Queue.entry(job)
    priorities[job.priority] = true
  end
  change(pool, jobs[1].shape, 'ZADD', unpack(entries))
  for priority in pairs(priorities) do
    redis.call('ZADD', Key.unplanned(pool), arrival, priority)
  end
end

---@param ... StoredJob Of one pool and shape.
function Queue.remove(...)
  local jobs, entries = { ... }, {}
  for index, job in ipairs(jobs) do
    entries[index] = Queue.entry(job)
  end
  change(jobs[1].pool, jobs[1].shape, 'ZREM', unpack(entries))
end

-- Takes the first entry off a queue.
---@param pool string
---@param shape string
---@return string?
function Queue.pop(pool, shape)
  local queue, heads = Key.queue(pool, shape), Key.heads(pool)
  local first, second = redis.call('ZPOPMIN', queue)[1], redis.call('ZRANGE', queue, '0', '0', 'WITHSCORES')
  if second[1] then
    redis.call('ZADD', heads, second[2], head_of(second[1], shape))
  else
    redis.call('HDEL', Key.coverage(pool), shape)
  end
  if first then redis.call('ZREM', heads, head_of(first, shape)) end
  return first
end

---@param job StoredJob
---@return number|false
function Queue.position(job)
  return redis.call('ZRANK', Key.queue(job.pool, job.shape), Queue.entry(job))
end

-- Whether a job of higher priority has arrived since the last scheduling pass.
---@param pool string
---@param score number
function Queue.has_unplanned_above(pool, score)
  for _, priority in ipairs(redis.call('ZRANGE', Key.unplanned(pool), 0, -1)) do
    if -priority < score then return true end
  end
  return false
end

return Queue
