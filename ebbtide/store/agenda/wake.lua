#!lua flags=no-cluster,allow-oom
-- Sends `task` for every pool whose `turn` it is, or again for one `pool`.
local Key = require('schema.keys')
local Pool = require('pools.lib.pool')
local Wake = require('agenda.lib.wake')

-- A pool with no instance and no job has little to reconcile. So it has one turn in six, or fewer if many pools wait.
local FEWEST_TURNS, POOLS_IN_A_TURN = 6, 10

---@type { task: string, pool?: string, turn: integer }
local args = require('runtime.lib.request').args
if not args.pool then
  local pools = Pool.names()
  table.sort(pools)
  local turns = math.max(FEWEST_TURNS, math.ceil(#pools / POOLS_IN_A_TURN))
  for index, pool in ipairs(pools) do
    local has_turn = args.turn == 0 or (index - 1) % turns == args.turn % turns
    if has_turn or redis.call('EXISTS', Key.instances(pool), Key.unfinished(pool)) > 0 then
      Wake.send(args.task, pool)
    end
  end
elseif Pool.get(args.pool) then
  redis.call('HDEL', Key.wakes(), args.task .. ':' .. args.pool)
  Wake.send(args.task, args.pool)
end
