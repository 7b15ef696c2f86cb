"""Stops jobs, and purges each once its allocation has stopped. A purge at once would hide a task that still runs."""

import time
from collections.abc import Mapping
from urllib.parse import quote

from ebbtide.model.launch import Owner
from ebbtide.providers.base import NotNow, Paced, ProviderError, Teardown
from ebbtide.providers.nomad.allocations import allocations_of, has_stopped, is_cut_off
from ebbtide.providers.nomad.api import Api
from ebbtide.providers.nomad.errors import Missing
from ebbtide.providers.nomad.tags import owner_of


def terminate(api: Api, owners: Mapping[str, Owner], deadline: float) -> dict[str, Teardown | Exception]:
    outcomes: dict[str, Teardown | Exception] = {}
    for id_, owner in owners.items():
        try:
            outcomes[id_] = _advance(api, quote(id_, safe=""), owner)
        except NotNow as error:
            # The rest would meet the same.
            return dict.fromkeys(owners, error) | outcomes
        except ProviderError as error:
            outcomes[id_] = error
        if time.monotonic() > deadline:
            return dict.fromkeys(owners, Paced(0)) | outcomes
    return outcomes


def _advance(api: Api, id_: str, owner: Owner) -> Teardown:
    try:
        job = api.call("GET", f"job/{id_}", "read-job")
    except Missing:
        return Teardown.GONE
    if owner_of(job) != owner:
        return Teardown.GONE
    if not job["Stop"] and job["Status"] != "dead":
        # The scheduler may be placing it right now, so its allocations are read only in the next call.
        api.call("DELETE", f"job/{id_}", "submit-job")
        return Teardown.GOING
    remaining = [each for each in allocations_of(api, id_) if not has_stopped(each)]
    if not remaining:
        api.call("DELETE", f"job/{id_}", "submit-job", purge="true")
        return Teardown.GONE
    if not job["Stop"]:
        api.call("DELETE", f"job/{id_}", "submit-job")
    if cut_off := next(filter(is_cut_off, remaining), None):
        raise ProviderError(
            f"Nomad cannot reach node {cut_off['NodeName']}, so the agent may still run. Bring the node back. "
            f"If it is gone for good, run `nomad job stop -purge -namespace {job['Namespace']} {id_}`."
        )
    return Teardown.GOING
