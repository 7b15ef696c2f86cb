"""`fetch`."""

from typing import Annotated

import typer

from ebbtide.cli.commands.options import Id
from ebbtide.cli.session import session
from ebbtide.files.paths import expanded

commands = typer.Typer()


@commands.command()
def fetch(
    id_: Id,
    folder: Annotated[str, typer.Argument(metavar="[DIR]", help="It is made if need be.")] = ".",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files that differ, and name them.")] = False,
) -> None:
    """Download a job's outputs."""
    from ebbtide.cli.fetching import fetch_and_report

    with session() as opened:
        service = opened.service
        fetch_and_report(service, service.jobs.resolve(id_), expanded(folder), overwrite=overwrite)
