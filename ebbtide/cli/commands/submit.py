"""`run` and `submit`."""

import math
import os
from datetime import timedelta
from typing import Annotated

import typer

from ebbtide.cli.commands.options import duration
from ebbtide.errors import BadInput
from ebbtide.model.jobs.references import ID_OR_PREFIX
from ebbtide.model.jobs.selection import parse_pairs

commands = typer.Typer()

_RUN = """Run a command, stream its output and exit with its code.

Ctrl-C cancels it. With no redis_url and nothing running, a deployment is started for this run."""


def _start(start_at: str | None, start_in: str | None) -> str | timedelta | None:
    if start_in is None:
        return start_at
    if start_at is not None:
        raise BadInput("give only one of --start-at and --start-in")
    if (seconds := duration(start_in, "--start-in")) == math.inf:
        raise BadInput("the job would never start; give a time like 2h", source="--start-in")
    return timedelta(seconds=seconds)


def _jobs(given: list[str] | None, option: str) -> list[str] | None:
    """A value can hold several ids, as `submit` prints them. A name can hold spaces."""
    jobs: list[str] = []
    for value in given or ():
        if not (words := value.split()):
            raise BadInput("this names no job; if it is from a `submit`, that printed no id", source=option)
        jobs += words if all(map(ID_OR_PREFIX.fullmatch, words)) else [value]
    return jobs or None


