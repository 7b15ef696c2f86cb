"""The periodic sweeps. Each is safe to run twice at once, so any number of beats can run."""

from typing import Any

from ebbtide.model.config import Sweeps

TICK = 1.0


def beat_schedule(sweeps: Sweeps) -> dict[str, dict[str, Any]]:
    return {
        # Fires timers, resends overdue steps and removes expired records.
        "tick": {"task": "ebbtide.tick", "schedule": TICK},
        # Adopts lost launches, notices vanished instances and repairs counters.
        "reconcile": {"task": "ebbtide.reconcile", "schedule": sweeps.reconcile},
        # Tears down instances that have our tags and no record.
        "reap": {"task": "ebbtide.reap", "schedule": sweeps.reap},
    }
