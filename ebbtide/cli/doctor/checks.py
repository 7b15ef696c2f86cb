"""Runs the checks in order, and has those of the processes, the gateway and the pools."""

from collections.abc import Callable, Iterator

from ebbtide import providers
from ebbtide.apps.application import Application
from ebbtide.apps.discovery import Discovered
from ebbtide.cli.doctor.apps import app_findings
from ebbtide.cli.doctor.engines import engine_findings
from ebbtide.cli.doctor.finding import Finding
from ebbtide.cli.doctor.redis import misrouted_submits, redis_findings
from ebbtide.cli.doctor.storage import storage_findings
from ebbtide.cli.session import Session
from ebbtide.control.failures import describe
from ebbtide.errors import ConfigError, EbbtideError, Unavailable
from ebbtide.files.certificates import check_certificate
from ebbtide.home import full_disk
from ebbtide.model.config import Catalogue, Gateway
from ebbtide.model.status import Status
from ebbtide.store.pools.instance_types import usable_sizes
from ebbtide.workers.celery.callbacks import CallbackSender
from ebbtide.workers.gateway.agents.secrets import read_secret
from ebbtide.workers.reachability import check_gateway_url, why_unreachable


def _tried(subject: str, action: Callable[[], object], success: str, fix: str = "") -> Finding:
    try:
        action()
    except Exception as error:
        cause = str(error) if isinstance(error, EbbtideError) else describe(error)[1]
        return Finding(subject, "problem", f"{cause.rstrip('.')}. {fix}".strip())
    return Finding(subject, "ok", success)


def _processes(status: Status) -> Iterator[Finding]:
    # The check of Redis says more about that one.
    problems = [each for each in status.problems() if each["reason"] != "redis_full"]
    for problem in problems:
        yield Finding("processes", "problem", problem["message"])
    if not problems:
        yield Finding("processes", "ok", "Every queue has a worker, and beat and a gateway are running.")


def _gateway(gateway: Gateway, status: Status | None) -> Finding:
    if not (cause := why_unreachable(gateway, timeout=5)):
        return Finding("gateway", "ok", f"{gateway.agent_url} answers.")
    if not (status and status.has("gateway")):
        served = _tried("gateway", lambda: check_certificate(gateway.tls), "")
        if served.level == "problem":
            return served
        cause = "no gateway is running. Start `ebbtide gateway`."
    return Finding("gateway", "problem", f"Agents dial {gateway.agent_url}, which fails from here: {cause}")


def _pool(session: Session, catalogue: Catalogue, name: str, status: Status | None) -> Iterator[Finding]:
    pool, subject, config = catalogue.pools[name], f"pool {name}", session.loaded.config
    access = _tried(
        subject,
        lambda: providers.build(pool, session.runtime().site).check_access(config.deployment),
        f"The {pool.provider} provider answers to this user.",
        ""
        if pool.is_local
        else f"Check the pool's `{pool.provider}` settings, and this host's credentials and network.",
    )
    yield access
    if status and pool.unsized_types and (sized := session.store.catalogue.types.read([name])[name]):
        types = pool.with_sizes(usable_sizes(sized)).launchable_types
        yield Finding(subject, "ok", f"Jobs can use {'; '.join(f'{each.shape} on {each.name}' for each in types)}.")
    yield from engine_findings(name, pool, config)
    for secret in (each for each in pool.secrets if not pool.capabilities.resolves_secrets):
        try:
            read_secret(config, name, secret)
        except ConfigError:
            yield Finding(
                subject, "warning", f"Secret {secret} cannot be read from here. Make sure that the gateway can."
            )
    # The workers' own reports would mostly repeat a failed access.
    if status and name in status.pools and access.level == "ok":
        for problem in status.pools[name].problems():
            if status.has("worker") or problem["reason"] != "no_worker":
                yield Finding(subject, "problem", problem["message"])
        if status.pools[name].paused:
            yield Finding(subject, "warning", f"It is paused. Run `ebbtide pool resume {name}`.")


def findings(session: Session, discovered: dict[str, Discovered]) -> Iterator[Finding]:
    """`discovered` has the applications that were already imported."""
    loaded, store = session.loaded, session.store
    yield _tried("configuration", lambda: check_gateway_url(loaded), f"{loaded.path or 'The default'} is valid.")
    catalogue: Catalogue = loaded.config
    status = None
    try:
        status = store.pools.status()
    except Unavailable as error:
        yield Finding("redis", "problem", str(error))
    # A worker on this host reports the same.
    if (problem := full_disk()) and not (status and any(each.problem == problem for each in status.processes)):
        yield Finding("disk", "problem", problem)
    if status:
        yield from redis_findings(session)
        yield from _processes(status)
        yield from misrouted_submits(session)
        if status.fingerprint and not loaded.declares_pools:
            catalogue = store.catalogue.read_as_written()
        elif status.has("worker") and status.fingerprint != catalogue.fingerprint:
            yield Finding("configuration", "warning", "The workers have another one. Restart them to use this one.")
    yield (gateway := _gateway(catalogue.gateway, status))
    if status:
        yield from storage_findings(loaded, store, status, gateway)
    if loaded.config.callbacks.broker_url:
        yield _tried("callbacks", CallbackSender(loaded).check, "The broker answers.", "Check callbacks.broker_url.")
    for name in catalogue.pools:
        yield from _pool(session, catalogue, name, status)
    for name in loaded.config.apps:
        yield from app_findings(Application(name, loaded.config), discovered.get(name))
