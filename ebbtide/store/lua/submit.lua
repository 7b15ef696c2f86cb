-- refused when full
-- uses: claims
-- Queues the jobs in ARGV[3], all or none. ARGV[4] has a line with each one's spec. Returns their ids; a repeat changes nothing.
local submitted, spec_of = cjson.decode(ARGV[3]), {}
local start = 1
for index = 1, #submitted do
  local stop = string.find(ARGV[4], '\n', start, true) or #ARGV[4] + 1
  spec_of[index], start = string.sub(ARGV[4], start, stop - 1), stop + 1
end

local ids, new, taken, is_repeat = {}, {}, {}, nil
for index, job in ipairs(submitted) do
  local holder = job.key and call('HGET', key('keys'), job.key)
  if holder and Job.get(holder).digest ~= job.digest then return { conflict = index - 1, holder = holder } end
  ids[index] = holder or job.id
  -- The jobs are queued together, so the first tells whether this call is a repeat.
  if is_repeat == nil and not holder then is_repeat = Job.get(job.id) ~= nil end
  if not (holder or is_repeat or taken[job.id]) then new[#new + 1], taken[job.id] = index, true end
end

-- Before any refusal, which would tell the caller of a repeat that its jobs are not in.
if #new == 0 then return { ids = ids } end

local memory = redis.pcall('INFO', 'memory')
local limit = type(memory) == 'string' and tonumber(string.match(memory, '\nmaxmemory:(%d+)')) or 0
if limit > 0 then
  local policy = string.match(memory, 'maxmemory_policy:(%S+)')
  if policy ~= 'noeviction' then return { evicting = policy } end
  -- The last tenth is left for the jobs that are already in.
  if string.match(memory, 'used_memory:(%d+)') + 0 > 0.9 * limit then return { full = true } end
end

if args.fingerprint and args.fingerprint ~= call('HGET', key('catalogue'), 'fingerprint') then return { outdated = true } end

for _, index in ipairs(new) do
  local pool = Pool.get(submitted[index].pool)
  if not pool or pool.removed then return { removed = submitted[index].pool } end
end

local seq = call('HINCRBY', key('meta'), 'seq', #new) - #new
local specs, by_age, arrived = {}, {}, {}
for _, index in ipairs(new) do
  local job = submitted[index]
  seq = seq + 1
  job.seq, job.attempts, job.state, job.submitted_at = seq, 0, 'queued', now
  Job.save(job)
  Timer.move('job', job)
  if job.key then call('HSET', key('keys'), job.key, job.id) end
  local arrival = arrived[job.pool] or { first = job, by_age = {}, by_shape = {} }
  local same_shape, score = arrival.by_shape[job.shape] or {}, whole(seq)
  arrived[job.pool], arrival.by_shape[job.shape], same_shape[#same_shape + 1] = arrival, same_shape, job
  specs[#specs + 1], specs[#specs + 2] = key('spec', job.id), spec_of[index]
  by_age[#by_age + 1], by_age[#by_age + 2] = score, job.id
  arrival.by_age[#arrival.by_age + 1], arrival.by_age[#arrival.by_age + 2] = score, job.id
end
call_in_batches(specs, 'MSET')
call_in_batches(by_age, 'ZADD', key('jobs'))
for pool, arrival in pairs(arrived) do
  call_in_batches(arrival.by_age, 'ZADD', key('open', pool))
  for _, jobs in pairs(arrival.by_shape) do Queue.add(jobs, seq) end
  Metric.add(pool, 'jobs:queued', #arrival.by_age / 2)
end

-- Wakes the fullest agents with room, so that a warm job need not wait for the pass, which sees to the rest.
for pool, arrival in pairs(arrived) do
  local shape = arrival.first.shape
  local need, left = Shape.parse(shape), #arrival.by_age / 2
  local alone = call('ZCARD', key('heads', pool)) == 1 and call('ZCARD', key('queue', pool, shape)) == 1
  for _, id in ipairs(call('ZRANGEBYSCORE', key('vacant', pool), need.cpu, '+inf', 'LIMIT', 0, 16)) do
    if left <= 0 then break end
    local instance = Instance.get(id)
    local free = Instance.free(instance)
    local unplanned = call('HEXISTS', key('allotments', pool), id) == 0
    local can_take = unplanned and Shape.fits(need, free) and Instance.starts_left(instance) ~= 0
    if can_take and alone and (instance.waits_until or 0) > now and not Pool.closed(pool) then
      Claim.hand_over(instance)
      if arrival.first.state ~= 'queued' then left = 0 end
    elseif can_take and nudge(id) then
      left = left - math.floor(free.cpu / need.cpu)
    end
  end
  if not alone or left > 0 then
    Agenda.wake('schedule', pool)
  elseif arrival.first.state == 'queued' then
    -- A pass would find nothing more to do.
    call('HSET', key('verdicts', pool), shape, cjson.encode({ covered = 1 }))
  end
end
return { ids = ids }
