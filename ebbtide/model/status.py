"""The state of a deployment and its pools, and what follows from it for the jobs that wait."""

from dataclasses import dataclass
from typing import Any

from ebbtide.model.cost import BudgetStatus
from ebbtide.model.instances.waiting import LaunchBackoff, QueueCoverage
from ebbtide.model.jobs.record import RECORDER_NAME
from ebbtide.model.launch import Obstacle
from ebbtide.model.queues import FAMILIES
from ebbtide.model.resources import Shape
from ebbtide.model.states import INSTANCE_STATES

#: A step is shown as stuck after this many failures in a row, and a teardown also after this many seconds.
STUCK_FAILURES = 3
STUCK_AFTER = 600

#: A pool is shown as stalled once jobs have waited for this many seconds with nothing running or on its way.
STALLED_AFTER = 30

REDIS_FULL = (
    "Redis is full, so no more jobs are accepted. Those that are in go on. Raise its maxmemory, or lower `retention` "
    "or `logs.max_total` and restart the workers."
)

ROLES = ("worker", "beat", "gateway")
_AT_QUOTA = ("over_quota", "provider_quota", "behind_higher_priority")


@dataclass(frozen=True)
class Failure:
    """A launch or teardown that is being retried."""

    id: str
    count: int
    reason: str
    message: str


@dataclass(frozen=True)
class PoolStatus:
    name: str
    queued: int
    running: int
    counters: dict[str, int]
    lengths: dict[Shape, int]
    coverage: dict[Shape, QueueCoverage]
    backoffs: dict[str, LaunchBackoff]
    launch_failures: list[Failure]
    stuck: list[Failure]
    callback_error: str | None
    #: What sweeps and stages have reported, by code.
    reports: dict[str, str]
    overrides: dict[str, float]
    paused: bool
    removed: bool
    host: str | None
    #: Why no worker can serve the pool, if none can.
    unserved: str | None
    single_use: bool
    #: Why each instance that the provider has accepted cannot start.
    obstacles: list[Obstacle]
    #: For how many seconds reconcile has found jobs in line, and nothing running or on its way.
    stalled_for: float = 0
    #: Celery tasks that ended a while ago, and whose callers have not heard.
    owed: int = 0
    #: How many queues stand too far down the line to be in `lengths`.
    unread_shapes: int = 0
    budget: BudgetStatus | None = None
    #: Since midnight in UTC. None if it has never had an instance with a price.
    cost_today: float | None = None

    @property
    def is_closed(self) -> bool:
        """It starts no job until an operator acts, or its budget starts anew."""
        return self.removed or self.paused or bool(self.budget and self.budget.is_spent)

    def why_closed(self) -> tuple[str, str] | None:
        """The reason and message if the pool starts no job at all."""
        if self.removed:
            return "pool_removed", self._removed
        if self.paused:
            return "pool_paused", f"The pool is paused. Run `ebbtide pool resume {self.name}`."
        if self.budget and self.budget.is_spent:
            return self.budget.problem(self.name)
        if self.unserved:
            return "no_worker", self.unserved
        return None

    def why_waiting(self, shape: Shape, position: int) -> tuple[str, str]:
        """The reason and message for the job at `position` in its shape's queue."""
        if closed := self.why_closed():
            return closed
        coverage = self.coverage.get(shape, QueueCoverage(0))
        if position >= coverage.covered:
            coverage = coverage if coverage.reason else self._far_down_the_line
            return coverage.reason or "scheduling", coverage.message or "Waiting for a scheduling pass."
        if self.launch_failures:
            failure = self.launch_failures[0]
            return failure.reason, f"The launch is being retried: {failure.message}"
        if not self.counters.get("pending_instances"):
            return "waiting_for_agent", "An instance has room; waiting for its agent to take the job."
        if self.obstacles:
            return self.obstacles[0].reason, self._obstructed
        last = next((f" Before it: {backoff.message}" for backoff in self.backoffs.values()), "")
        return "waiting_for_boot", "An instance is on its way." + last

    @property
    def _far_down_the_line(self) -> QueueCoverage:
        """Jobs that the last pass did not get to wait for what those ahead of them wait for."""
        waiting = (each for each in self.coverage.values() if each.reason and self.unread_shapes)
        ahead = next(waiting, None)
        return QueueCoverage(0, ahead.reason, f"Jobs ahead of it wait. {ahead.message}") if ahead else QueueCoverage(0)

    @property
    def hourly_cost(self) -> float:
        return self.counters.get("cost", 0) / 1e6

    @property
    def _obstructed(self) -> str:
        pending = self.counters.get("pending_instances", 0)
        return f"{len(self.obstacles)} of {pending} new instances cannot start yet. {self.obstacles[0].message}"

    @property
    def _removed(self) -> str:
        return (
            "The pool is no longer in the configuration. Its running jobs finish and its instances are "
            f"torn down. Put it back, or run `ebbtide cancel --pool {self.name}`."
        )

    def problems(self) -> list[dict[str, str]]:
        # A report's name can end in the application that it is about.
        found = [(name.partition(":")[0], message) for name, message in self.reports.items()]
        if self.budget and (problem := self.budget.problem(self.name)):
            found.append(problem)
        if self.owed:
            message = f"The callers of {self.owed} Celery tasks have yet to hear how they ended."
            found.append(("outcomes_owed", f"{message} See the jobs named {RECORDER_NAME} in `ebbtide ps`."))
        found += [(backoff.reason, backoff.message) for backoff in self.backoffs.values()]
        found += [(each.reason, f"A launch is being retried: {each.message}") for each in self.launch_failures[:1]]
        if self.obstacles:
            found.append((self.obstacles[0].reason, self._obstructed))
        if self.stuck:
            first = self.stuck[0]
            message = f"{len(self.stuck)} stuck in teardown and still being tried. {first.id}: {first.message}"
            found.append(("teardown_stuck", message))
        if self.callback_error:
            found.append(
                ("callbacks_failing", f"The application's tasks cannot be sent, and wait: {self.callback_error}")
            )
        if self.removed:
            found.append(("pool_removed", self._removed))
        if self.unserved:
            found.append(("no_worker", self.unserved))
        if not (self.backoffs or self.unserved or self.is_closed) and (stall := self._stall()):
            found.append(("stalled", stall))
        return _problems(found)

    def _stall(self) -> str | None:
        """Why queued jobs will not start unless somebody acts."""
        waiting = [each for shape, each in self.coverage.items() if self.lengths.get(shape, 0) > each.covered]
        for each in waiting:
            if each.reason == "no_type_fits":
                return f"Some queued jobs cannot start. {each.message}"
        count = self.counters.get
        if not self.lengths or self.running or count("pending_instances"):
            return None
        cause = next((each.message for each in waiting if each.reason == "over_quota"), None)
        if cause and count("live_instances", 0) == count("held", 0):
            fix = "End a hold with `ebbtide release ID`, or raise" if count("held") else "Raise"
            return f"No queued job can start. {cause} {fix} the limit, as with `ebbtide pool set {self.name}`."
        if self.stalled_for < STALLED_AFTER:
            return None
        cause = self.why_waiting(next(iter(self.lengths)), 0)[1]
        return f"No queued job has started for {self.stalled_for:.0f}s. {cause} See `ebbtide instances` and the logs."

    def as_json(self) -> dict[str, Any]:
        allocated, over_quota = 0, self.unread_shapes if self._far_down_the_line.reason in _AT_QUOTA else 0
        for shape, length in self.lengths.items():
            coverage = self.coverage.get(shape, QueueCoverage(0))
            covered = min(coverage.covered, length)
            allocated += covered
            over_quota += length - covered if coverage.reason in _AT_QUOTA else 0
        count = self.counters.get
        if self.single_use:
            at_quota = sum(each.reason == "provider_quota" for each in self.obstacles)
            allocated, over_quota = count("pending_instances", 0) - at_quota, over_quota + at_quota
        by_state = {state: count(state, 0) for state in INSTANCE_STATES if state != "terminated"}
        return {
            "queued": self.queued,
            "running": self.running,
            "pending": count("pending_instances", 0),
            "instances": sum(by_state.values()),
            "terminating": count("terminating", 0),
            "allocated_not_started": allocated,
            "over_quota": over_quota,
            "stuck": len(self.stuck),
            "by_state": by_state,
            "capacity": {
                group: {
                    "cpu": count(f"{group}_cpu", 0) / 1000,
                    "memory": count(f"{group}_memory", 0),
                    "gpus": count(f"{group}_gpus", 0),
                }
                for group in ("pending", "live")
            },
            "hourly_cost": self.hourly_cost,
            "cost_today": self.cost_today,
            "budget": self.budget and self.budget.as_json(),
            "paused": self.paused,
            "overrides": self.overrides,
            "problems": self.problems(),
        }


