-- Counts a `call` to `pool`'s provider by its `outcome`.
if Pool.get(args.pool) then Metric.add(args.pool, 'calls:' .. args.call .. ':' .. args.outcome, 1) end
