"""The `ec2` provider."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ebbtide.model.config.addresses import check_gateway
from ebbtide.model.config.ec2 import TAG_PREFIX
from ebbtide.model.config.pool import Pool
from ebbtide.model.launch import Launch, Listed, Owner
from ebbtide.model.resources import Shape
from ebbtide.providers.base import NoCapacity, OverQuota, Provider, ProviderContext, Refused, Teardown, TryAnother
from ebbtide.providers.ec2 import checks, instances
from ebbtide.providers.ec2.api import Api
from ebbtide.providers.ec2.errors import NO_SPOT_ROLE, Ec2Error
from ebbtide.providers.ec2.instance_types import check_architecture, read_type, size_of
from ebbtide.providers.ec2.request import (
    Placement,
    launch_parameters,
    machine_parameters,
    placements,
    read_image,
    read_template,
)
from ebbtide.providers.gateway import require_safe_gateway

#: How long a subnet and market without capacity for a type is tried last.
_EXHAUSTED_SECONDS = 180
#: How long what was read of the image and the launch template is reused.
_MACHINE_CACHE_SECONDS = 60


@contextmanager
def _as_provider_errors() -> Iterator[None]:
    try:
        yield
    except Ec2Error as error:
        raise error.response() from None


class Ec2Provider(Provider):
    batch_size = 200
    listing_lag = 300.0

    def __init__(self, pool: Pool, site: ProviderContext) -> None:
        super().__init__(pool, site)
        assert pool.ec2
        self._settings = pool.ec2
        self._api = Api(pool.ec2, site.limits)
        self._machine: tuple[float, dict[str, Any]] | None = None

    @property
    def place(self) -> str:
        return self._api.place

    @classmethod
    def check_gateway(cls, pool: Pool, url: str, allow_http: bool) -> None:
        endpoint = os.environ.get("AWS_ENDPOINT_URL_EC2") or os.environ.get("AWS_ENDPOINT_URL")
        check_gateway(url, allow_http, "EC2", endpoint)

    def _named_placements(self, type_name: str) -> dict[str, Placement]:
        return {f"{self.place}: {type_name} {each.market} {each.subnet}": each for each in placements(self._settings)}

    def prepare(self, launch: Launch) -> dict[str, Any]:
        require_safe_gateway(launch, "EC2", self._api.endpoint)
        if not self._machine or time.monotonic() > self._machine[0]:
            with _as_provider_errors():
                self._machine = time.monotonic() + _MACHINE_CACHE_SECONDS, machine_parameters(self._api, self._settings)
        named, exhausted = self._named_placements(launch.type.name), self.site.limits.exhausted()
        name = min(named, key=lambda name: exhausted.index(name) if name in exhausted else -1)
        return {
            "launch": launch.id,
            "placement": name,
            "parameters": {**self._machine[1], **launch_parameters(launch, self._settings, named[name])},
        }

    def launch(self, request: Mapping[str, Any]) -> list[str]:
        parameters = request["parameters"]
        try:
            reply = self._api.call(
                "RunInstances", parameters, instances=parameters["MaxCount"], caller=request["launch"]
            )
        except Ec2Error as error:
            raise self._next_after(error, request) from None
        return [instance["InstanceId"] for instance in reply["Instances"]]

    def replay(self, request: Mapping[str, Any]) -> list[str]:
        """Looks first, since EC2 does not say how long it remembers a token."""
        parameters = request["parameters"]
        with _as_provider_errors():
            found = {e.provider_id: e.age for e in instances.find(self._api, "client-token", parameters["ClientToken"])}
        # A young launch may be listed only in part.
        if len(found) == parameters["MaxCount"] or max(found.values(), default=0) > self.listing_lag:
            return sorted(found)
        return self.launch(request)

    def _next_after(self, error: Ec2Error, request: Mapping[str, Any]) -> Exception:
        """Another placement or a smaller batch, if one could work. Otherwise the refusal itself."""
        refusal, parameters = error.response(), request["parameters"]
        named, over_quota = self._named_placements(parameters["InstanceType"]), isinstance(refusal, OverQuota)
        if over_quota and parameters["MaxCount"] > 1:
            # EC2 may refuse a whole batch although a part of it would fit.
            return TryAnother(str(refusal), at_most=parameters["MaxCount"] // 2)
        if "InstanceMarketOptions" in parameters and (over_quota or error.code == NO_SPOT_ROLE):
            # Both hold for the whole region.
            failed = [name for name, each in named.items() if each.market == "spot"]
        elif isinstance(refusal, NoCapacity) or error.code.startswith("InvalidSubnet"):
            failed = [request["placement"]]
        else:
            return refusal
        self.site.limits.note_exhausted(failed, _EXHAUSTED_SECONDS)
        if set(named) <= set(self.site.limits.exhausted()):
            return refusal
        return TryAnother(str(refusal), needs_fixing=not isinstance(refusal, NoCapacity | OverQuota))

    def describe_type(self, name: str) -> Shape:
        with _as_provider_errors():
            facts = read_type(self._api, name)
            image = read_image(self._api, self._settings, read_template(self._api, self._settings).data)
        check_architecture(name, facts, image)
        return size_of(facts)

    def check_access(self, deployment: str) -> None:
        self.listing(deployment)
        if problems := checks.problems(self._api, self._settings, self.pool.instance_types):
            raise Refused("\n".join(problems))

    def listing(self, deployment: str) -> list[Listed]:
        with _as_provider_errors():
            found = {
                each.provider_id: each for each in instances.find(self._api, f"tag:{TAG_PREFIX}deployment", deployment)
            }
        return [each for each in found.values() if each.owner.deployment == deployment and each.owner.store_id]

    def terminate(self, owners: Mapping[str, Owner]) -> Mapping[str, Teardown | Exception]:
        return instances.terminate(self._api, owners, self.site.rng) if owners else {}
