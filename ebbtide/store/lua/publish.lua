-- uses: catalogue
-- Publishes `catalogue` if there is none or, with `replace_unused`, if no live worker has the current one.
local current = call('HGET', key('catalogue'), 'fingerprint')
if current == args.catalogue.fingerprint then return end
if not current or (args.replace_unused and not Process.any('fingerprint', current)) then publish(args.catalogue) end
