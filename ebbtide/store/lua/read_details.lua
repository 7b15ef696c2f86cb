-- readonly
-- The timeline and timers of the `kind` with this `id`, and a job's spec.
local record = Record.load(key(args.kind, args.id))
return record and {
  timeline = call('LRANGE', key('timeline', args.id), 0, -1),
  timers = record.timers,
  spec = call('GET', key('spec', args.id)) or nil,
}
