-- refused when full
-- Queues `jobs`, all or none. Job i's spec is ARGV[2 + i]. Returns their ids; a repeat changes nothing.
local memory = redis.pcall('INFO', 'memory')
local limit = type(memory) == 'string' and tonumber(string.match(memory, '\nmaxmemory:(%d+)')) or 0
if limit > 0 then
  local policy = string.match(memory, 'maxmemory_policy:(%S+)')
  if policy ~= 'noeviction' then return { evicting = policy } end
  -- The last tenth is left for the jobs that are already in.
  if string.match(memory, 'used_memory:(%d+)') + 0 > 0.9 * limit then return { full = true } end
end

local ids = {}
for index, job in ipairs(args.jobs) do
  local pool = Pool.get(job.pool)
  if not pool or pool.removed then return { removed = job.pool } end
  local holder = job.key and call('HGET', key('keys'), job.key)
  if holder and Job.get(holder).digest ~= job.digest then return { conflict = index - 1, holder = holder } end
  ids[index] = holder or job.id
end

local arrived = {}
for index, job in ipairs(args.jobs) do
  if not Job.get(ids[index]) then
    job.seq, job.attempts, job.submitted_at = call('HINCRBY', key('meta'), 'seq', 1), 0, now
    call('SET', key('spec', job.id), ARGV[2 + index])
    call('ZADD', key('jobs'), job.seq, job.id)
    call('ZADD', key('open', job.pool), job.seq, job.id)
    if job.key then call('HSET', key('keys'), job.key, job.id) end
    transition('job', job, 'queued', 'submitted', 'The job was accepted.')
    Queue.add(job, job.seq)
    arrived[job.pool] = arrived[job.pool] or {}
    table.insert(arrived[job.pool], job)
  end
end

-- Wakes the fullest agents with room, so that a warm job need not wait for the pass, which sees to the rest.
for pool, jobs in pairs(arrived) do
  local need, left = Shape.parse(jobs[1].shape), #jobs
  local alone = call('ZCARD', key('heads', pool)) == 1 and call('ZCARD', key('queue', pool, jobs[1].shape)) == 1
  for _, id in ipairs(call('ZRANGEBYSCORE', key('vacant', pool), need.cpu, '+inf', 'LIMIT', 0, 16)) do
    if left <= 0 then break end
    local instance = Instance.get(id)
    local free = Instance.free(instance)
    local unplanned = call('HEXISTS', key('allotments', pool), id) == 0
    if unplanned and Shape.fits(need, free) and Instance.starts_left(instance) ~= 0 and nudge(id) then
      left = left - math.floor(free.cpu / need.cpu)
    end
  end
  if alone and left <= 0 then
    -- A pass would find nothing more to do.
    call('HSET', key('verdicts', pool), jobs[1].shape, cjson.encode({ covered = 1 }))
  else
    Agenda.wake('schedule', pool)
  end
end
return { ids = ids }
