"""`up`, `down`, and the commands that run one service each."""

import re
import sys
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from ebbtide.cli.commands.options import MisplacedApp
from ebbtide.cli.display import note
from ebbtide.cli.session import load, redis_session
from ebbtide.errors import BadInput, Unavailable
from ebbtide.model.queues import FAMILIES

if TYPE_CHECKING:
    from ebbtide.files.config_file import LoadedConfig
    from ebbtide.model.config import Flower
    from ebbtide.model.instances.record import InstanceRecord

commands = typer.Typer()


def _wants_flower(flower: "Flower") -> bool:
    from ebbtide.workers.ports import bind

    try:
        if flower.enabled:
            bind(flower.listen, "flower.listen").close()
    except Unavailable as error:
        # The default port often belongs to the user's own Flower.
        if "listen" in flower.model_fields_set:
            raise
        note(f"Flower is left out: {error}")
        return False
    return flower.enabled


def _load_with_app(app: str | None, queues: str | None, hostname: str | None, flags: list[str]) -> "LoadedConfig":
    if app is None:
        if given := "-Q" if queues else "-n" if hostname else flags and flags[0]:
            raise BadInput("`up` takes a Celery worker's flags only with -A APP; see `ebbtide up --help`", source=given)
        return load()
    from ebbtide.cli.worker_flags import with_app

    loaded, discovered = with_app(load(), app, queues, hostname, flags)
    for name, found in discovered.items():
        for warning in found.warnings():
            note(f"{name}: {warning}")
    return loaded


class _WithWorkerFlags(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Splits a short flag from its value, or the `n` of `-linfo` would be -n, and the `h` of `-Pthreads` -h."""
        words = []
        for word in args:
            words += [word[:2], word[2:]] if re.match("-[bcflsIOPSX].", word) else [word]
        return super().parse_args(ctx, words)


@commands.command(cls=_WithWorkerFlags, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def up(
    context: typer.Context,
    app: Annotated[
        str | None, typer.Option("--app", "-A", help="Run this Celery application's tasks, with the PATH's python3.")
    ] = None,
    queues: Annotated[
        str | None, typer.Option("--queues", "-Q", help="Its queues, with commas. Default: those that it declares.")
    ] = None,
    hostname: Annotated[str | None, typer.Option("--hostname", "-n", help="The worker name that it sees.")] = None,
) -> None:
    """Run a worker, beat, the gateway, Flower and, if needed, Redis.

    Ctrl-C tears down idle instances and leaves running jobs for the next `up`.

    With -A it replaces `celery -A APP worker`, and also takes that command's -c, -l, -E, -X, --time-limit and
    --max-tasks-per-child. For its other flags, it says what to use.
    """
    import logging

    from ebbtide.files.certificates import check_certificate
    from ebbtide.workers.logs import log_to_stderr
    from ebbtide.workers.ports import bind
    from ebbtide.workers.reachability import check_gateway_url
    from ebbtide.workers.supervisor.children import Supervisor
    from ebbtide.workers.supervisor.lock import SupervisorLock

    loaded = _load_with_app(app, queues, hostname, context.args)
    with redis_session(loaded) as opened, ExitStack() as stack:
        log_to_stderr("up", loaded.config.log_format)
        check_gateway_url(loaded)
        check_certificate(loaded.config.gateway.tls)
        if loaded.embedded:
            stack.enter_context(SupervisorLock(loaded).as_up())
        bind(loaded.config.gateway.listen, "gateway.listen").close()
        roles = ["worker", "gateway", "beat"] + ["flower"] * _wants_flower(loaded.config.flower)
        supervisor = Supervisor(loaded, roles)
        say = note if loaded.config.log_format == "text" else logging.getLogger(__name__).info
        say(f"Starting deployment {loaded.config.deployment} on Redis at {opened.store.connection.address}.")
        say(f"The console is at {loaded.config.gateway.agent_url}. Sign in with what `ebbtide token` prints.")
        supervisor.run()
        say(supervisor.wind_down())


@commands.command()
def down(
    deployment: Annotated[str | None, typer.Argument(help="Required with a redis_url.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Pause the pools, cancel all jobs, and tear down all instances.

    Celery tasks that have not started stay queued, and no more are taken from their broker.
    """
    from ebbtide.control.settle import await_gone

    loaded = load()
    name = loaded.config.deployment
    if deployment is None and not loaded.embedded:
        raise BadInput(f"this Redis may be shared, so name the deployment: `ebbtide down {name}`")
    if deployment not in (None, name):
        raise BadInput(
            f"the configured deployment is {name!r}, not {deployment!r}; check --config and EBBTIDE_DEPLOYMENT"
        )
    with redis_session(loaded) as opened:
        service = opened.service
        pools = service.pools.status().pools
        jobs, instances = (sum(each.queued + each.running for each in pools.values()), len(service.instances.find()))
        if not yes and (jobs or instances):
            if not sys.stdin.isatty():
                raise BadInput(f"this would end {jobs} jobs and {instances} instances; pass -y to go ahead")
            typer.confirm(f"Cancel {jobs} jobs and tear down {instances} instances of {name}?", abort=True, err=True)
        cancelled, ids = service.pools.shut_down()
        reported = set[str]()

        def report_stuck(left: "list[InstanceRecord]") -> None:
            for instance in left:
                if instance.stuck and instance.id not in reported:
                    reported.add(instance.id)
                    note(f"Still waiting for {instance.id}. {instance.message}")

        if ids:
            note(f"Waiting for instances to be confirmed gone: {len(ids)}.")
        await_gone(opened.runtime(), ids, watch=report_stuck)
    note(
        f"Jobs cancelled: {len(cancelled)}. Instances gone: {len(ids)}. "
        "The pools are paused until `ebbtide pool resume NAME` or the next `ebbtide up`."
    )


def _serve(role: str, families: tuple[str, ...] = FAMILIES, *, local: bool = True) -> None:
    from ebbtide.workers.services import run_service

    run_service(role, load(), families, local=local)


@commands.command()
def worker(
    queues: Annotated[str, typer.Option("--queues", "-Q", help="The task families to serve.")] = ",".join(FAMILIES),
    no_local: Annotated[bool, typer.Option("--no-local", help="Never run `local` pools on this host.")] = False,
    app: MisplacedApp = None,
) -> None:
    """Run one of Ebbtide's own workers. For your application's, see `up`."""
    from ebbtide.model.fields import unknown

    families = tuple(dict.fromkeys(name.strip() for name in queues.split(",")))
    for family in set(families) - set(FAMILIES):
        raise BadInput(unknown("queue", family, FAMILIES), source="--queues")
    _serve("worker", families, local=not no_local)


@commands.command()
def beat() -> None:
    """Run Celery beat, which sends the tick and the sweeps."""
    _serve("beat")


@commands.command()
def gateway() -> None:
    """Run the HTTP server for agents, applications and the console."""
    _serve("gateway")


@commands.command()
def flower() -> None:
    """Run Flower, Celery's dashboard."""
    _serve("flower")
