#!lua flags=no-cluster,allow-oom
-- Takes a call of `webhook` that is due. Unless it is settled within `lease`, it falls due again.
local Callbacks = require('agenda.lib.callbacks')
local Commands = require('runtime.lib.commands')
local Key = require('schema.keys')
local Request = require('runtime.lib.request')
local Webhooks = require('webhooks.lib.webhooks')

---@type { webhook: string, lease: number }
local args, now = Request.args, Request.now
local due = Key.due_calls(args.webhook)
for _, id in ipairs(redis.call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, 20)) do
  ---@type WebhookCall?
  local call = Commands.json_field(Key.webhook_calls(), id)
  if call and Callbacks.has_happened(call.record) then
    redis.call('ZADD', due, now + args.lease, id)
    return call
  end
  Webhooks.remove(args.webhook, id)
end
