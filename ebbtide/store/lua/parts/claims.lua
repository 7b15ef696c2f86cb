-- How an agent fills its free room with no scheduling pass, and without overtaking a job that waits.
local Claim = {}

-- Whether `head` may go ahead of the jobs before it in line. `ahead` has the first job of each such shape.
local function may_pass(instance, plan, head, ahead)
  if plan.aside and not Queue.before(head, plan.aside) then return false end
  for _, other in ipairs(ahead) do
    local verdict = Queue.verdict(instance.pool, other.shape)
    if not verdict then return false end
    local could_run_here = Shape.fits(Shape.parse(other.shape), instance.size)
    local waiting = Queue.at(instance.pool, other.shape, could_run_here and verdict.assured or verdict.covered)
    -- If it could not run here, only a pass can say whether this instance is in its way.
    if waiting and Queue.before(waiting, head) and (could_run_here or Queue.unplanned_above(instance.pool, head.score)) then
      return false
    end
  end
  return true
end

-- The shape to take next: the first that fits or, at the same priority, one that the plan packed here.
local function next_shape(instance, plan, free)
  local ahead, first, first_may = {}, nil, false
  for head in Queue.heads(instance.pool) do
    if first and (head.score > first.score or next(plan.allotted) == nil) then break end
    if Shape.fits(Shape.parse(head.shape), free) then
      if not first then first, first_may = head, may_pass(instance, plan, head, ahead) end
      if plan.allotted[head.shape] and may_pass(instance, plan, head, ahead) then return head.shape end
    end
    table.insert(ahead, head)
  end
  if first and not first_may then
    call('HSET', key('counters', instance.pool), 'contended', 1)
    if Queue.unplanned_above(instance.pool, first.score) then Agenda.wake('schedule', instance.pool) end
  end
  return first_may and first.shape
end

local function free_devices(instance, count)
  local taken, devices = {}, {}
  for _, attempt in pairs(instance.attempts) do
    for _, device in ipairs(attempt.devices or {}) do taken[device] = true end
  end
  for _, device in ipairs(instance.devices) do
    if #devices < count and not taken[device] then table.insert(devices, device) end
  end
  return devices
end

function Claim.start(instance, shape)
  local job = Job.get(Queue.pop(instance.pool, shape))
  local attempt_id = random_hex(16)
  job.attempts, job.attempt, job.instance, job.started_at = job.attempts + 1, attempt_id, instance.id, nil
  transition('job', job, 'starting', 'claimed', 'Attempt ' .. job.attempts .. ' is on ' .. instance.id .. '.')
  call('SADD', key('active', job.pool), job.id)
  local devices = instance.devices and free_devices(instance, Shape.parse(shape).gpus)
  instance.attempts[attempt_id] = { job = job.id, shape = shape, devices = devices }
  instance.started = instance.started + 1
  Instance.save(instance)
end

function Claim.fill(instance)
  local pool = instance.pool
  if instance.drain or Pool.closed(pool) then return end
  local stored = call('HGET', key('allotments', pool), instance.id)
  local plan = stored and cjson.decode(stored) or { allotted = {} }
  local free, took = Instance.free(instance), false
  while free.cpu > 0 and Instance.starts_left(instance) ~= 0 do
    local shape = next_shape(instance, plan, free)
    if not shape then break end
    Claim.start(instance, shape)
    free, took = Shape.minus(free, Shape.parse(shape)), true
    if plan.allotted[shape] then
      plan.allotted[shape] = plan.allotted[shape] > 1 and plan.allotted[shape] - 1 or nil
      Queue.uncover(pool, shape, 1)
    end
  end
  -- Jobs that the plan put here and that were not taken need a new plan. So does a line that has moved.
  local replan = took and Pool.counter(pool, 'contended') > 0
  for shape, count in pairs(plan.allotted) do
    if Queue.uncover(pool, shape, count) then replan = true end
  end
  if plan.aside then
    call('HSET', key('allotments', pool), instance.id, cjson.encode({ allotted = {}, aside = plan.aside }))
  elseif stored then
    call('HDEL', key('allotments', pool), instance.id)
  end
  if replan then Agenda.wake('schedule', pool) end
end

-- What an agent needs to start the instance's attempts, but for those that it `holds`.
function Claim.orders(instance, holds)
  local orders = {}
  for attempt_id, attempt in pairs(instance.attempts) do
    if not holds[attempt_id] then
      local job = Job.get(attempt.job)
      table.insert(orders, {
        id = attempt_id, job = job.id, pool = job.pool, number = job.attempts, seq = job.seq, devices = attempt.devices,
        spec = call('GET', key('spec', job.id)),
      })
    end
  end
  table.sort(orders, function(a, b) return a.seq < b.seq end)
  return orders
end

-- Claims for an agent whose sync is waiting at a gateway, which saves that a call. If the message is lost, the
-- agent's next sync gets the same orders.
function Claim.hand_over(instance)
  local holds = {}
  for attempt_id in pairs(instance.attempts) do holds[attempt_id] = true end
  instance.waits_until = nil
  Instance.save(instance)
  Claim.fill(instance)
  Instance.settle(instance)
  local news = { seq = instance.seq, start = Claim.orders(instance, holds) }
  call('PUBLISH', key('nudges'), instance.id .. ' ' .. cjson.encode(news))
end
