"""One walk down the line of queued jobs. Each gets capacity, a promise of it, or a reason to wait."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ebbtide.model.config.pool import InstanceType
from ebbtide.model.instances.plan import Plan, Rank, Request, Retirement, Snapshot, TriggeringJob
from ebbtide.model.instances.waiting import QueueCoverage
from ebbtide.model.resources import Shape
from ebbtide.planner.capacity import InstanceCapacity, PoolCapacity
from ebbtide.planner.packing import LOOKAHEAD, Packer, Preference
from ebbtide.planner.quota import Quota, fewest_to_free, usage

_BEFORE_EVERY_JOB = Rank(-(2**31), 0)
#: With this many shapes left waiting, the last launch has not been sized for too few jobs.
_ENOUGH_COMPANY = 16


def _cost_of_losing(instance: InstanceCapacity) -> tuple[bool, bool, bool, bool, int]:
    """Empty ones go first, then those that are leaving anyway or were chosen before, then the least used."""
    chosen_before = instance.view is not None and instance.view.was_in_the_way
    return (
        not instance.is_empty,
        bool(instance.is_empty and instance.reserved),
        instance.accepts,
        not chosen_before,
        (instance.size.cpu - instance.free.cpu),
    )


class Walk:
    def __init__(self, snapshot: Snapshot, prefer: Preference) -> None:
        queues = sorted(snapshot.queues, key=lambda queue: queue.front[0])
        self._pool = snapshot.pool
        self._prefer = prefer
        self._line = list(snapshot.line())
        self._capacity = PoolCapacity(snapshot.instances, {queue.shape: len(queue.front) for queue in queues})
        self._packer = Packer(self._pool, [queue.shape for queue in queues])
        self._quota = Quota(snapshot)
        #: Instances that will be launched once others are gone.
        self._promised: list[InstanceCapacity] = []
        self._first_promised: Rank | None = None
        self._covered = Counter[Shape]()
        self._covered_by_priority = Counter[int]()
        #: Holds until the next job is placed.
        self._by_cost_of_losing: dict[Shape | None, list[InstanceCapacity]] = {}
        self._assured: dict[Shape, int] = {}
        self._waiting: dict[Shape, tuple[str | None, str | None]] = {}
        self._release: list[str] = []
        self.launched: list[InstanceCapacity] = []

        if overrun := self._quota.overrun():
            self._make_way(fewest_to_free(overrun, self._expendable(None)), _BEFORE_EVERY_JOB, Retirement("over_cap"))
        self._reserve_existing()
        self._walk()
        self._spare = self._sizes_with_room() if snapshot.is_partial else set()
        self._keep_warm(snapshot.needs_an_instance)

    def score(self) -> tuple[object, ...]:
        """Lower is better: the most jobs covered, priority by priority, then the lowest price."""
        priorities = sorted({rank.negated_priority for rank, _, _ in self._line})
        price = round(sum(self._packer.prices[instance.type] for instance in self.launched), 6)
        return [-self._covered_by_priority[each] for each in priorities], price, len(self.launched)

    def plan(self) -> Plan:
        types = {each.name: each for each in self._pool.instance_types}
        existing = {instance.view.id: instance for instance in self._capacity.all if instance.view}
        return Plan(
            requests=[
                Request(types[instance.type], dict(instance.placed), instance.trigger, instance.in_the_way_of)
                for instance in self.launched
            ],
            retire={id_: instance.retirement for id_, instance in existing.items() if instance.retirement},
            in_the_way_of={id_: instance.in_the_way_of for id_, instance in existing.items() if instance.in_the_way_of},
            allotted={id_: dict(instance.placed) for id_, instance in existing.items() if instance.placed},
            coverage={
                shape: QueueCoverage(
                    self._covered[shape], *self._waiting.get(shape, (None, None)), self._assured.get(shape)
                )
                for shape in self._capacity.unplaced
            },
            contended=any(instance.in_the_way_of for instance in self._capacity.all)
            or len(self._waiting) > 1
            or bool(self._assured),
            release=self._release,
            spare=self._spare,
        )

    def _sizes_with_room(self) -> set[Shape]:
        sizes = {each.size for each in self._capacity.all if each.is_open and each.free.cpu > 0 and each.starts_left}
        sizes |= {each.shape for each in self._pool.launchable_types if self._quota.allows(each)}
        if self.launched and len(self._waiting) < _ENOUGH_COMPANY:
            sizes |= {each.shape for each in self._pool.launchable_types}
        return sizes

    def _reserve_existing(self) -> None:
        """Finds out first which jobs need no launch, so that launches are sized for the rest."""
        self._capacity.keep_allotments()
        for _, shape, _ in self._line:
            if self._capacity.unplaced[shape]:
                self._capacity.reserve_first_fit(shape)

    def _walk(self) -> None:
        hopeless: set[Shape] = set()
        for rank, shape, position in self._line:
            if shape in hopeless:
                continue
            trigger = TriggeringJob(shape, position)
            if shape not in self._waiting:
                if instance := self._cover(trigger):
                    if instance.view and instance.view.retrying and shape not in self._assured:
                        self._keep_room_meanwhile(rank, shape)
                    self._by_cost_of_losing.clear()
                    self._covered[shape] += 1
                    self._covered_by_priority[rank.negated_priority] += 1
                    continue
                self._waiting[shape] = self._why_waiting(rank, shape)
                for instance in self._capacity.all:
                    if shape.fits(instance.size):
                        self._capacity.keep_for(instance, rank)
            if not self._promise(rank, trigger):
                hopeless.add(shape)
                self._end_a_hold_for(shape)

    def _end_a_hold_for(self, shape: Shape) -> None:
        """No automatic hold takes the last place where a job could run. The newest one ends first."""
        instances = self._capacity.all
        if self._release or any(each.accepts and shape.fits(each.size) for each in instances):
            return
        at_a_cap = self._waiting[shape][0] in ("over_quota", "provider_quota") and self._pool.max_instances > 0
        held = [
            (shape.fits(view.size), view.auto_held_since, view.id)
            for view in (each.view for each in instances)
            if view and view.auto_held_since is not None and (at_a_cap or shape.fits(view.size))
        ]
        self._release = [max(held)[2]] if held else []

    def _keep_room_meanwhile(self, rank: Rank, shape: Shape) -> None:
        """A launch that is being retried may never come, so running instances keep what they free for the job."""
        self._assured[shape] = self._covered[shape]
        for instance in self._capacity.all:
            # One that has room for it now need not be kept, since its agent takes the first job in line anyway.
            running = instance.view and instance.view.state != "requested"
            if running and shape.fits(instance.size) and not instance.could_yield_to(shape):
                self._capacity.keep_for(instance, rank)

    def _cover(self, job: TriggeringJob) -> InstanceCapacity | None:
        capacity, shape = self._capacity, job.shape
        if instance := capacity.place(shape):
            return instance
        found = capacity.reserve_first_fit(shape) or self._launch_for(job) or capacity.reserve_from_later_jobs(shape)
        return capacity.place(shape) if found else None

    def _types_for(self, shape: Shape) -> list[InstanceType]:
        return [each for each in self._pool.launchable_types if shape.fits(each.shape)]

    def _launch_for(self, job: TriggeringJob) -> bool:
        types = list(filter(self._quota.allows, self._types_for(job.shape)))
        if not types:
            return False
        company = ((shape, n) for shape, n in self._capacity.unplaced.items() if n and shape not in self._waiting)
        unplaced = dict(islice(company, LOOKAHEAD))
        offer = min((self._packer.offer(each, job.shape, unplaced) for each in types), key=self._prefer)
        self._launch(offer.type, offer.load, job)
        return True

    def _new_instance(self, type_: InstanceType, trigger: TriggeringJob | None) -> InstanceCapacity:
        return InstanceCapacity(type_.name, type_.shape, type_.shape, self._packer.starts, trigger=trigger)

    def _launch(self, type_: InstanceType, load: dict[Shape, int], trigger: TriggeringJob | None) -> None:
        instance = self._new_instance(type_, trigger)
        self._quota.launch(type_)
        self._capacity.add(instance, load)
        self.launched.append(instance)

    def _expendable(self, shape: Shape | None) -> Iterator[InstanceCapacity]:
        """The instances that could go for the sake of a job that they will never run."""
        if shape not in self._by_cost_of_losing:
            instances = (
                instance
                for instance in self._capacity.all
                if not (instance.view and instance.view.state in ("held", "terminating"))
                and not (shape and instance.accepts and shape.fits(instance.size))
            )
            self._by_cost_of_losing[shape] = sorted(instances, key=_cost_of_losing)
        return (instance for instance in self._by_cost_of_losing[shape] if not instance.in_the_way_of)

    def _promise(self, rank: Rank, job: TriggeringJob) -> bool:
        """Clears the way for an instance that the job can use. False if nothing would help."""
        instance = next((instance for instance in self._promised if instance.capacity_for(job.shape)), None)
        if instance is None:
            options = list(self._ways_to_make_room(job.shape))
            if not options:
                return False
            type_, leaving = min(options, key=self._cost_of_making_room)
            self._make_way(leaving, rank, Retirement("in_the_way", job))
            self._quota.promise(type_)
            self._first_promised = self._first_promised or rank
            instance = self._new_instance(type_, job)
            self._promised.append(instance)
        instance.free, instance.starts_left = instance.free.minus(job.shape), instance.starts_left - 1
        return True

    def _ways_to_make_room(self, shape: Shape) -> Iterator[tuple[InstanceType, list[InstanceCapacity]]]:
        types = [each for each in self._types_for(shape) if not self._quota.is_backing_off(each)]
        for type_ in types:
            shortfall = self._quota.shortfall(type_)
            leaving = fewest_to_free(shortfall, self._expendable(shape))
            if not shortfall - sum((usage(instance.size) for instance in leaving), Counter[str]()):
                yield type_, leaving

    def _cost_of_making_room(self, option: tuple[InstanceType, list[InstanceCapacity]]) -> tuple[int, int, float]:
        type_, leaving = option
        return sum(not instance.is_empty for instance in leaving), len(leaving), self._packer.prices[type_.name]

    def _make_way(self, leaving: list[InstanceCapacity], rank: Rank, retirement: Retirement) -> None:
        self._quota.expect(leaving)
        for instance in leaving:
            self._capacity.keep_for(instance, rank)
            instance.in_the_way_of = rank
            if instance.is_empty and not (instance.view and instance.view.draining):
                instance.retirement = retirement

    def _why_waiting(self, rank: Rank, shape: Shape) -> tuple[str, str]:
        types = self._types_for(shape)
        if not types and (unsized := self._pool.unsized_types):
            names = ", ".join(each.name for each in unsized)
            return "types_unknown", f"The provider has not described {names}. If that lasts, `ebbtide status` says why."
        if not types:
            return "no_type_fits", f"No instance type fits {shape} any more. Add one, or cancel the job."
        ahead = [
            instance.kept_for for instance in self._capacity.all if instance.accepts and instance.capacity_for(shape)
        ]
        if any(other and other[0] < rank[0] for other in (*ahead, self._first_promised)):
            return "behind_higher_priority", "Capacity is being kept for a job of higher priority."
        for type_ in types:
            if not self._quota.is_backing_off(type_) and (over := self._quota.over_caps(type_)):
                return "over_quota", f"The pool is at its {' and '.join(f'max_{name}' for name in over)}."
        for backoff in filter(None, map(self._quota.backoff, types)):
            return backoff.reason, backoff.message
        return "provider_quota", "An earlier job is waiting for the provider's quota."

    def _keep_warm(self, needs_an_instance: bool) -> None:
        spare = [instance for instance in self._capacity.all if instance.is_open and instance.is_empty]
        has_one_in_use = any(each.accepts and not each.is_empty for each in self._capacity.all)
        wanted = max(self._pool.min_idle, int(needs_an_instance and not has_one_in_use))
        by_price = sorted(self._pool.launchable_types, key=lambda each: self._packer.prices[each.name])
        for _ in range(wanted - len(spare)):
            type_ = next(filter(self._quota.allows, by_price), None)
            if type_ is None:
                break
            self._launch(type_, {}, None)
        spare.sort(key=lambda instance: bool(instance.view and instance.view.withdrawable))
        for instance in spare[wanted:]:
            if instance.view and instance.view.withdrawable:
                instance.retirement = Retirement("unneeded")
