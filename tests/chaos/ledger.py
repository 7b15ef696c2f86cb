"""What really exists and runs, kept apart from the store, and the provider that acts on it."""

from dataclasses import asdict, dataclass, field

from ebbtide.model.launch import Ending, Listed, Observation, Owner
from ebbtide.model.resources import Shape
from ebbtide.providers.base import BadCredentials, NoCapacity, OverQuota, SingleUseProvider, Teardown, Throttled

LAG = 20.0


@dataclass
class Run:
    """One attempt's process."""

    job: str
    attempt: str
    need: Shape
    started_at: float
    ends_at: float
    code: int
    stopped: bool = False
    #: For a Celery task or its recorder: the job whose caller it tells, unless it is stopped or crashes.
    tells_of: str | None = None
    keeps_outputs: bool = False
    #: What its result says of its outputs, once the agent is done with them.
    stored: dict | None = None

    def is_over(self, now):
        return self.ends_at <= now and (self.stored is not None or not self.keeps_outputs)


@dataclass
class Machine:
    id: str
    owner: Owner
    pool: str
    launch: str
    size: Shape
    boot: dict
    born: float
    #: By attempt. One stays here until its result is confirmed.
    runs: dict = field(default_factory=dict)
    dies_at: float = float("inf")


class Ledger:
    def __init__(self, world):
        self.world = world
        self.machines, self.dead, self.by_key = {}, {}, {}
        self.quota = None

    def add(self, owner, pool, launch, size, boot):
        id_ = f"m-{len(self.machines) + len(self.dead)}"
        self.machines[id_] = Machine(id_, owner, pool, launch, size, boot, self.world.now)
        return self.machines[id_]

    def destroy(self, machine):
        machine.dies_at = self.world.now
        self.dead[machine.id] = self.machines.pop(machine.id)

    def ours(self):
        return [each for each in self.machines.values() if each.owner == self.world.owner]

    def start(self, machine, attempt, job, need, at):
        duration, code = self.world.draw_run(job)
        self.world.checker.starting(job, machine, need)
        machine.runs[attempt] = Run(job, attempt, need, at, at + duration, code)
        self.world.checker.runs[job].append(machine.runs[attempt])
        return machine.runs[attempt]


class FlakyProvider(SingleUseProvider):
    """Any other step can run, and the worker can die, before and after each call takes effect."""

    call_timeout = 30.0
    listing_lag = LAG
    place = "the ledger"

    def __init__(self, pool, site, world):
        super().__init__(pool, site)
        self.world, self.ledger = world, world.ledger

    def _call(self, effect):
        self.world.pause()
        for name, error in {
            "throttled": Throttled,
            "credentials": BadCredentials,
            "lost request": TimeoutError,
        }.items():
            if self.world.strikes(name, 0.04):
                raise error(name)
        answer = effect()
        self.world.checker.check()
        self.world.pause()
        if self.world.strikes("lost provider reply", 0.08):
            raise TimeoutError
        return answer

    def prepare(self, launch):
        return {**asdict(launch), "type": launch.type.shape}

    def launch(self, request):
        return self._call(lambda: self.ledger.by_key.get(request["key"]) or self._create(request))

    def _create(self, request):
        world, ledger = self.world, self.ledger
        room = request["count"] if ledger.quota is None else ledger.quota - len(ledger.ours())
        if room <= 0:
            raise OverQuota("quota")
        if not self.pool.single_use and world.strikes("no capacity", 0.05):
            raise NoCapacity("no capacity")
        count = 1 if world.strikes("partial launch", 0.1) else min(room, request["count"])
        fields = Owner(**request["owner"]), request["pool"], request["id"], Shape(*request["type"]), request["boot"]
        machines = [ledger.add(*fields) for _ in range(count)]
        for machine in machines:
            world.launched(machine, request["assignment"])
        return ledger.by_key.setdefault(request["key"], [each.id for each in machines])

    def listing(self, deployment):
        def effect():
            now, machines = self.world.now, list(self.ledger.machines.values())
            if self.world.strikes("stale listing", 0.4):
                machines = [each for each in machines if now - each.born > LAG]
                machines += [each for each in self.ledger.dead.values() if now - each.dies_at < LAG]
            return [Listed(each.id, each.owner, each.pool, each.launch, now - each.born) for each in machines]

        if self.world.outage("listings"):
            raise TimeoutError
        return self._call(effect)

    def terminate(self, owners):
        def end(machine):
            machine.dies_at = min(machine.dies_at, self.world.now + self.world.rng.choice([0, 0, 3, 20]))
            if machine.dies_at > self.world.now:
                return Teardown.GOING
            self.ledger.destroy(machine)
            return Teardown.GONE

        def effect():
            found = {id_: self.ledger.machines.get(id_) for id_ in owners}
            return {
                id_: end(each) if each and each.owner == owners[id_] else Teardown.GONE for id_, each in found.items()
            }

        return self._call(effect)

    def observe(self, owner, pool):
        def seen(machine):
            [run], now = machine.runs.values(), self.world.now
            kind = "stopped" if run.stopped else "exited"
            ending = Ending(kind, "It ended.", now - run.ends_at, run.code) if run.ends_at <= now else None
            return Observation(None, now - run.started_at if run.started_at <= now else None, ending)

        return self._call(lambda: {each.id: seen(each) for each in self.ledger.ours()})

    def output(self, provider_id, cursor):
        return self._call(lambda: [] if cursor else [(b"output", "end")])
