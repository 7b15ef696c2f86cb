"""Tears down the pool's next batch of instances."""

from contextlib import suppress

from ebbtide.control.collect import save_output
from ebbtide.control.failures import raise_for
from ebbtide.control.runtime import Runtime
from ebbtide.model.launch import Owner
from ebbtide.providers.base import Provider, ProviderError, Teardown
from ebbtide.store import Store
from ebbtide.store.instances import Leaving


def teardown(runtime: Runtime, pool: str) -> None:
    store = runtime.store
    context = store.catalogue.context(pool)
    if context is None:
        return
    leaving = store.instances.leaving(runtime.take("teardown", context))
    if not leaving:
        return
    outcomes: dict[str, Teardown | Exception]
    try:
        provider = runtime.provider(context)
        _save_last_output(store, provider, leaving)
        outcomes, recheck = _terminate(provider, leaving, context.owner), provider.recheck_after
    except Exception as error:
        outcomes, recheck = dict.fromkeys((each.id for each in leaving), error), 0

    gone = [id_ for id_, outcome in outcomes.items() if outcome is Teardown.GONE]
    going = [id_ for id_, outcome in outcomes.items() if outcome is Teardown.GOING]
    store.instances.end_teardown(gone, going, recheck)
    errors = {id_: outcome for id_, outcome in outcomes.items() if isinstance(outcome, Exception)}
    runtime.count(context, "terminate", next(iter(errors.values()), None))
    for problem in errors.values():
        runtime.note_error(context, problem)
    raise_for(store, "teardown", context, errors)


def _save_last_output(store: Store, provider: Provider, leaving: list[Leaving]) -> None:
    """With no agent, output goes with the instance. But no teardown waits for output that cannot be read."""
    with suppress(Exception):
        for each in leaving:
            if each.has_output and (instance := store.single_use.read(each.id)):
                save_output(store, provider, each.id, instance)


def _terminate(provider: Provider, leaving: list[Leaving], owner: Owner) -> dict[str, Teardown | Exception]:
    owners = {
        each.provider_id: Owner(owner.deployment, each.stray_of or owner.store_id)
        for each in leaving
        if each.place == provider.place
    }
    answers = provider.terminate(owners) if owners else {}

    def outcome(instance: Leaving) -> Teardown | Exception:
        if instance.place != provider.place:
            return ProviderError(
                f"it was launched in {instance.place}, and the pool now uses {provider.place}. "
                "Restore its settings, or remove it yourself and run `ebbtide terminate --forget`."
            )
        return answers.get(instance.provider_id) or ProviderError("the provider's answer left it out")

    return {each.id: outcome(each) for each in leaving}
