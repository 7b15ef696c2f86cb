-- uses: claims results sim_agent actions firing
fire(args.pool, args.item)
