"""`status` and the `pool` commands."""

import math
from typing import Annotated, Any

import typer

from ebbtide.cli.commands.options import AsJson, naming_flags
from ebbtide.cli.display import local_time, note, paragraph, print_json, print_records, table
from ebbtide.cli.session import session
from ebbtide.errors import BadInput
from ebbtide.model.cost import MAX_AMOUNT, format_amount

commands = typer.Typer()
pool = typer.Typer(help="Change a pool with no restart.", no_args_is_help=True)
commands.add_typer(pool, name="pool")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The pool.")]
_GAUGES = ("queued", "running", "pending", "instances", "terminating", "allocated_not_started", "over_quota")


def _summary(status: dict[str, Any]) -> str:
    if not status["ready"]:
        return "not ready"
    troubles = [
        f"pool {name} {'has a problem' if each['problems'] else 'is paused'}"
        for name, each in status["pools"].items()
        if each["problems"] or each["paused"]
    ]
    troubles += ["its processes have a problem"] if status["problems"] else []
    return f"running, but {', and '.join(troubles)}" if troubles else "ready"


def _cost(pool: dict[str, Any]) -> str:
    text = (
        f"costs {format_amount(pool['hourly_cost'])} an hour now, {format_amount(pool['cost_today'] or 0)} today (UTC)"
    )
    if budget := pool["budget"]:
        text += f", and {format_amount(budget['spent'])} of its {format_amount(budget['amount'])} a {budget['per']}"
    return text


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Show the pools, and whatever needs attention."""
    with session() as opened:
        opened.publish()
        found, deployment = opened.service.pools.status().as_json(), opened.deployment
    if as_json:
        print_json(found)
        return
    print(f"Deployment {deployment} is {_summary(found)}.\n")
    pools = found["pools"]
    table(("POOL", *map(str.upper, _GAUGES)), ((name, *(each[g] for g in _GAUGES)) for name, each in pools.items()))
    remarks = [problem["message"] for problem in found["problems"]]
    shown = {problem["reason"] for problem in found["problems"]}
    for name, each in pools.items():
        remarks += [f"{name}: {_cost(each)}"] if each["cost_today"] is not None or each["budget"] else []
        remarks += [f"{name}: paused"] if each["paused"] else []
        remarks += [f"{name}: {limit} is overridden to {value}" for limit, value in each["overrides"].items()]
        remarks += [f"{name}: {p['message']}" for p in each["problems"] if p["reason"] not in shown]
    if remarks:
        print("\n" + "\n".join(map(paragraph, remarks)))


@pool.command("set")
def set_limits(
    name: Name,
    min_idle: Annotated[int | None, typer.Option(min=0, max=10**6, metavar="N")] = None,
    max_instances: Annotated[int | None, typer.Option(min=0, max=10**6, metavar="N")] = None,
    budget: Annotated[
        float | None, typer.Option(min=0, max=MAX_AMOUNT, metavar="AMOUNT", help="For each of the budget's periods.")
    ] = None,
) -> None:
    """Override the file's limits until `pool reset`."""
    if budget is not None and math.isnan(budget):
        raise BadInput("expected a number", source="--budget")
    given = {"min_idle": min_idle, "max_instances": max_instances, "budget": budget}
    limits = {limit: value for limit, value in given.items() if value is not None}
    if not limits:
        raise BadInput("say what to set: give --min-idle, --max-instances or --budget")
    with session() as opened:
        opened.publish()
        with naming_flags(*limits):
            in_force = opened.service.pools.override(name, limits)
    if min_idle and min_idle > (most := in_force["max_instances"]):
        note(f"max_instances is {most}, so no more than that are kept warm.")
    note(
        f"Pool {name} has {' and '.join(f'{k} {v:.15g}' for k, v in limits.items())} until `ebbtide pool reset {name}`."
    )


@pool.command()
def reset(name: Name) -> None:
    """Go back to the file's limits."""
    with session() as opened:
        opened.publish()
        opened.service.pools.reset(name)
    note(f"Pool {name} has the file's limits.")


@pool.command()
def pause(name: Name) -> None:
    """Start no more jobs and launch nothing. Running jobs finish, and submits are accepted."""
    with session() as opened:
        opened.publish()
        opened.service.pools.pause(name)
    note(f"Pool {name} is paused until `ebbtide pool resume {name}`.")


@pool.command()
def resume(name: Name) -> None:
    """End a pause."""
    with session() as opened:
        opened.publish()
        opened.service.pools.resume(name)
    note(f"Pool {name} takes jobs.")


@pool.command()
def timeline(name: Name, as_json: AsJson = False) -> None:
    """Show who last changed the pool, and how."""
    with session() as opened:
        opened.publish()
        events = opened.service.pools.timeline(name)
    if as_json:
        print_records(events)
    else:
        table(("TIME", "STATE", "CHANGE"), ((local_time(event.at), event.state, event.message) for event in events))
