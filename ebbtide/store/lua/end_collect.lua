-- uses: results single_use
-- An instance's output has been read: `whole` if its attempt had ended before. A `remark` says what was not.
local instance = Instance.get(args.id)
Agenda.remove('collect', args.pool, args.id)
if not instance or not instance.ending or Instance.is_leaving(instance) then return end
if not args.whole then return Agenda.add('collect', args.pool, args.id, now) end
instance.ending.message = instance.ending.message .. (args.remark or '')
SingleUse.conclude(instance)
