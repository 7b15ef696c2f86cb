"""The options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from ebbtide.errors import BadInput
from ebbtide.model.jobs.selection import Selection, parse_pairs, parse_states
from ebbtide.model.states import JOB_STATES

Id = Annotated[str, typer.Argument(metavar="ID", help="A unique prefix is enough.")]
Ids = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Unique prefixes are enough.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int | None, typer.Option(min=1, max=10**18, help="Show only the newest N.", metavar="N")]
Labels = Annotated[list[str] | None, typer.Option("--label", "-l", metavar="K=V", help="Only jobs with every label.")]
States = Annotated[list[str] | None, typer.Option("--state", metavar="STATE", help="Only jobs in one of these.")]
Pool = Annotated[str | None, typer.Option("--pool", metavar="NAME", help="Only this pool.")]
NameGlob = Annotated[str | None, typer.Option("--name", metavar="GLOB", help="Only jobs with such a name.")]
Since = Annotated[str | None, typer.Option(metavar="DURATION", help="Only jobs submitted this recently, like 12h.")]


def _point_to_up(app: str | None) -> None:
    if app is not None:
        raise BadInput("to take the place of `celery -A APP worker`, run `ebbtide up -A APP`", source="-A")


#: Refused with the right command, where the habit of `celery` puts it.
MisplacedApp = Annotated[str | None, typer.Option("--app", "-A", hidden=True, is_eager=True, callback=_point_to_up)]


@contextmanager
def naming_flags(*fields: str, **spelled_otherwise: str) -> Iterator[None]:
    """An error about one of these fields names its flag instead."""
    try:
        yield
    except BadInput as error:
        flags = {field: f"--{field.replace('_', '-')}" for field in fields} | spelled_otherwise
        if error.field and (flag := flags.get(str(error.field[0]))):
            raise type(error)(error.problem, source=flag) from None
        raise


def job_selection(
    labels: list[str] | None, states: list[str] | None, pool: str | None, name: str | None, since: str | None
) -> Selection:
    seconds = None if since is None else duration(since, "--since")
    with naming_flags("label", "state"):
        pairs, in_states = parse_pairs(labels, "label"), parse_states(states or (), JOB_STATES)
    return Selection(pairs, in_states, pool, name=name, since=seconds)


def require_choice(selection: Selection, ids: list[str] | None) -> None:
    if not ids and selection == Selection():
        raise BadInput("say which jobs: give ids, --label, --state, --pool, --name or --since")


def duration(text: str, option: str) -> float:
    from ebbtide.model.units import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise BadInput(str(error), source=option) from None
