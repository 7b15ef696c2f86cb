"""Why jobs wait for instances. The planner and `status` both read these."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LaunchBackoff:
    """A type's last failure to launch or boot. Once the wait is over, one instance probes."""

    reason: str
    message: str
    waiting: bool
    #: After a quota refusal: the number of instances at which the provider said no.
    ceiling: int | None = None
    #: A probe has succeeded only once it has booted, and not already once it is launched.
    needs_boot: bool = True


@dataclass(frozen=True)
class QueueCoverage:
    """The first `covered` jobs of a shape have capacity, free or on its way. `reason` is why the rest wait."""

    covered: int
    reason: str | None = None
    message: str | None = None
    #: If a covered job counts on a launch that is being retried: how many stand before it.
    assured: int | None = None
