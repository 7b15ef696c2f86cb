-- uses: claims logs results
-- An agent's heartbeat, reports and claim. It lists every attempt that it holds, so a lost reply is harmless.
-- Chunks of output are ARGV[3] onwards.
local instance = Instance.get(args.instance)
if not instance or instance.secret ~= args.secret then return nil end
if Instance.is_leaving(instance) or instance.run ~= args.run then return { leave = true } end
-- A request that timed out can arrive after its successor, and would seem to lack the newer attempts.
-- Only the gateway repeats one `again`, after a wait, and it has passed on no reply to it.
if args.seq < instance.seq + (args.again and 0 or 1) then return { start = {}, stop = {}, late = true } end
instance.seq = args.seq
if next(instance.attempts) then Instance.save(instance) end

if math.abs(now - (instance.heard_at or 0)) >= 100 then
  instance.heard_at = now
  call('ZADD', key('heard', instance.pool), Process.hearing(), instance.id)
  call('HSET', key('hearing'), 'heard_at', now)
end
call('SREM', key('nudged'), instance.id)

if not instance.ready then
  instance.setup_output = args.setup_output
  Instance.save(instance)
  if args.setup_error and instance.state == 'booting' then
    Instance.fail(instance, 'setup_failed', args.setup_error)
    return { leave = true }
  elseif args.ready then
    Instance.get_ready(instance)
  end
end

local stop, has_unknown = {}, false
for attempt_id, report in pairs(args.attempts) do
  local attempt = instance.attempts[attempt_id]
  local job = attempt and Job.get(attempt.job)
  if job then
    if report.started_ago and job.state == 'starting' then Result.started(instance, job, report.started_ago) end
    for _, chunk in ipairs(report.chunks) do Log.append(job, chunk.offset, ARGV[chunk.index]) end
    if report.result then
      Result.record(instance, attempt_id, report.result)
    elseif job.stop and not report.stopping then
      table.insert(stop, attempt_id)
    end
  elseif not report.result then
    -- Redis has lost the claim. Nothing else starts here until the attempt is gone.
    has_unknown = true
    if not report.stopping then table.insert(stop, attempt_id) end
  end
end

for attempt_id, attempt in pairs(instance.attempts) do
  local job = Job.get(attempt.job)
  if not args.attempts[attempt_id] and (job.state == 'running' or job.stop) then
    Instance.release(instance, attempt_id)
    Job.interrupt(job, 'The agent no longer has the attempt, and its result is unknown.')
  elseif not args.attempts[attempt_id] and args.leaving then
    Instance.release(instance, attempt_id)
    Job.requeue(job, 'instance_fault', 'The instance was shut down before the attempt began.')
  end
end

if args.reclaim_notice then Instance.drain(instance, 'reclaimed', 'The provider is about to take it back.') end
if args.leaving then Instance.fail(instance, 'shut_down', args.leaving) end
if Instance.is_leaving(instance) then return { leave = true } end
if instance.ready and instance.state ~= 'held' then
  if not has_unknown then Claim.fill(instance) end
  Instance.settle(instance)
end

local start = Claim.orders(instance, args.attempts)
local waits = args.wait > 0 and not has_unknown and #start + #stop == 0
if waits or instance.waits_until then Instance.save(instance) end
instance.waits_until = waits and now + args.wait * 1000 or nil
return { start = start, stop = stop, held = instance.state == 'held' }
