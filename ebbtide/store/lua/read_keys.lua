-- readonly
-- The job that holds each of `keys`, if any does.
local holders = {}
for _, name in ipairs(args.keys) do
  local id = call('HGET', key('keys'), name)
  if id then holders[name] = { id = id, digest = Job.get(id).digest } end
end
return holders
