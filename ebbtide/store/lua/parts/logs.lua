-- Kept output. A log is a sorted set of chunks, scored by their offset in all that the attempt wrote.
local Log = {}

-- What Redis spends on a chunk besides its bytes.
local CHUNK_OVERHEAD = 100

local function account(log, bytes)
  log.kept = log.kept + bytes
  return call('HINCRBY', key('meta'), 'log_bytes', bytes)
end

function Log.drop(job)
  for number, log in pairs(job.logs or {}) do
    call('UNLINK', key('log', job.id, number))
    if log.kept > 0 then account(log, -log.kept) end
  end
  call('ZREM', key('logged'), job.id)
  Job.save(job)
end

-- Makes room at the cost of the jobs that finished longest ago.
local function evict(limit)
  local function total() return tonumber(call('HGET', key('meta'), 'log_bytes')) end
  while total() > limit do
    local oldest = call('ZPOPMIN', key('logged'))[1]
    if not oldest then break end
    Log.drop(Job.get(oldest))
  end
  return total()
end

-- `chunk` is the stream's digit, then the bytes. A chunk that was sent before changes nothing.
function Log.append(job, offset, chunk)
  local number, limits = tostring(job.attempts), settings().logs
  job.logs = job.logs or {}
  local log = job.logs[number] or { size = 0, kept = 0 }
  job.logs[number] = log
  if offset < log.size then return end
  Job.save(job)
  log.size = offset + #chunk - 1
  local name, member = key('log', job.id, number), string.format('%012x', offset) .. chunk
  call('ZADD', name, offset, member)
  local total = account(log, #member + CHUNK_OVERHEAD)
  if total > limits.total then total = evict(limits.total) end
  if not log.head and log.kept > limits.attempt / 2 then log.head = math.max(1, offset) end
  while log.kept > limits.attempt or (total > limits.total and log.kept > 0) do
    -- The middle goes first: the oldest chunk after the head.
    local victim = call('ZRANGEBYSCORE', name, log.head or offset, '+inf', 'LIMIT', 0, 1)[1]
      or call('ZRANGE', name, -1, -1)[1]
    call('ZREM', name, victim)
    total = account(log, -(#victim + CHUNK_OVERHEAD))
  end
end
