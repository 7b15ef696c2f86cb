"""The `nomad` provider. An instance is a batch job that runs the agent."""

import time
from collections.abc import Mapping
from typing import Any

from ebbtide.model.config.addresses import check_gateway
from ebbtide.model.config.pool import Pool
from ebbtide.model.launch import Launch, Listed, Owner
from ebbtide.providers.base import BadCredentials, NoCapacity, Provider, ProviderContext, Teardown
from ebbtide.providers.gateway import require_safe_gateway
from ebbtide.providers.nomad import launching, nodes, placement, tags, teardown
from ebbtide.providers.nomad.api import REQUEST_TIMEOUT, Api
from ebbtide.providers.nomad.job import job_for
from ebbtide.providers.nomad.listing import list_instances

#: A batch goes on to its next job only for this long, which leaves that job the rest of `call_timeout`.
_BATCH_TIME = 20.0


class NomadProvider(Provider):
    #: Listings are consistent, but a request that we gave up on may still be on its way.
    listing_lag = REQUEST_TIMEOUT
    recheck_after = 1.0

    def __init__(self, pool: Pool, site: ProviderContext) -> None:
        super().__init__(pool, site)
        assert pool.nomad
        self._settings = pool.nomad
        self._api = Api(pool.nomad)

    @property
    def place(self) -> str:
        region = f", region {self._settings.region}" if self._settings.region else ""
        return f"Nomad at {self._settings.address}{region}, namespace {self._settings.namespace}"

    @classmethod
    def check_gateway(cls, pool: Pool, url: str, allow_http: bool) -> None:
        assert pool.nomad
        check_gateway(url, allow_http, "Nomad", pool.nomad.address)

    def prepare(self, launch: Launch) -> dict[str, Any]:
        require_safe_gateway(launch, "Nomad", self._settings.address)
        return {
            "prefix": f"{tags.id_prefix(launch.owner.deployment)}{launch.key}-",
            "count": launch.count,
            "job": job_for(launch, self.pool, self._settings),
        }

    def launch(self, request: Mapping[str, Any]) -> list[str]:
        return launching.register(self._api, request, time.monotonic() + _BATCH_TIME)

    def listing(self, deployment: str) -> list[Listed]:
        return list_instances(self._api, deployment)

    def terminate(self, owners: Mapping[str, Owner]) -> Mapping[str, Teardown | Exception]:
        return teardown.terminate(self._api, owners, time.monotonic() + _BATCH_TIME)

    def check_access(self, deployment: str) -> None:
        """A plan is a dry run of a launch. A cluster that is only full passes."""
        id_ = f"{tags.id_prefix(deployment)}check"
        self.listing(deployment)
        self._api.call("GET", f"job/{id_}/allocations", "read-job")
        problems = []
        for type_ in self.pool.launchable_types:
            launch = Launch(id_, id_, Owner(deployment, "none"), "none", type_, 1, {"gateway": ""})
            job = {**job_for(launch, self.pool, self._settings), "ID": id_}
            failure = placement.failure_in(self._api.call("POST", f"job/{id_}/plan", "submit-job", {"Job": job}))
            if failure and not placement.lacks_only_room(failure):
                problems.append(f"Type {type_.name}: {placement.explain(failure)}")
        try:
            nodes.draining_nodes(self._api)
        except BadCredentials as error:
            raise BadCredentials("\n".join([*problems, str(error)])) from None
        if problems:
            raise NoCapacity("\n".join(problems))
