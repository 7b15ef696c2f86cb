-- Shows `message` under `code` in `pool`'s status.
if Pool.get(args.pool) then Pool.report(args.pool, args.code, args.message) end
