"""Registers a launch's jobs. Nomad takes one at a time, so a launch can stop halfway."""

import time
from collections.abc import Mapping
from typing import Any

from ebbtide.providers.base import NotNow, Refused
from ebbtide.providers.nomad.api import Api
from ebbtide.providers.nomad.errors import AlreadyExists


def register(api: Api, request: Mapping[str, Any], deadline: float) -> list[str]:
    ids = [f"{request['prefix']}{number}" for number in range(request["count"])]
    # An earlier call is not completed, since a job that is missing now may have run and been purged.
    if existing := _existing(api, request["prefix"]).intersection(ids):
        return [id_ for id_ in ids if id_ in existing]
    registered: list[str] = []
    for id_ in ids:
        body = {"Job": {**request["job"], "ID": id_}, "EnforceIndex": True, "JobModifyIndex": 0}
        try:
            api.call("POST", "jobs", "submit-job", body)
        except AlreadyExists:
            pass
        except (NotNow, Refused):
            # Both would claim that nothing was launched. The planner asks for the rest anew.
            if registered:
                break
            raise
        registered.append(id_)
        if time.monotonic() > deadline:
            break
    return registered


def _existing(api: Api, prefix: str) -> set[str]:
    try:
        return {job["ID"] for page in api.pages("jobs", "list-jobs", prefix=prefix) for job in page.items}
    except Refused as error:
        # Without the answer, nobody can say that nothing exists.
        raise NotNow(str(error)) from None
