"""`rerun`."""

from typing import Annotated

import typer

from ebbtide.cli.commands.options import (
    Ids,
    Labels,
    NameGlob,
    Pool,
    Since,
    States,
    job_selection,
    naming_flags,
    require_choice,
)
from ebbtide.cli.display import note
from ebbtide.cli.session import session, warn_if_no_worker

commands = typer.Typer()


@commands.command()
def rerun(
    ids: Ids = None,
    label: Labels = None,
    state: States = None,
    pool: Pool = None,
    name: NameGlob = None,
    since: Since = None,
    cpu: Annotated[str | None, typer.Option(help="For the selected jobs, in place of what they had.")] = None,
    memory: Annotated[str | None, typer.Option(help="The same. Like 8Gi.")] = None,
    timeout: Annotated[str | None, typer.Option(help="The same. Like 2h.")] = None,
) -> None:
    """Run finished jobs again, with the jobs that their failure cancelled. Prints the new ids.

    They get their uploads as first sent. To run files that you have edited since, use `run` or `submit` again.
    """
    selection = job_selection(label, state, pool, name, since)
    require_choice(selection, ids)
    given = {"cpu": cpu, "memory": memory, "timeout": timeout}
    overrides = {field: value for field, value in given.items() if value is not None}
    with session() as opened:
        with naming_flags(*overrides):
            new_ids = opened.service.jobs.rerun_matching(selection, ids or (), overrides)
        if not new_ids:
            note("Nothing was left to rerun.")
            return
        print("\n".join(new_ids), flush=True)
        note(f"Jobs queued: {len(new_ids)}. Any uploads are as first sent; to run edited files, submit again.")
        warn_if_no_worker(opened.service, "queued jobs wait")
