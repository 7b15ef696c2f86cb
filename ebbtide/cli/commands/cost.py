"""`cost`."""

from typing import Annotated

import typer

from ebbtide.cli.commands.options import AsJson, Pool, naming_flags
from ebbtide.cli.display import print_json
from ebbtide.cli.session import session

commands = typer.Typer()


@commands.command()
def cost(
    since: Annotated[str, typer.Option(metavar="WHEN", help="This long ago, or a time like 2027-01-31T18:00Z.")] = "7d",
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Default: now.")] = None,
    by: Annotated[str, typer.Option(metavar="WHAT", help="pool, type, name or label:NAME.")] = "pool",
    pool: Pool = None,
    as_json: AsJson = False,
) -> None:
    """Show what the instances have cost, as estimated from their types' prices."""
    from ebbtide.cli.cost_report import print_cost_report

    with session() as opened:
        opened.publish()
        with naming_flags("since", "until", "by"):
            report = opened.service.cost.report(since=since, until=until, by=by, pool=pool)
    if as_json:
        print_json(report.as_json())
    else:
        print_cost_report(report)