@commands.command("submit", help="Queue jobs and print their ids.", context_settings={"allow_interspersed_args": False})
@commands.command("run", help=_RUN, context_settings={"allow_interspersed_args": False})
def submit(
    context: typer.Context,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...", show_default=False)] = None,
    shell: Annotated[str | None, typer.Option(metavar="TEXT", help="A command for the pool's shell.")] = None,
    file: Annotated[
        str | None,
        typer.Option(
            "--file",
            "-f",
            metavar="FILE",
            help="A batch: YAML, JSON, JSON Lines or one command a line. Other options are its defaults.",
        ),
    ] = None,
    name: Annotated[str | None, typer.Option(help="A name to show.")] = None,
    pool: Annotated[str | None, typer.Option(help="Default: default_pool, or the only pool.")] = None,
    cpu: Annotated[str | None, typer.Option(help="Like 2, 0.5 or 500m. Default: 1.")] = None,
    memory: Annotated[str | None, typer.Option(help="Like 512Mi or 4Gi.")] = None,
    memory_up_to: Annotated[
        str | None, typer.Option(metavar="SIZE", help="When out of memory, rerun with twice as much, up to this.")
    ] = None,
    gpus: Annotated[str | None, typer.Option(metavar="N", help="Default: 0.")] = None,
    workdir: Annotated[str | None, typer.Option(help="Default on this host: the current folder.")] = None,
    env: Annotated[list[str] | None, typer.Option("--env", "-e", metavar="K=V", help="Repeatable.")] = None,
    secret: Annotated[
        list[str] | None, typer.Option(metavar="VAR=NAME", help="Sets a variable from a pool's secret. Repeatable.")
    ] = None,
    label: Annotated[list[str] | None, typer.Option("--label", "-l", metavar="K=V", help="Repeatable.")] = None,
    priority: Annotated[str | None, typer.Option(metavar="N", help="Higher goes first. Default: 0.")] = None,
    timeout: Annotated[str | None, typer.Option(help="For each attempt, like 90s or 2h.")] = None,
    retries: Annotated[str | None, typer.Option(metavar="N", help="Reruns after a failure. Default: 0.")] = None,
    retry_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FAILURE", help="What --retries covers: exit codes, out_of_memory, timed_out. Repeatable."
        ),
    ] = None,
    max_interruptions: Annotated[
        str | None, typer.Option(metavar="N", help="Reruns after losing the instance. Default: 3.")
    ] = None,
    start_at: Annotated[
        str | None, typer.Option(metavar="TIME", help="It starts no sooner. Like 2027-01-31T09:00:00Z.")
    ] = None,
    start_in: Annotated[str | None, typer.Option(metavar="DURATION", help="The same, from now. Like 2h.")] = None,
    after: Annotated[
        list[str] | None, typer.Option(metavar="JOB", help="It starts once that job has succeeded. Repeatable.")
    ] = None,
    after_any: Annotated[
        list[str] | None, typer.Option(metavar="JOB", help="It starts once that job has ended, in any way.")
    ] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", metavar="JOB", help="As --after, with its outputs in inputs/JOB/.")
    ] = None,
    count: Annotated[str | None, typer.Option(metavar="N", help="An array of N jobs, each with EBBTIDE_INDEX.")] = None,
    each: Annotated[
        str | None, typer.Option(metavar="FILE", help="An array with a job for each line, as EBBTIDE_ITEM.")
    ] = None,
    max_parallel: Annotated[str | None, typer.Option(metavar="N", help="Of an array's jobs.")] = None,
    key: Annotated[str | None, typer.Option(help="Submitting the same key again returns the same job.")] = None,
    delay: Annotated[
        list[str] | None, typer.Option(metavar="STAGE=DURATION", help="Overrides a stage's delay. Repeatable.")
    ] = None,
    on_done: Annotated[
        str | None, typer.Option(metavar="TASK", help="A Celery task that gets the final record.")
    ] = None,
    webhook: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the configuration's webhooks, which gets it instead.")
    ] = None,
    image: Annotated[str | None, typer.Option(help="Run it in a container of this image.")] = None,
    entrypoint: Annotated[str | None, typer.Option(help="Replaces the image's.")] = None,
    upload: Annotated[
        list[str] | None, typer.Option(metavar="PATH[:DEST]", help="A file or folder for the job's folder. Repeatable.")
    ] = None,
    output: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="What to keep from the job's folder, which starts empty. Repeatable."),
    ] = None,
    scratch: Annotated[bool, typer.Option("--scratch", help="Start in an empty folder, on this host too.")] = False,
    stdin: Annotated[bool, typer.Option("--stdin", "-i", help="Pass standard input to the job: up to 1 MiB.")] = False,
) -> None:
    if context.info_name == "submit":
        # Looking for them reads every installed package. `run` leaves this alone, since its jobs would inherit it.
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from ebbtide.cli import standard_input
    from ebbtide.cli.job_request import JobRequest

    if [bool(command), shell is not None, file is not None].count(True) != 1:
        raise BadInput(
            f"give exactly one of `-- COMMAND`, --shell and --file, like `{context.command_path} -- echo hi`"
        )
    if file is not None and key is not None:
        raise BadInput("one key cannot serve a whole batch; give each job its own `key`", source="--key")
    if webhook is not None and on_done is not None:
        raise BadInput("give only one of --on-done and --webhook")
    if stdin and file == "-":
        raise BadInput("standard input already holds the batch; give each job a `stdin` field", source="--stdin")
    if each == "-" and (stdin or file == "-"):
        raise BadInput("standard input cannot hold the items too; put them in a file", source="--each")
    fields = {
        "command": command or shell,
        "name": name,
        "pool": pool,
        "cpu": cpu,
        "memory": memory,
        "memory_up_to": memory_up_to,
        "gpus": gpus,
        "workdir": workdir,
        "env": parse_pairs(env, "--env") or None,
        "secrets": parse_pairs(secret, "--secret") or None,
        "on_done": on_done if webhook is None else {"webhook": webhook},
        "labels": parse_pairs(label, "--label") or None,
        "priority": priority,
        "timeout": timeout,
        "retries": retries,
        "retry_on": retry_on or None,
        "max_interruptions": max_interruptions,
        "start_at": _start(start_at, start_in),
        "after": _jobs(after, "--after"),
        "after_any": _jobs(after_any, "--after-any"),
        "inputs": _jobs(inputs, "--input"),
        "count": count,
        "each": each,
        "max_parallel": max_parallel,
        "key": key,
        "delays": parse_pairs(delay, "--delay") or None,
        "image": image,
        "entrypoint": entrypoint,
        "upload": upload or None,
        "outputs": output or None,
        "scratch": scratch or None,
        "stdin": standard_input.read_for_job() if stdin else None,
    }
    request = JobRequest({field: value for field, value in fields.items() if value is not None}, file)
    # Input that has been read leaves nothing to warn of.
    warned = standard_input.warn_if_ignored()
    if context.info_name == "submit":
        from ebbtide.cli import queueing

        queueing.submit(request)
        return
    from ebbtide.cli import running

    code = running.run(request)
    if not warned:
        # Whatever writes to it may have been slow to start.
        standard_input.warn_if_ignored()
    raise typer.Exit(code)
