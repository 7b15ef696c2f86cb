-- uses: catalogue
-- Marks a process as alive. A worker also offers its catalogue, and its host for `local` pools.
-- Returns true, having changed nothing, if it needs the whole `catalogue` and has only the `offered` fingerprint.
local process = args.process
process.seen_at = now

if args.offered then
  local current, previous = unpack(call('HMGET', key('catalogue'), 'fingerprint', 'previous'))
  local mine = args.offered
  -- A starting worker brings the newest file, unless that is the very one that was just replaced.
  if mine ~= current and (not current or (args.starting and mine ~= previous) or not Process.any('fingerprint', current)) then
    if not args.catalogue then return true end
    publish(args.catalogue)
  end
end

call('HSET', key('processes'), process.id, cjson.encode(process))
for id, text in pairs(hash(key('processes'))) do
  if now - cjson.decode(text).seen_at > 6 * Process.ALIVE_FOR then call('HDEL', key('processes'), id) end
end

if process.host then
  for _, name in ipairs(call('SMEMBERS', key('pools'))) do
    local host = Pool.get(name).host
    if Pool.rules(name).is_local and host ~= process.host then
      -- A pool moves only when it has nothing on its old host.
      if not host or (Pool.counter(name, 'live_instances') == 0 and not Process.any('host', host)) then
        Pool.change(name).host = process.host
        for task in pairs(TASKS) do call('HDEL', key('wakes'), task .. ':' .. name) end
      end
    end
  end
end
if args.starting then
  for _, name in ipairs(call('SMEMBERS', key('pools'))) do
    Agenda.wake('schedule', name)
    Agenda.wake('reconcile', name)
  end
end
