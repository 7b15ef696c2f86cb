-- readonly
return Record.load(key('launch', args.id))
