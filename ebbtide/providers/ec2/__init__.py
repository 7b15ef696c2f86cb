"""The `ec2` provider."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ebbtide.errors import BadInput
from ebbtide.model.ec2 import TAG_PREFIX, check_gateway
from ebbtide.model.launch import Launch, Listed, Owner
from ebbtide.model.pool import Pool
from ebbtide.providers.base import NoCapacity, OverQuota, Provider, Refused, Site, Teardown, TryAnother
from ebbtide.providers.ec2 import instances
from ebbtide.providers.ec2.api import Api
from ebbtide.providers.ec2.errors import Ec2Error
from ebbtide.providers.ec2.request import Placement, launch_parameters, machine_parameters, placements

#: How long a subnet and market without capacity for a type is tried last.
_EXHAUSTED_FOR = 180
#: How long what was read of the image and the launch template is reused.
_MACHINE_FOR = 60


@contextmanager
def _responding() -> Iterator[None]:
    try:
        yield
    except Ec2Error as error:
        raise error.response() from None


class Ec2Provider(Provider):
    batch_size = 200
    listing_lag = 300.0

    def __init__(self, pool: Pool, site: Site) -> None:
        super().__init__(pool, site)
        assert pool.ec2
        self._settings = pool.ec2
        self._api = Api(pool.ec2, site.limits)
        self._machine: tuple[float, dict[str, Any]] | None = None

    @property
    def place(self) -> str:
        return self._api.place

    def _named_placements(self, type_name: str) -> dict[str, Placement]:
        return {f"{self.place}: {type_name} {each.market} {each.subnet}": each for each in placements(self._settings)}

    def prepare(self, launch: Launch) -> dict[str, Any]:
        try:
            check_gateway(str(launch.boot["gateway"]), launch.allow_http, self._api.endpoint)
        except BadInput as error:
            raise Refused(str(error)) from None
        if not self._machine or time.monotonic() > self._machine[0]:
            with _responding():
                self._machine = time.monotonic() + _MACHINE_FOR, machine_parameters(self._api, self._settings)
        named, exhausted = self._named_placements(launch.type.name), self.site.limits.exhausted()
        name = min(named, key=lambda name: exhausted.index(name) if name in exhausted else -1)
        return {
            "launch": launch.id,
            "placement": name,
            "prepared_at": time.time(),
            "parameters": {**self._machine[1], **launch_parameters(launch, self._settings, named[name])},
        }

    def launch(self, request: Mapping[str, Any]) -> list[str]:
        parameters = request["parameters"]
        # EC2 does not say how long it remembers a token, so an old request is looked for before it is replayed.
        if time.time() - request["prepared_at"] > self.listing_lag and (found := self._launched_by(parameters)):
            return found
        try:
            reply = self._api.call(
                "RunInstances", parameters, instances=parameters["MaxCount"], caller=request["launch"]
            )
        except Ec2Error as error:
            if error.code.startswith("Idempotent") and (found := self._launched_by(parameters)):
                return found
            if error.code == "IdempotentInstanceTerminated" and time.time() - request["prepared_at"] > self.listing_lag:
                raise Refused(f"{error} It was launched, and has ended since.") from None
            raise self._next_after(error.response(), request) from None
        return [instance["InstanceId"] for instance in reply["Instances"]]

    def _launched_by(self, parameters: Mapping[str, Any]) -> list[str]:
        with _responding():
            return sorted(
                {each.provider_id for each in instances.find(self._api, "client-token", parameters["ClientToken"])}
            )

    def _next_after(self, refusal: Exception, request: Mapping[str, Any]) -> Exception:
        """Another placement or a smaller batch, if one could work. Otherwise the refusal itself."""
        parameters = request["parameters"]
        named = self._named_placements(parameters["InstanceType"])
        if isinstance(refusal, OverQuota) and parameters["MaxCount"] > 1:
            # EC2 may refuse a whole batch although a part of it would fit.
            return TryAnother(str(refusal), at_most=parameters["MaxCount"] // 2)
        if isinstance(refusal, OverQuota) and "InstanceMarketOptions" in parameters:
            # Spot has its own quota, for the whole region.
            failed = [name for name, each in named.items() if each.market == "spot"]
        elif isinstance(refusal, NoCapacity):
            failed = [request["placement"]]
        else:
            return refusal
        self.site.limits.note_exhausted(failed, _EXHAUSTED_FOR)
        return TryAnother(str(refusal)) if set(named) - set(self.site.limits.exhausted()) else refusal

    def listing(self, deployment: str) -> list[Listed]:
        with _responding():
            found = {
                each.provider_id: each for each in instances.find(self._api, f"tag:{TAG_PREFIX}deployment", deployment)
            }
        return [each for each in found.values() if each.owner.deployment == deployment and each.owner.store_id]

    def terminate(self, owners: Mapping[str, Owner]) -> Mapping[str, Teardown | Exception]:
        return instances.terminate(self._api, owners) if owners else {}
