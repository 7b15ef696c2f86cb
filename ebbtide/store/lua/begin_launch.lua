-- Stores the provider's `request` before its first use, and returns the launch with the stored one.
-- From here until the provider refuses it, the launch may have happened. `unsure` is the time of the last such call.
local launch = Record.load(key('launch', args.id))
if not launch then return nil end
if launch.revision ~= args.revision then return Agenda.add('provision', launch.pool, launch.id, now) end
local was_unsure = launch.unsure
if not launch.request then launch.request, launch.place = args.request, args.place end
launch.unsure, launch.calls = now, (launch.calls or 0) + 1
Record.save(key('launch', launch.id), launch)
return { request = launch.request, place = launch.place, was_unsure = was_unsure, now = now, call = launch.calls }