@dataclass(frozen=True)
class Process:
    id: str
    role: str
    #: For a worker: its families, its catalogue, and the host whose `local` pools it can serve.
    families: list[str] | None = None
    fingerprint: str | None = None
    host: str | None = None
    problem: str | None = None
    #: For Flower.
    url: str | None = None
    #: For a gateway: tells the storage that it uses from others.
    storage: str | None = None


@dataclass(frozen=True)
class Status:
    pools: dict[str, PoolStatus]
    processes: list[Process]
    fingerprint: str | None
    redis_is_full: bool = False
    #: Its address, while it runs.
    flower: str | None = None

    def has(self, role: str) -> bool:
        return any(process.role == role for process in self.processes)

    @property
    def ready(self) -> bool:
        return all(map(self.has, ROLES))

    @property
    def unserved_families(self) -> list[str]:
        return [family for family in FAMILIES if not any(family in (each.families or ()) for each in self.processes)]

    def problems(self) -> list[dict[str, str]]:
        found = [
            (f"no_{role}", f"No {role} is running. Run `ebbtide up`, or `ebbtide {role}`.")
            for role in ROLES
            if not self.has(role)
        ]
        if self.has("worker") and (missing := ",".join(self.unserved_families)):
            found.append(("queue_unserved", f"A queue has no worker. Run `ebbtide worker --queues {missing}`."))
        if self.redis_is_full:
            found.append(("redis_full", REDIS_FULL))
        for process in self.processes:
            if process.fingerprint not in (None, self.fingerprint):
                message = f"Worker {process.id} has another configuration than the one in force. Restart it."
                found.append(("config_mismatch", message))
            if process.problem:
                found.append(("gateway_unreachable" if process.role == "gateway" else "disk_full", process.problem))
        return _problems(found)

    def as_json(self) -> dict[str, Any]:
        return {
            "ready": self.ready,
            "pools": {name: pool.as_json() for name, pool in self.pools.items()},
            "processes": [{"id": each.id, "role": each.role, "queues": each.families} for each in self.processes],
            "problems": self.problems(),
            "flower": self.flower,
        }


def _problems(found: list[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"reason": reason, "message": message} for reason, message in found]
