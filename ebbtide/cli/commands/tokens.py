"""The `token` commands."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from ebbtide.cli.commands.options import AsJson, naming_flags
from ebbtide.cli.display import local_time, note, print_json, print_records, table
from ebbtide.cli.session import load, session
from ebbtide.errors import BadInput

commands = typer.Typer()
token = typer.Typer()
commands.add_typer(token, name="token")

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose it is. Jobs and timelines show this.")]
_FLAGS = {"name": "NAME", "scope": "--scope", "pools": "--pool", "expires": "--expires"}


@token.callback(invoke_without_command=True)
def show(context: typer.Context) -> None:
    """Print the deployment's own token, which may do everything. Or manage named ones."""
    if context.invoked_subcommand is None:
        print(load().token)


@token.command()
def create(
    name: Name,
    scope: Annotated[str, typer.Option("--scope", metavar="SCOPE", help="read, submit or operate.")],
    pools: Annotated[list[str] | None, typer.Option("--pool", metavar="NAME", help="Default: every pool.")] = None,
    expires: Annotated[str, typer.Option(metavar="DURATION", help="Like 90d.")] = "never",
    as_json: AsJson = False,
) -> None:
    """Create a named token and print it. It cannot be shown again."""
    from ebbtide.model.tokens import TokenSpec

    with naming_flags(**_FLAGS):
        spec = TokenSpec.parse({"name": name, "scope": scope, "pools": pools or None, "expires": expires}, BadInput)
    with session() as opened:
        opened.publish()
        with naming_flags(**_FLAGS):
            created = opened.service.tokens.create(spec)
    if as_json:
        print_json(created.as_json())
    else:
        print(created.token)
    note(f"Keep token {name} safe: it cannot be shown again.")


@token.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """List the named tokens."""
    with session() as opened:
        found = opened.service.tokens.find()
    if as_json:
        print_records(found)
        return
    rows = (
        (each.name, each.scope, ",".join(each.pools or ["*"]), local_time(each.created_at), _expiry(each.expires_at))
        for each in found
    )
    table(("NAME", "SCOPE", "POOLS", "CREATED", "EXPIRES"), rows)


def _expiry(at: datetime | None) -> str | None:
    if at is None:
        return "never"
    return "expired" if at <= datetime.now(UTC) else local_time(at)


@token.command()
def revoke(name: Name) -> None:
    """End a named token, its browsers' sessions and its open requests. Its jobs carry on."""
    with session() as opened:
        opened.service.tokens.revoke(name)
    note(f"Token {name} is revoked.")
