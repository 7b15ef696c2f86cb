"""`instances`, `hold`, `release`, `drain`, `terminate` and `reap`."""

from collections import deque
from typing import TYPE_CHECKING, Annotated

import typer

from ebbtide.cli.commands.options import AsJson, Limit, Pool, duration
from ebbtide.cli.display import local_time, print_records, span, table
from ebbtide.cli.session import redis_session, session
from ebbtide.errors import BadInput

if TYPE_CHECKING:
    from ebbtide.model.instances.record import InstanceRecord
    from ebbtide.service.instances import Operation

commands = typer.Typer()

Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Unique prefixes are enough.")]


def _show(records: "list[InstanceRecord]") -> None:
    table(
        ("ID", "POOL", "TYPE", "STATE", "JOBS", "AGE", "REASON"),
        (
            (
                each.id,
                each.pool,
                each.type,
                each.state + (" (stuck)" if each.stuck else " (draining)" if each.draining and each.jobs else ""),
                len(each.jobs),
                span(each.created_at),
                each.reason,
            )
            for each in records
        ),
    )
    if held := [each for each in records if each.state == "held"]:
        print()
        table(
            ("HELD", "ADDRESS", "UNTIL", "FOLDER"),
            ((each.id, each.address, local_time(each.held_until) or "released", each.workdir) for each in held),
        )


@commands.command()
def instances(
    everything: Annotated[bool, typer.Option("--all", "-a", help="Include terminated instances.")] = False,
    pool: Pool = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List instances, oldest first."""
    with session() as opened:
        records = list(deque(opened.service.instances.find(pool, terminated_too=everything), limit))
    (print_records if as_json else _show)(records)


def _operate(operation: "Operation", prefixes: list[str]) -> None:
    with session() as opened:
        _show(opened.service.instances.operate(operation, prefixes))


@commands.command()
def hold(ids: Ids, length: Annotated[str, typer.Option("--for", help="Like 30m, or never.")] = "1h") -> None:
    """Keep instances for debugging. They take no new jobs and do not time out."""
    seconds = duration(length, "--for")
    if not seconds:
        raise BadInput("a hold of 0s would end at once; give a time like 1h, or use `ebbtide release`", source="--for")
    with session() as opened:
        _show(opened.service.instances.hold(ids, seconds))


@commands.command()
def release(ids: Ids) -> None:
    """End a hold."""
    _operate("release", ids)


@commands.command()
def drain(ids: Ids) -> None:
    """Let instances finish their jobs, then tear them down."""
    _operate("drain", ids)


@commands.command()
def terminate(
    ids: Ids,
    forget: Annotated[
        bool, typer.Option("--forget", help="Declare them gone with no confirmation. Their jobs rerun at once.")
    ] = False,
) -> None:
    """Tear instances down now.

    By default their jobs start again elsewhere, Celery tasks only with acks_late. `cancel` stops a job for good.
    """
    _operate("forget" if forget else "terminate", ids)


@commands.command()
def reap(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    strays: Annotated[bool, typer.Option("--strays", help="Also those with another store's id.")] = False,
    as_json: AsJson = False,
) -> None:
    """Tear down orphans now. They have our tags and no record. This also releases the brake."""
    from ebbtide.cli.orphans import reap_now

    with redis_session() as opened:
        opened.publish()
        reap_now(opened.runtime(), dry_run=dry_run, strays=strays, as_json=as_json)
