"""The command line. Its modules import the rest of Ebbtide only inside commands, so that `--help` is quick."""

import os
import sys
from typing import Annotated

import typer

from ebbtide.cli import instances, jobs, pools, services, simulate, stages, submit
from ebbtide.cli.session import options
from ebbtide.errors import BadInput, EbbtideError, WaitTimeout

app = typer.Typer(
    help="Gives queued jobs the machines they need, and takes the machines away again.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (submit, jobs, instances, pools, stages, services, simulate):
    app.add_typer(module.commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("ebbtide"))
        raise typer.Exit


@app.callback()
def _before_the_verb(
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="Default: $EBBTIDE_CONFIG, then ./ebbtide.yaml.")
    ] = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    options.config = config


def main() -> None:
    try:
        app(prog_name="ebbtide")
    except EbbtideError as error:
        partial = f" The first {len(error.accepted)} jobs were queued." if error.accepted else ""
        print(f"ebbtide: {error}{partial}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput) else 124 if isinstance(error, WaitTimeout) else 125)
    finally:
        try:
            sys.stdout.flush()
        except BrokenPipeError:
            # Keeps Python from complaining at exit after `| head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
