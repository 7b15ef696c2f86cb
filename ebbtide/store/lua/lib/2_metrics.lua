-- Running totals for each pool. They are added up in the script, and written once.
local Metric = { changes = {} }

function Metric.add(pool, name, amount)
  local changes = Metric.changes[pool] or {}
  Metric.changes[pool], changes[name] = changes, (changes[name] or 0) + amount
end

-- Counts a duration in the bucket of the next power of two, in milliseconds.
function Metric.time(pool, name, millis)
  millis = math.max(0, millis)
  Metric.add(pool, name .. ':' .. select(2, math.frexp(math.max(0, millis - 1))), 1)
  Metric.add(pool, name .. ':sum', millis)
end

function Metric.flush()
  for pool, changes in pairs(Metric.changes) do
    for name, amount in pairs(changes) do
      if amount ~= 0 then call('HINCRBY', key('metrics', pool), name, amount) end
    end
  end
end
