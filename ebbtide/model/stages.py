"""Stages: when a job or an instance has been in a state for a time, do this."""

from dataclasses import dataclass

from ebbtide.model.pool import Pool


@dataclass(frozen=True)
class Stage:
    name: str
    kind: str
    states: tuple[str, ...]
    #: None if the job, or the script that starts the timer, brings the delay.
    delay: float | None
    #: One of the actions in the store's `fire_timer` script.
    action: str


def built_in_stages(pool: Pool) -> list[Stage]:
    return [
        Stage("boot_timeout", "instance", ("booting",), pool.boot_timeout, "fail_boot"),
        Stage("idle_timeout", "instance", ("idle",), pool.idle_timeout, "retire_idle"),
        Stage("lost_after", "instance", ("idle", "busy", "held"), pool.lost_after, "check_silence"),
        Stage("hold_end", "instance", ("held",), None, "release"),
        Stage("timeout", "job", ("running",), None, "time_out"),
        Stage("rerun", "job", ("queued",), None, "enqueue"),
    ]
