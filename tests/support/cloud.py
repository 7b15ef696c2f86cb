"""A provider in memory that keeps its own ledger and misbehaves on request."""

from dataclasses import asdict, dataclass

from ebbtide import providers
from ebbtide.model.launch import Listed, Owner
from ebbtide.providers.base import Provider, Teardown


class Crash(BaseException):
    """The worker dies: no handler runs."""


@dataclass
class Machine:
    id: str
    owner: Owner
    pool: str
    launch: str
    type: str
    token: str
    born: float
    place: str


class Cloud:
    def __init__(self, clock):
        self.clock = clock
        self.machines = {}
        self.launched = []
        self.by_key = {}
        self.calls = []
        self.builds = 0
        self.heal()

    def heal(self):
        self.place = "region-1"
        # Each takes the call's subject, and returns an exception to raise, or None.
        self.before_launch = self.after_launch = self.before_listing = self.before_terminate = lambda _: None
        self.protected, self.hidden, self.lingering = set(), set(), set()
        self.most_at_once = None

    def times(self, call):
        return [at for name, at, _ in self.calls if name == call]

    def add(self, owner, pool="default", launch="la-unknown", type_="small", token=""):
        id_ = f"m-{len(self.launched)}"
        self.machines[id_] = Machine(id_, owner, pool, launch, type_, token, self.clock(), self.place)
        self.launched.append(self.machines[id_])
        return id_

    def provider(self, pool, site):
        self.builds += 1
        return CloudProvider(pool, site, self) if pool.provider == "cloud" else providers.build(pool, site)


def failing(error, times=10**9):
    left = iter(range(times))
    return lambda _: None if next(left, None) is None else error


class CloudProvider(Provider):
    call_timeout = 30.0
    listing_lag = 60.0

    def __init__(self, pool, site, cloud):
        super().__init__(pool, site)
        self.cloud = cloud

    @property
    def place(self):
        return self.cloud.place

    def _call(self, name, subject):
        self.cloud.calls.append((name, self.cloud.clock(), subject))
        if error := getattr(self.cloud, f"before_{name}")(subject):
            raise error

    def prepare(self, launch):
        # The time makes a request that is built anew differ from the stored one.
        return {**asdict(launch), "type": launch.type.name, "prepared_at": self.cloud.clock()}

    def launch(self, request):
        cloud = self.cloud
        self._call("launch", request)
        if request["key"] not in cloud.by_key:
            fields = (
                Owner(**request["owner"]),
                request["pool"],
                request["id"],
                request["type"],
                request["boot"]["token"],
            )
            count = min(request["count"], cloud.most_at_once or request["count"])
            cloud.by_key[request["key"]] = request, [cloud.add(*fields) for _ in range(count)]
        first, ids = cloud.by_key[request["key"]]
        if request != first:
            raise Crash("the same key came with another request")
        if error := cloud.after_launch(request):
            raise error
        return ids

    def listing(self, deployment):
        self._call("listing", deployment)
        return [
            Listed(each.id, each.owner, each.pool, each.launch, self.cloud.clock() - each.born)
            for each in self.cloud.machines.values()
            if each.owner.deployment == deployment and each.place == self.place and each.id not in self.cloud.hidden
        ]

    def terminate(self, owners):
        self._call("terminate", list(owners))
        return {id_: self._terminate(id_, owner) for id_, owner in owners.items()}

    def _terminate(self, id_, owner):
        machine = self.cloud.machines.get(id_)
        if machine and machine.owner == owner and machine.place == self.place:
            if id_ in self.cloud.protected:
                return RuntimeError("it is protected")
            if id_ in self.cloud.lingering:
                return Teardown.GOING
            del self.cloud.machines[id_]
        return Teardown.GONE
