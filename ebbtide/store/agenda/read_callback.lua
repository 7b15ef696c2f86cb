#!lua flags=no-cluster,no-writes
-- The callback with this `id`, unless it tells of an end that its job did not have.
local Callbacks = require('agenda.lib.callbacks')
local Commands = require('runtime.lib.commands')
local Key = require('schema.keys')

---@type { id: string }
local args = require('runtime.lib.request').args
local callback = Commands.json_field(Key.callbacks(), args.id)
return callback and Callbacks.has_happened(callback.record) and callback or nil
