"""`doctor` and `health`."""

from typing import Annotated

import typer

from ebbtide.cli.commands.options import AsJson
from ebbtide.cli.display import paragraph, print_json
from ebbtide.cli.session import load, redis_session
from ebbtide.errors import BadInput, Unavailable

commands = typer.Typer()


@commands.command()
def doctor(
    as_json: AsJson = False,
    app: Annotated[str | None, typer.Option("--app", "-A", help="Check this application too, as for `up`.")] = None,
    queues: Annotated[str | None, typer.Option("--queues", "-Q", help="Its queues.")] = None,
) -> None:
    """Check the configuration, Redis, the processes, pools and applications. Exits 1 if something is wrong."""
    from dataclasses import asdict

    from ebbtide.cli.doctor.checks import findings
    from ebbtide.cli.worker_flags import with_app

    if queues and not app:
        raise BadInput("these are an application's queues; name it with -A APP", source="-Q")
    found = []
    loaded, discovered = with_app(load(), app, queues) if app else (load(), {})
    with redis_session(loaded) as opened:
        for finding in findings(opened, discovered):
            found.append(finding)
            if not as_json:
                print(f"{finding.level:<8} {finding.subject}: {paragraph(finding.message)}", flush=True)
    if as_json:
        print_json(list(map(asdict, found)))
    raise typer.Exit(any(finding.level == "problem" for finding in found))


@commands.command()
def health(role: Annotated[str, typer.Argument(help="worker, beat or gateway.")]) -> None:
    """Exit 0 if a process of this role is at work on this host. For containers' health checks."""
    import socket

    from ebbtide.model.fields import unknown
    from ebbtide.model.status import ROLES

    if role not in ROLES:
        raise BadInput(unknown("role", role, ROLES))
    with redis_session() as opened:
        processes = opened.service.pools.status().processes
    if not any(each.role == role and each.id.endswith(f"@{socket.gethostname()}") for each in processes):
        raise Unavailable(f"no {role} on this host has reached Redis for ten seconds. See its log.")
