"""The `kubernetes` provider. An instance is a Job, for one attempt or, with `instance_types`, for an agent."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from ebbtide.model.config.addresses import check_gateway
from ebbtide.model.config.pool import InstanceType, Pool
from ebbtide.model.launch import Assignment, Launch, Listed, Observation, Owner
from ebbtide.providers.base import OverQuota, ProviderContext, Refused, SingleUseProvider, Teardown
from ebbtide.providers.gateway import require_safe_gateway
from ebbtide.providers.kubernetes import access, launching, listing, logs, objects, observing, pod_security, removal
from ebbtide.providers.kubernetes.agent_job import agent_job, agent_request
from ebbtide.providers.kubernetes.api import Api, Object, server_url
from ebbtide.providers.kubernetes.attempt_job import attempt_job
from ebbtide.providers.kubernetes.errors import APPLY_AGENT_ROLE, APPLY_ROLE, refusing
from ebbtide.providers.kubernetes.writes import Writes

#: How long the namespace's identity is reused.
_PLACE_CACHE_SECONDS = 10
#: A batch goes on to its next agent only for this long, which leaves that one the rest of `call_timeout`.
_BATCH_SECONDS = 10


class KubernetesProvider(SingleUseProvider):
    """It goes by each request and Job, not by the pool, since a pool can gain or lose its types while Jobs run."""

    batch_size = 50
    recheck_after = 0.5

    def __init__(self, pool: Pool, site: ProviderContext) -> None:
        super().__init__(pool, site)
        assert pool.kubernetes
        self._settings = pool.kubernetes
        self._api = Api(pool.kubernetes)
        self._writes = Writes()
        self._place: tuple[float, str] | None = None

    @property
    def place(self) -> str:
        """An address would not do: one cluster has several, and from inside, most clusters have the same one."""
        if not self._place or time.monotonic() > self._place[0]:
            metadata = self._api.call("GET", self._api.path(""))["metadata"]
            self._place = time.monotonic() + _PLACE_CACHE_SECONDS, f"namespace {metadata['name']} ({metadata['uid']})"
        return self._place[1]

    @classmethod
    def check_gateway(cls, pool: Pool, url: str, allow_http: bool) -> None:
        assert pool.kubernetes
        # A kubeconfig that cannot be read has its own error, at the first launch.
        check_gateway(url, allow_http, "Kubernetes", server_url(pool.kubernetes) or url)

    def _check_namespace(self) -> None:
        with refusing():
            _ = self.place

    def prepare(self, launch: Launch) -> dict[str, Any]:
        # Only here is it certain that nothing has been launched, so only here can a missing namespace fail the job.
        self._check_namespace()
        if launch.assignment:
            return attempt_job(launch, self.pool, self._settings)
        require_safe_gateway(launch, "Kubernetes", self._api.server)
        return agent_request(launch, self.pool, self._settings)

    def launch(self, request: Mapping[str, Any]) -> list[str]:
        if "names" in request:
            return launching.create_agents(self._api, request, time.monotonic() + _BATCH_SECONDS)
        return [launching.create_job(self._api, request)["metadata"]["name"]]

    def replay(self, request: Mapping[str, Any]) -> list[str]:
        """Looks first, since no refusal of a second create says what became of the first. A batch always does."""
        if "names" not in request and launching.find_job(self._api, request):
            return [request["metadata"]["name"]]
        return self.launch(request)

    def listing(self, deployment: str) -> list[Listed]:
        return listing.list_instances(self._api, deployment, self.pool.capabilities.only_image)

    def terminate(self, owners: Mapping[str, Owner]) -> Mapping[str, Teardown | Exception]:
        return removal.terminate(self._api, self._writes, owners, self._settings.ttl_after_finished)

    def observe(self, owner: Owner, pool: str) -> Mapping[str, Observation]:
        ours = f"{objects.DEPLOYMENT}={owner.deployment},{objects.STORE}={owner.store_id},{objects.POOL}={pool}"
        return observing.observe(self._api, ours)

    def output(self, provider_id: str, cursor: str | None) -> Iterator[tuple[bytes, str]]:
        return logs.output(self._api, provider_id, cursor)

    def check_access(self, deployment: str) -> None:
        problems = []
        lacks = f"In namespace {self._api.namespace}, this account may not:"
        missing = access.missing_permissions(self._api, access.PERMISSIONS)
        if missing:
            problems.append(f"{lacks} {', '.join(missing)}. Check that the namespace exists. {APPLY_ROLE}")
        if not self.pool.single_use and (more := access.missing_permissions(self._api, access.AGENT_PERMISSIONS)):
            problems.append(f"{lacks} {', '.join(more)}. {APPLY_AGENT_ROLE}")
        if not missing:
            try:
                self._check_jobs(deployment)
            except Refused as error:
                problems.append(str(error))
        if problems:
            raise Refused("\n".join(problems))

    def _check_jobs(self, deployment: str) -> None:
        self._check_namespace()
        for job in self._sample_jobs(Owner(deployment, "check")):
            with suppress(OverQuota), refusing():
                if refusal := pod_security.refusal(self._api, self._api.dry_run("jobs", job)):
                    raise Refused(refusal)

    def _sample_jobs(self, owner: Owner) -> Iterator[Object]:
        if self.pool.single_use:
            attempt = Assignment("check", 1, "check", ["true"], image=self._settings.image or "check")
            size = InstanceType.of(self.pool.defaults.shape)
            launch = Launch("check", "check", owner, "check", size, 1, {}, assignment=attempt)
            yield attempt_job(launch, self.pool, self._settings)
        for type_ in self.pool.launchable_types:
            launch = Launch("check", "check", owner, "check", type_, 1, {"gateway": ""})
            yield agent_job(agent_request(launch, self.pool, self._settings), "ebbtide-check")
