"""How a Nomad job is known as ours: its id narrows a search, and its Meta decides."""

from collections.abc import Mapping
from typing import Any

from ebbtide.model.launch import Launch, Owner

_DEPLOYMENT, _STORE, POOL, LAUNCH = "ebbtide_deployment", "ebbtide_store", "ebbtide_pool", "ebbtide_launch"


def id_prefix(deployment: str) -> str:
    return f"ebbtide-{deployment}-"


def meta(launch: Launch) -> dict[str, str]:
    return {_DEPLOYMENT: launch.owner.deployment, _STORE: launch.owner.store_id, POOL: launch.pool, LAUNCH: launch.id}


def owner_of(job: Mapping[str, Any]) -> Owner | None:
    found = job.get("Meta") or {}
    if all(found.get(name) for name in (_DEPLOYMENT, _STORE, POOL, LAUNCH)):
        return Owner(found[_DEPLOYMENT], found[_STORE])
    return None
