"""The misbehaving provider of `tests/steps`, for a single-use pool. The test says what becomes of each attempt."""

from ebbtide.control.runtime import Runtime
from ebbtide.model.launch import Ending, Observation, Obstacle
from ebbtide.providers.base import SingleUseProvider
from tests.support.cloud import CloudProvider


class _Provider(CloudProvider, SingleUseProvider):
    listing_lag = 0.0

    def __init__(self, pool, site, attempts):
        super().__init__(pool, site, attempts.rig.cloud)
        self.attempts = attempts

    def observe(self, owner, pool):
        return {
            each.provider_id: self.attempts.observation(each.provider_id) for each in self.listing(owner.deployment)
        }

    def output(self, provider_id, cursor):
        written = self.attempts.written.get(provider_id, []) if provider_id in self.cloud.machines else []
        for index in range(int(cursor or 0), len(written)):
            if error := self.attempts.before_output(index):
                raise error
            yield written[index], str(index + 1)


class Attempts:
    def __init__(self, rig):
        self.rig = rig
        self.obstacles, self.started, self.ended, self.written = {}, {}, {}, {}
        #: Takes the number of the piece, and returns an exception to raise, or None.
        self.before_output = lambda _: None
        rig.runtime = Runtime(rig.store, "host", build=lambda pool, site: _Provider(pool, site, self))
        self.configure()

    def configure(self, **pool):
        self.rig.configure({"provider": "kubernetes", "instance_types": None, "kubernetes": {"image": "any"}, **pool})

    def launched(self):
        """The job of each launch, in order."""
        self.rig.settle()
        return [request["assignment"]["job"] for request, _ in self.rig.cloud.by_key.values()]

    def machine(self, job):
        """The provider's id for the job's last attempt."""
        self.rig.settle()
        return [ids[0] for request, ids in self.rig.cloud.by_key.values() if request["assignment"]["job"] == job][-1]

    def obstruct(self, job, reason):
        self.obstacles[self.machine(job)] = reason and Obstacle(reason, f"It has met {reason}.")

    def start(self, job, skew=0):
        self.started[self.machine(job)] = self.rig.now + skew

    def write(self, job, *pieces):
        self.written.setdefault(self.machine(job), []).extend(pieces)

    def end(self, job, code=0, kind="exited"):
        self.started.setdefault(self.machine(job), self.rig.now)
        self.ended[self.machine(job)] = self.rig.now, kind, code

    def observation(self, id_):
        if id_ not in self.started:
            return Observation(self.obstacles.get(id_))
        at, kind, code = self.ended.get(id_, (0, None, None))
        ending = kind and Ending(kind, "It ended.", self.rig.now - at, code)
        return Observation(None, self.rig.now - self.started[id_], ending)
