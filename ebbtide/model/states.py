"""The states and legal transitions. The store's scripts are built from this table."""

TRANSITIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "job": {
        "queued": ("starting", "succeeded", "failed", "cancelled"),
        "starting": ("running", "queued", "succeeded", "failed", "cancelled"),
        "running": ("queued", "succeeded", "failed", "cancelled"),
        "succeeded": (),
        "failed": (),
        "cancelled": (),
    },
    "instance": {
        "requested": ("booting", "terminated"),
        "booting": ("idle", "busy", "held", "terminating"),
        "idle": ("busy", "held", "terminating"),
        "busy": ("idle", "held", "terminating"),
        "held": ("booting", "idle", "busy", "terminating"),
        "terminating": ("terminated",),
        "terminated": (),
    },
}

JOB_STATES = tuple(TRANSITIONS["job"])
INSTANCE_STATES = tuple(TRANSITIONS["instance"])
FINAL_JOB_STATES = tuple(state for state, onward in TRANSITIONS["job"].items() if not onward)
