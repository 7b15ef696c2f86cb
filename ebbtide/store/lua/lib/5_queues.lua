-- One queue for each shape, and an index of their first jobs. Both sort by priority, then by age.
local Queue = {}

local function entry_of(job)
  return string.format('%012x', job.seq) .. job.id
end

function Queue.before(a, b)
  if a.score ~= b.score then return a.score < b.score end
  return a.seq < b.seq
end

function Queue.at(pool, shape, position)
  local found = call('ZRANGE', key('queue', pool, shape), position, position, 'WITHSCORES')
  if #found == 0 then return nil end
  local seq, id = string.sub(found[1], 1, 12), string.sub(found[1], 13)
  return { score = tonumber(found[2]), seq = tonumber(seq, 16), id = id, head = seq .. shape }
end

-- Yields each queue's first job, with its shape, in the order of the line.
function Queue.heads(pool)
  local offset, page, index = 0, {}, 1
  return function()
    if index > #page then
      if offset > 0 and #page < 64 then return nil end
      page, index = call('ZRANGE', key('heads', pool), offset, offset + 31, 'WITHSCORES'), 1
      offset = offset + 32
      if #page == 0 then return nil end
    end
    local head, score = page[index], page[index + 1]
    index = index + 2
    return { score = tonumber(score), seq = tonumber(string.sub(head, 1, 12), 16), shape = string.sub(head, 13) }
  end
end

function Queue.is_empty(pool)
  return call('EXISTS', key('heads', pool)) == 0
end

local function change_queue(job, command, ...)
  local before = Queue.at(job.pool, job.shape, 0)
  call(command, key('queue', job.pool, job.shape), ...)
  local after = Queue.at(job.pool, job.shape, 0)
  if (before and before.head) ~= (after and after.head) then
    if before then call('ZREM', key('heads', job.pool), before.head) end
    if after then call('ZADD', key('heads', job.pool), after.score, after.head) end
  end
  if not after then call('HDEL', key('verdicts', job.pool), job.shape) end
end

-- Takes jobs of one pool and shape.
function Queue.add(jobs, arrival)
  local entries, priorities = {}, {}
  for index, job in ipairs(jobs) do
    entries[2 * index - 1], entries[2 * index], priorities[job.priority] = whole(0 - job.priority), entry_of(job), true
  end
  change_queue(jobs[1], 'ZADD', unpack(entries))
  for priority in pairs(priorities) do call('ZADD', key('unplanned', jobs[1].pool), arrival, priority) end
end

function Queue.remove(job)
  change_queue(job, 'ZREM', entry_of(job))
end

-- Takes the first job off a queue, and returns its id.
function Queue.pop(pool, shape)
  local queue, heads = key('queue', pool, shape), key('heads', pool)
  local first, second = call('ZPOPMIN', queue)[1], call('ZRANGE', queue, '0', '0', 'WITHSCORES')
  if second[1] then
    call('ZADD', heads, second[2], string.sub(second[1], 1, 12) .. shape)
  else
    call('HDEL', key('verdicts', pool), shape)
  end
  call('ZREM', heads, string.sub(first, 1, 12) .. shape)
  return string.sub(first, 13)
end

function Queue.position(job)
  return call('ZRANK', key('queue', job.pool, job.shape), entry_of(job))
end

function Queue.verdict(pool, shape)
  local text = call('HGET', key('verdicts', pool), shape)
  return text and cjson.decode(text)
end

function Queue.uncover(pool, shape, count)
  local verdict = Queue.verdict(pool, shape)
  if verdict then
    verdict.covered = math.max(0, verdict.covered - count)
    verdict.assured = verdict.assured and math.max(0, verdict.assured - count)
    call('HSET', key('verdicts', pool), shape, cjson.encode(verdict))
  end
  return verdict
end

-- Whether a job of higher priority has arrived since the last scheduling pass.
function Queue.unplanned_above(pool, score)
  for _, priority in ipairs(call('ZRANGE', key('unplanned', pool), 0, -1)) do
    if -tonumber(priority) < score then return true end
  end
  return false
end
