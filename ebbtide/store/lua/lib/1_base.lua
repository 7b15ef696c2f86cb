-- Arguments, the clock, and JSON records that are written back once, when the script has succeeded.
local PREFIX = 'ebbtide:' .. ARGV[1] .. ':'
local args = cjson.decode(ARGV[2])
local call = redis.call
local NEVER, NONE = -1, {}
-- Transitions for the caller's log.
local told = {}

local now = args.now
if not now then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

local function key(first, second, third)
  if third then return PREFIX .. first .. ':' .. second .. ':' .. third end
  return second and PREFIX .. first .. ':' .. second or PREFIX .. first
end

-- Lua can pass only so many arguments at once. `pairs_` is flat, and its length is even.
local function call_in_batches(pairs_, command, name)
  for first = 1, #pairs_, 1000 do
    local last = math.min(first + 999, #pairs_)
    if name then call(command, name, unpack(pairs_, first, last)) else call(command, unpack(pairs_, first, last)) end
  end
end

-- Redis would format the number as a float, which takes several times as long.
local function whole(number)
  return string.format('%d', number)
end

local function hash(name)
  local flat, fields = call('HGETALL', name), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function size_of(map)
  local count = 0
  for _ in pairs(map) do count = count + 1 end
  return count
end

-- Redis seeds Lua's own generator the same way everywhere, so the caller brings the randomness.
local draws = 0
local function random_hex(length)
  draws = draws + 1
  return string.sub(redis.sha1hex(args.seed .. draws), 1, length)
end

local function random_uuid()
  return (string.gsub(random_hex(32), '(........)(....)(....)(....)(.*)', '%1-%2-%3-%4-%5'))
end

local function random_share()
  return tonumber(random_hex(8), 16) / 0xffffffff
end

-- The same rule as Backoff.wait in the model, for waits that start inside a transition.
local function backoff(policy, failures)
  local step = math.min(policy.first * 2 ^ math.min(failures - 1, 60), policy.max)
  return math.floor(step * (1 + random_share()) / 2)
end

-- Declared together, since jobs and instances act on each other.
local Job, Instance = {}, {}

local Record = { loaded = {}, changed = {}, finished = {} }

function Record.load(name)
  if Record.loaded[name] == nil then
    local text = call('GET', name)
    Record.loaded[name] = text and cjson.decode(text)
  end
  return Record.loaded[name] or nil
end

function Record.save(name, record)
  Record.loaded[name], Record.changed[name] = record, true
end

function Record.delete(name)
  Record.save(name, false)
end

function Record.flush()
  local writes, texts = {}, {}
  for name in pairs(Record.changed) do
    local record = Record.loaded[name]
    texts[name] = record and cjson.encode(record)
    if record then writes[#writes + 1], writes[#writes + 2] = name, texts[name] else call('DEL', name) end
  end
  call_in_batches(writes, 'MSET')
  -- One numbered entry for all the jobs that have finished, so that a waiting client can tell if it missed any.
  if #Record.finished > 0 then
    local entry = '0-' .. whole(call('HINCRBY', key('meta'), 'finished', #Record.finished))
    -- A lone job brings its record, which saves its client a request.
    local record = #Record.finished == 1 and texts[key('job', Record.finished[1])] or ''
    record = #record < 1000 and record or ''
    call('XADD', key('results'), 'MAXLEN', '~', '5000', entry, 'ids', table.concat(Record.finished, ' '), 'record', record)
  end
end

local function settings()
  return Record.load(key('settings'))
end

local Shape = {}

function Shape.parse(text)
  local cpu, memory, gpus = string.match(text, '(%d+):(%d+):(%d+)')
  return { cpu = tonumber(cpu), memory = tonumber(memory), gpus = tonumber(gpus) }
end

function Shape.fits(need, room)
  return need.cpu <= room.cpu and need.memory <= room.memory and need.gpus <= room.gpus
end

function Shape.minus(room, need)
  return { cpu = room.cpu - need.cpu, memory = room.memory - need.memory, gpus = room.gpus - need.gpus }
end
