"""`ps`, `describe`, `logs`, `wait` and `cancel`."""

from typing import TYPE_CHECKING, Annotated

import typer

from ebbtide.cli.commands.options import (
    AsJson,
    Id,
    Ids,
    Labels,
    Limit,
    NameGlob,
    Pool,
    Since,
    States,
    duration,
    job_selection,
    require_choice,
)
from ebbtide.cli.display import note, print_json, print_records, span, table, write_output
from ebbtide.cli.session import session, warn_if_no_worker
from ebbtide.errors import BadInput

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ebbtide.model.jobs.record import JobRecord

commands = typer.Typer()


def _show(jobs: "Iterable[JobRecord]", as_json: bool) -> None:
    if as_json:
        print_records(jobs)
        return
    table(
        ("ID", "NAME", "POOL", "STATE", "EXIT", "AGE", "RAN", "REASON"),
        (
            (
                job.id,
                job.name,
                job.pool,
                job.state,
                job.exit_code,
                span(job.submitted_at),
                None if job.state == "queued" else span(job.started_at, job.finished_at),
                job.reason,
            )
            for job in jobs
        ),
    )


@commands.command()
def ps(
    everything: Annotated[bool, typer.Option("--all", "-a", help="Include finished jobs.")] = False,
    label: Labels = None,
    state: States = None,
    pool: Pool = None,
    name: NameGlob = None,
    since: Since = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List unfinished jobs, oldest first. With -a or --state, finished ones too."""
    selection = job_selection(label, state, pool, name, since)
    with session() as opened:
        jobs = list(opened.service.jobs.find(selection, finished_too=everything or bool(state), newest=limit))
    _show(jobs, as_json)
    if not (jobs or everything or state or as_json):
        note("No unfinished job matches. Add -a for those that have finished.")


@commands.command()
def describe(id_: Id, as_json: AsJson = False) -> None:
    """Show a job or an instance: its timeline, and why it waits."""
    from ebbtide.cli.description import print_description

    with session() as opened:
        description = opened.service.describe(id_)
    if as_json:
        print_json(description.as_json())
    else:
        print_description(description)


@commands.command()
def logs(
    id_: Id,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the job ends.")] = False,
    attempt: Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="Default: the last.")] = None,
) -> None:
    """Print a job's stdout and stderr, each to its own stream."""
    with session() as opened:
        jobs = opened.service.jobs
        job = jobs.get(jobs.resolve(id_))
        if not follow or job.finished:
            write_output(jobs.output(job.id, attempt))
        elif attempt:
            write_output(jobs.follow(job.id, attempt, attempt))
        else:
            write_output(jobs.follow(job.id, max(1, job.attempts)))


@commands.command()
def wait(
    ids: Ids = None,
    timeout: Annotated[str, typer.Option(help="Like 90s. Then exits 124, and the jobs carry on.")] = "never",
    label: Labels = None,
    state: States = None,
    pool: Pool = None,
    name: NameGlob = None,
    since: Since = None,
    as_json: AsJson = False,
) -> None:
    """Wait for jobs to end. Exits 1 if any failed or was cancelled."""
    selection, seconds = job_selection(label, state, pool, name, since), duration(timeout, "--timeout")
    require_choice(selection, ids)
    with session() as opened:
        chosen = opened.service.jobs.select(selection, ids or (), finished_too=True, rerun_too=False)
        if not chosen:
            raise BadInput("no job matches; see `ebbtide ps -a`")
        warn_if_no_worker(opened.service, "queued jobs wait")
        ended = {job.id: job for job in opened.service.jobs.wait(chosen, seconds)}
    _show((ended[id_] for id_ in chosen), as_json)
    raise typer.Exit(0 if all(job.state == "succeeded" for job in ended.values()) else 1)


@commands.command()
def cancel(
    ids: Ids = None,
    label: Labels = None,
    state: States = None,
    pool: Pool = None,
    name: NameGlob = None,
    since: Since = None,
) -> None:
    """Cancel jobs, and print the ids of those that had not ended."""
    selection = job_selection(label, state, pool, name, since)
    require_choice(selection, ids)
    with session() as opened:
        jobs = opened.service.jobs
        cancelled = jobs.cancel(jobs.select(selection, ids or (), finished_too=False))
    if cancelled:
        print("\n".join(cancelled))
    else:
        note("Nothing was left to cancel.")
