#!lua flags=no-cluster,allow-oom
-- An agent's heartbeat, reports and claim. It lists every attempt that it holds, so a lost reply is harmless.
-- ARGV[3] is the sync, and its attempts' chunks of output follow.
local Attempts = require('jobs.lib.attempts')
local Claims = require('scheduling.lib.claims')
local Instance = require('instances.lib.instance')
local Job = require('jobs.lib.job')
local Key = require('schema.keys')
local LaunchBackoff = require('launches.lib.backoff')
local Log = require('jobs.lib.log')
local Processes = require('pools.lib.processes')
local Reports = require('jobs.lib.reports')
local Request = require('runtime.lib.request')
local Reruns = require('jobs.lib.reruns')
local Teardown = require('instances.lib.teardown')
local Work = require('runtime.lib.work')
local Working = require('instances.lib.working')

---@class Report
---@field started_ago? number
---@field pinned_image? string
---@field chunks { offset: number }[]
---@field result? AttemptEnd
---@field stopping? boolean

---@class Sync As in `model/protocol.py`.
---@field instance string
---@field run string
---@field seq number
---@field again? boolean
---@field ready boolean
---@field attempts table<string, Report>
---@field setup_output? string
---@field setup_error? string
---@field leaving? string
---@field unfit? string
---@field reclaim_notice? boolean
---@field wait number
---@field early? number
local args = cjson.decode(ARGV[3])
local now, instance = Request.now, Instance.get(args.instance)

local function note_heartbeat()
  if math.abs(now - (instance.heard_at or 0)) < 100 then return end
  instance.heard_at = now
  Work.write('ZADD', Key.heartbeats(instance.pool), Processes.gateway_uptime(), instance.id)
  Work.write('HSET', Key.gateway_uptime(), 'heard_at', now)
end

local function note_setup()
  instance.setup_output = args.setup_output
  Instance.save(instance)
  if args.setup_error and instance.state == 'booting' then
    Teardown.fail(instance, 'setup_failed', args.setup_error)
  elseif args.ready then
    Working.get_ready(instance)
  end
end

-- Before any end, so that the meter shares the time since the last sync among all that ran in it.
local function note_starts()
  for id, report in pairs(args.attempts) do
    local attempt = report.started_ago and instance.attempts[id]
    local job = attempt and Job.get(attempt.job)
    if job and job.state == 'starting' then
      attempt.slots = nil
      Reports.started(instance, job, report.started_ago, report.pinned_image)
    end
  end
end

---@return string[] # The attempts that the agent must stop.
---@return boolean # Whether it runs one that Redis has lost. Nothing else starts there until that is gone.
local function apply_reports()
  local stop, has_unknown = {}, false
  for id, report in pairs(args.attempts) do
    local attempt = instance.attempts[id]
    local job = attempt and Job.get(attempt.job)
    if job then
      for index, chunk in ipairs(report.chunks) do
        Log.append(job, chunk.offset, ARGV[3 + Request.args.chunks_before[id] + index])
      end
      if report.result then Reports.ended(instance, id, report.result) end
    end
    if not report.result then
      has_unknown = has_unknown or not job
      if (not job or job.stop) and not report.stopping then table.insert(stop, id) end
    end
  end
  return stop, has_unknown
end

local function release_what_it_lacks()
  for id, attempt in pairs(instance.attempts) do
    local job = not args.attempts[id] and Job.get(attempt.job)
    if job and (job.state == 'running' or job.stop) then
      Attempts.release(instance, id)
      Reruns.interrupt(job, 'The agent no longer has the attempt, and its result is unknown.')
    elseif job and args.leaving then
      Attempts.release(instance, id)
      Reruns.after_backoff(job, 'instance_fault', 'The instance was shut down before the attempt began.')
    end
  end
end

local function heed_warnings()
  if args.reclaim_notice then Working.drain(instance, 'reclaimed', 'The provider is about to take it back.') end
  if args.unfit and not instance.drain then
    LaunchBackoff.blame_if_wasted(
      instance,
      'An instance of type ' .. instance.type .. ' cannot run jobs. ' .. args.unfit
    )
    Working.drain(instance, 'unfit', args.unfit)
  end
  if args.leaving then Teardown.fail(instance, 'shut_down', args.leaving) end
end

local function orders()
  local start = {}
  for id in pairs(instance.attempts) do
    if not args.attempts[id] then table.insert(start, Attempts.order(instance, id)) end
  end
  table.sort(start, function(a, b)
    return a.seq < b.seq
  end)
  return start
end

if not instance or instance.secret ~= Request.args.secret then return nil end
if Instance.is_leaving(instance) or instance.run ~= args.run then return { leave = true } end
-- A request that timed out can arrive after its successor, and would seem to lack the newer attempts.
-- Only the gateway repeats one `again`, after a wait, and it has passed on no reply to it.
if args.seq < instance.seq + (args.again and 0 or 1) then return { start = {}, stop = {}, late = true } end
instance.seq = args.seq
if next(instance.attempts) then Instance.save(instance) end
note_heartbeat()
redis.call('SREM', Key.nudged(), instance.id)
if not instance.ready then note_setup() end

note_starts()
local stop, has_unknown = apply_reports()
release_what_it_lacks()
heed_warnings()
if instance.ready and instance.state ~= 'held' and not Instance.is_leaving(instance) then
  if has_unknown then
    Working.settle(instance)
  else
    Claims.fill(instance, args.early)
  end
end
if Instance.is_leaving(instance) then return { leave = true } end

local start = orders()
local waits = args.wait > 0 and not has_unknown and #start + #stop == 0
if waits or instance.waits_until then Instance.save(instance) end
instance.waits_until = waits and now + args.wait * 1000 or nil
return { start = start, stop = stop, held = instance.state == 'held' }
