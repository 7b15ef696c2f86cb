-- Ends the instances that are confirmed `gone`, and looks again after `wait` at those that are `going`.
for _, id in ipairs(args.gone) do
  local instance = Instance.get(id)
  if instance then Instance.gone(instance) end
end
for _, id in ipairs(args.going) do
  local instance = Instance.get(id)
  if instance and instance.state == 'terminating' then
    local failure = {
      count = 0, reason = 'not_yet_gone', since = instance.since,
      message = 'The provider accepted the teardown but still has the instance.',
    }
    call('HSET', key('failures', 'teardown', instance.pool), id, cjson.encode(failure))
    Agenda.add('teardown', instance.pool, id, now + args.wait)
  end
end
