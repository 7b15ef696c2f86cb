-- readonly
-- The timeline and timers of the `kind` with this `id`, and a job's spec.
local record = Record.load(key(args.kind, args.id))
if not record then return nil end
local timeline = call('LRANGE', key('timeline', args.id), 0, -1)
if record.submitted_at then
  table.insert(timeline, 1, cjson.encode({ record.submitted_at, 'queued', 'submitted', 'The job was accepted.' }))
end
return {
  timeline = timeline,
  timers = record.timers,
  spec = call('GET', key('spec', args.id)) or nil,
}
