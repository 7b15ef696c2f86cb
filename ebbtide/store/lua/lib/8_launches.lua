-- How instances belong to a launch, until each has joined.
function Instance.binding(launch_id, provider_id)
  return launch_id .. '/' .. provider_id
end

-- A launch, and its token, last until each of its instances has joined or is leaving.
function Instance.leave_launch(instance)
  local launch = instance.launch and Record.load(key('launch', instance.launch))
  if not launch or not launch.awaited[instance.id] then return end
  launch.awaited[instance.id] = nil
  Record.save(key('launch', launch.id), launch)
  if next(launch.awaited) == nil then
    Record.delete(key('launch', launch.id))
    Agenda.remove('provision', launch.pool, launch.id)
  end
end

-- Ends the records of a launch that no instance is bound to.
function Instance.abandon_launch(launch, reason, message)
  for _, id in ipairs(launch.instances) do
    local instance = Instance.get(id)
    if instance and instance.state == 'requested' then Instance.gone(instance, reason, message) end
  end
  Agenda.remove('provision', launch.pool, launch.id)
end

-- Only while it is certain that nothing was launched. A changed request needs a new idempotency key.
function Instance.revise_launch(launch)
  launch.request, launch.revision = nil, launch.revision + 1
  Record.save(key('launch', launch.id), launch)
end

-- Gives a provider's instance its record: the one it already has, or the launch's first unbound one.
function Instance.bind(launch_id, provider_id)
  local binding = Instance.binding(launch_id, provider_id)
  local bound = call('HGET', key('bound'), binding)
  if bound then return Instance.get(bound) end
  local launch = Record.load(key('launch', launch_id))
  -- One that has had a record, and has ended since, must not take another's.
  if not launch or launch.seen[provider_id] then return nil end
  for _, id in ipairs(launch.instances) do
    local instance = Instance.get(id)
    if instance and instance.state == 'requested' then
      instance.provider_id, instance.place, instance.launched_at = provider_id, launch.place, now
      call('HSET', key('bound'), binding, id)
      launch.seen[provider_id] = true
      Record.save(key('launch', launch_id), launch)
      Instance.move(instance, 'booting', 'launched', 'The provider launched it as ' .. provider_id .. '.')
      if Pool.rules(instance.pool).single_use and not Queue.is_empty(instance.pool) then
        -- Jobs go on probing one at a time, or each freed place would bring a refusal for every one of them.
        Pool.end_quota_waits(instance.pool)
      else
        Pool.recover(instance.pool, instance.type, { provider_quota = true, no_capacity = true, launch_failed = true })
      end
      if instance.agentless then call('ZADD', key('agenda', 'observe', instance.pool), 'NX', now, 'pool') end
      if instance.doom then Instance.retire(instance, instance.doom.reason, instance.doom.message) end
      return instance
    end
  end
end
