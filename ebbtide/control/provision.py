"""Carries out the pool's next launch."""

import logging
from typing import Any

from ebbtide.control.failures import describe, outcome_of, raise_for
from ebbtide.control.quota import learn_limit
from ebbtide.control.runtime import Runtime
from ebbtide.control.summary import Summary, with_details
from ebbtide.errors import ConfigError
from ebbtide.files.certificates import read_ca
from ebbtide.model.config.pool import InstanceType
from ebbtide.model.launch import Launch
from ebbtide.model.units import NEVER
from ebbtide.providers.base import NotNow, OverQuota, Provider, ProviderError, Refused, TryAnother
from ebbtide.providers.bundle import agent_bundle
from ebbtide.store import Store
from ebbtide.store.launches import Call, OpenLaunch, QuotaLimit
from ebbtide.store.pools.catalogue import PoolContext

log = logging.getLogger(__name__)


def provision(runtime: Runtime, pool: str) -> Summary:
    context, summary = runtime.store.catalogue.context(pool), Summary()
    if context is None:
        return summary
    for id_ in runtime.take("provision", context, limit=1):
        launch = None
        try:
            if launch := runtime.store.launches.read(id_):
                _launch(runtime, context, launch, summary)
        except Exception as error:
            runtime.note_error(context, error)
            summary.add(_named(launch) if launch else f"launch {id_}", outcome_of(error))
            raise_for(runtime.store, "provision", context, {id_: error}, summary)
    return summary


def _named(launch: OpenLaunch) -> str:
    instances = (f"{id_} for job {job}" if job else id_ for id_, job in launch.instances.items())
    return with_details(f"launch {launch.id} of {launch.count} {launch.type}", instances)


def _launch(runtime: Runtime, context: PoolContext, launch: OpenLaunch, summary: Summary) -> None:
    store, provider = runtime.store, runtime.provider(context)
    call = None
    try:
        call = store.launches.begin(
            launch, launch.request or _request(store, provider, context, launch), provider.place
        )
        if call is None:
            summary.add(_named(launch), "Changed, and to be prepared again")
            return
        if call.place != provider.place:
            message = f"it was begun in {call.place}, and the pool now uses {provider.place}; restore its settings"
            raise ProviderError(message) if call.after_unknown else Refused(message)
        with runtime.counting(context, "launch"):
            provider_ids = (provider.replay if call.after_unknown else provider.launch)(call.request)
        if not provider_ids:
            raise Refused("the provider launched nothing and gave no reason")
    except (Refused, TryAnother) as error:
        if call and call.follows_unknown_within(provider.listing_lag):
            # What the earlier call launched might not show yet, so this refusal proves nothing about it.
            store.launches.postponed(call)
            raise ProviderError(f"{error} An earlier try may have worked, so nothing else is tried yet.") from None
        _move_on(store, context.name, launch, call, error)
        # A request that was made for one job has its command and `env`, which the provider's answer can quote.
        reason, message = describe(error)
        summary.add(_named(launch), with_details(f"Refused as {reason}", [] if launch.assignment else [message]))
        summary.refused = True
    except NotNow:
        if call:
            store.launches.postponed(call)
        raise
    else:
        store.launches.launched(call, provider_ids)
        summary.add(_named(launch), f"Launched as {', '.join(provider_ids)}")


def _move_on(store: Store, pool: str, launch: OpenLaunch, call: Call | None, error: Refused | TryAnother) -> None:
    log.warning("pool %s: launch %s was refused: %s", pool, launch.id, error)
    if isinstance(error, Refused):
        use = store.launches.quota_use(launch) if isinstance(error, OverQuota) else None
        store.launches.refused(launch, call, *describe(error), learn_limit(use) if use else QuotaLimit())
        return
    if error.needs_fixing:
        store.pools.report(pool, "placement_failed", f"Launches go elsewhere for now. {error}")
    store.launches.revise(launch, call, error.at_most)


def _request(store: Store, provider: Provider, context: PoolContext, launch: OpenLaunch) -> dict[str, Any]:
    pool, gateway = context.pool, context.catalogue.gateway
    types = [InstanceType.of(launch.shape)] if launch.shape else pool.instance_types
    type_ = next((each for each in types if each.name == launch.type), None)
    if type_ is None:
        raise Refused("the type has left the configuration")
    if launch.needs_agent_for:
        field = launch.needs_agent_for[0]
        raise Refused(f"The job needs an agent for its `{field}`, and the pool no longer has `instance_types`.")
    boot: dict[str, str | float | None] = {
        "gateway": gateway.agent_url,
        "launch": launch.id,
        "token": launch.token,
        "agent_sha256": store.bundles.keep(agent_bundle()),
        "abandon_after": None if pool.abandon_after == NEVER else pool.abandon_after,
    }
    try:
        if ca := read_ca(gateway.tls):
            boot["ca"] = ca
    except ConfigError as error:
        raise Refused(str(error)) from None
    key = f"{launch.id}-{launch.revision}"
    return provider.prepare(
        Launch(
            launch.id,
            key,
            context.owner,
            context.name,
            type_,
            launch.count,
            boot,
            gateway.allow_http,
            launch.assignment,
            launch.devices,
        )
    )
