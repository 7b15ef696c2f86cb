"""What a run came to."""

import math
from collections import Counter
from itertools import pairwise
from typing import Any

from ebbtide.model.jobs.record import JobRecord
from ebbtide.model.states import JOB_STATES
from ebbtide.simulator.world import EPOCH, Sample, World

_LAUNCHED = ("booting", "idle", "busy", "held", "terminating")


def _wait(world: World, job: JobRecord) -> float:
    """Until its first start. One that never started counts with its wait so far, or until it was ended."""
    if job.attempts == 0:
        return (job.finished_at.timestamp() if job.finished_at else EPOCH + world.now) - job.submitted_at.timestamp()
    started = job.started_at
    if job.attempts > 1 or started is None:
        started = next(event.at for event in world.store.jobs.details(job.id).timeline if event.state == "starting")
    return (started - job.submitted_at).total_seconds()


def _percentiles(values: list[float]) -> dict[str, float | None]:
    ordered = sorted(values)
    ranks = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1}
    return {
        name: round(ordered[math.ceil(share * len(ordered)) - 1], 3) if ordered else None
        for name, share in ranks.items()
    }


def _cost(world: World) -> tuple[int, float | None]:
    """Launches, and what they cost from launch to teardown. None if one has no price."""
    launched = [each for each in world.store.instances.find(terminated_too=True) if each.launched_at]
    costs = [each.cost for each in launched if each.cost is not None]
    return len(launched), round(math.fsum(costs), 4) if len(costs) == len(launched) else None


def report(world: World) -> dict[str, Any]:
    jobs = list(world.store.jobs.find(finished_too=True))
    states = Counter(job.state for job in jobs)
    seconds = dict.fromkeys((*_LAUNCHED, "held_empty"), 0.0)
    for sample, following in pairwise([*world.samples, Sample(world.now, {})]):
        for state in seconds:
            seconds[state] += sample.gauges[state] * (following.at - sample.at)
    idle, total = seconds["idle"] + seconds.pop("held_empty"), sum(seconds.values())
    launches, cost = _cost(world)
    return {
        "simulated_seconds": world.now,
        "reached_horizon": world.reached_horizon,
        "jobs": {state: states[state] for state in JOB_STATES} | {"not_arrived": world.not_arrived},
        "reruns": sum(max(0, job.attempts - 1) for job in jobs),
        "wait_seconds": _percentiles([_wait(world, job) for job in jobs]),
        "launches": launches,
        "peak_instances": max(sum(sample.gauges[state] for state in _LAUNCHED) for sample in world.samples),
        "instances_left": sum(world.samples[-1].gauges[state] for state in _LAUNCHED),
        "instance_hours": round(total / 3600, 4),
        "idle_share": round(idle / (total or 1), 4),
        "cost": cost,
        "callbacks": len(world.callbacks),
        "unfinished": [{"name": job.name, "pool": job.pool, "state": job.state} for job in jobs if not job.finished],
    }
