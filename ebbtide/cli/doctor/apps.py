"""What `doctor` checks of each application."""

import difflib
from collections.abc import Iterator
from contextlib import closing

from ebbtide.apps.application import Application
from ebbtide.apps.brokers.connection import connected
from ebbtide.apps.discovery import Discovered, discover
from ebbtide.apps.intake import missing_queues
from ebbtide.apps.problems import broker_failure
from ebbtide.cli.doctor.finding import Finding
from ebbtide.errors import BadInput
from ebbtide.model.config.apps import DEFAULT_RULE, App
from ebbtide.model.units import quoted


def app_findings(application: Application, found: Discovered | None) -> Iterator[Finding]:
    subject = f"app {application.name}"
    yield from _broker(subject, application)
    yield from _code(subject, application, found)


def _broker(subject: str, application: Application) -> Iterator[Finding]:
    settings = application.settings
    try:
        with connected(settings) as connection, closing(application.source(connection)) as source:
            lengths = source.lengths()
    except Exception as error:
        yield Finding(subject, "problem", broker_failure(application, error))
        return
    waiting = "".join(f" Messages in {queue}: {length}." for queue, length in lengths.items())
    yield Finding(subject, "ok", f"Its broker answers at {settings.address}.{waiting}")
    if problem := missing_queues(application, [queue for queue in settings.queues if queue not in lengths]):
        yield Finding(subject, "warning", problem)


def _code(subject: str, application: Application, found: Discovered | None) -> Iterator[Finding]:
    settings, spec = application.settings, application.specs[DEFAULT_RULE]
    runs_here = application.config.pools[application.pool].is_local and "image" not in spec and "workdir" in spec
    if not found and not runs_here:
        message = (
            "It is imported only on its instances, so its settings are not checked. "
            "Ebbtide honours no rate_limit, and the first task of each process logs what else it does not."
        )
        yield Finding(subject, "ok", message)
        return
    try:
        found = found or discover(settings.app, settings.python, spec["workdir"], spec.get("env", {}))
    except BadInput as error:
        # Here it has none of its `secrets`, which may be the cause.
        yield Finding(subject, "warning" if spec.get("secrets") else "problem", str(error))
        return
    yield Finding(subject, "ok", f"{settings.app} can be imported.")
    for warning in (*found.warnings(), *_unused_rules(settings, found.tasks)):
        yield Finding(subject, "warning", warning)


def _unused_rules(settings: App, tasks: list[str]) -> Iterator[str]:
    used = set(map(settings.rule_for, tasks))
    for rule in settings.tasks:
        if rule not in used:
            like = "".join(f", like {quoted(task)}" for task in difflib.get_close_matches(rule, tasks, n=1, cutoff=0.3))
            how = f"A task uses the first rule that matches its full name{like}."
            yield f"No task uses the rule {quoted(rule)} of `tasks`. {how}"
