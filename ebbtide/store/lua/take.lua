-- Takes up to `limit` items that are due for a `step`. If they are not settled within `lease`, they fall due again.
local items = Agenda.due(args.step, args.pool, args.limit)
for _, item in ipairs(items) do Agenda.add(args.step, args.pool, item, now + args.lease) end
if #Agenda.due(args.step, args.pool, 1) > 0 then Agenda.wake(args.step, args.pool) end
return items
