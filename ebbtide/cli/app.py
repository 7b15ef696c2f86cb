"""The commands, put together."""

import sys
from importlib import import_module
from typing import Annotated

import typer

from ebbtide.cli.commands.options import MisplacedApp
from ebbtide.cli.session import options

app = typer.Typer(
    help="Gives queued jobs the machines they need, and takes the machines away again.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_MODULES = "submit jobs rerun remove fetch instances pools cost stages services doctor tokens simulate"
# The other commands would add a twentieth to the time of `submit`, which scripts call in loops.
for name in ["submit"] if sys.argv[1:2] == ["submit"] else _MODULES.split():
    app.add_typer(import_module(f"ebbtide.cli.commands.{name}").commands)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import distributions

        print(next(each.version for name in ("ebbtide", "ebbtide-client") for each in distributions(name=name)))
        raise typer.Exit


@app.callback()
def _before_the_verb(
    context: typer.Context,
    config: Annotated[
        str | None, typer.Option(metavar="FILE", help="Default: $EBBTIDE_CONFIG, then ./ebbtide.yaml.")
    ] = None,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    celery_app: MisplacedApp = None,
) -> None:
    options.config, options.command = config, context.invoked_subcommand
