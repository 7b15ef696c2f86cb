"""What the planner reads and what it decides."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count, repeat
from typing import NamedTuple

from ebbtide.model.config.pool import InstanceType, Pool
from ebbtide.model.instances.waiting import LaunchBackoff, QueueCoverage
from ebbtide.model.resources import Shape


class Rank(NamedTuple):
    """A job's place in line. Lower goes first."""

    negated_priority: int
    seq: int


@dataclass(frozen=True)
class Queue:
    """The jobs of one shape. `front` has the first of them: as many as the pool could ever place."""

    shape: Shape
    length: int
    front: list[Rank]


@dataclass(frozen=True)
class InstanceView:
    id: str
    type: str
    state: str
    size: Shape
    free: Shape
    #: How many more jobs it may start; None is no limit.
    starts_left: int | None = None
    draining: bool = False
    #: Its agent has missed several heartbeats.
    silent: bool = False
    #: Its launch has failed and is being tried again.
    retrying: bool = False
    #: Its teardown keeps failing.
    stuck: bool = False
    #: It is requested, and the provider certainly has not launched it.
    withdrawable: bool = False
    #: What the last plan meant it to run, and whether it stood in a job's way then.
    allotted: dict[Shape, int] = field(default_factory=dict)
    was_in_the_way: bool = False
    #: The provider accepted it, but its quota holds it back.
    at_quota: bool = False
    #: When `keep_failed` or a stage began to hold it.
    auto_held_since: int | None = None
    #: `free` does not show a recorder, which takes no room.
    has_attempts: bool = False


@dataclass(frozen=True)
class Snapshot:
    pool: Pool
    queues: list[Queue]
    instances: list[InstanceView]
    backoffs: dict[str, LaunchBackoff] = field(default_factory=dict)
    #: The pool is paused, or has left the configuration.
    closed: bool = False
    #: Jobs wait that take no room, so any instance will do.
    needs_an_instance: bool = False
    #: The line has so many shapes that `queues` holds only its start.
    is_partial: bool = False

    def line(self) -> Iterator[tuple[Rank, Shape, int]]:
        """The jobs in order, each with its position in its own queue."""
        return heapq.merge(*(zip(queue.front, repeat(queue.shape), count()) for queue in self.queues))


class TriggeringJob(NamedTuple):
    """The job that a decision was made for. It lapses once no job is that far back in the shape's queue."""

    shape: Shape
    position: int


@dataclass(frozen=True)
class Request:
    """An instance to launch."""

    type: InstanceType
    allotted: dict[Shape, int]
    #: None for a warm spare.
    trigger: TriggeringJob | None
    in_the_way_of: Rank | None = None


class Retirement(NamedTuple):
    reason: str
    trigger: TriggeringJob | None = None


@dataclass(frozen=True)
class Plan:
    requests: list[Request] = field(default_factory=list)
    retire: dict[str, Retirement] = field(default_factory=dict)
    #: Instances that take no job from this rank on, because they stand in that job's way.
    in_the_way_of: dict[str, Rank] = field(default_factory=dict)
    allotted: dict[str, dict[Shape, int]] = field(default_factory=dict)
    coverage: dict[Shape, QueueCoverage] = field(default_factory=dict)
    #: Room is being kept free for a waiting job, so each job that starts calls for a new plan.
    contended: bool = False
    #: Automatic holds that must end, because a job has no other place.
    release: list[str] = field(default_factory=list)
    #: A job further down the line could change the plan only if it fits one of these.
    spare: set[Shape] = field(default_factory=set)
