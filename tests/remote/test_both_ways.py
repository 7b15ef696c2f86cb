"""The clients and the CLI do the same through Redis and through the gateway."""

import asyncio
import json
import os
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import pytest
from typer.testing import CliRunner

from ebbtide import AsyncClient, Client, EbbtideError, InvalidJob, KeyConflict, NotFound, WaitTimeout
from ebbtide.cli.app import app
from ebbtide.errors import BadInput
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("remote")

CLOSED = {"command": "true", "pool": "closed"}


@pytest.fixture
def client(way):
    with Client() as client:
        yield client


def command(*args):
    """Runs it in this process, which is far cheaper. An error's class decides the exit code."""
    result = CliRunner().invoke(app, args)
    if isinstance(error := result.exception, EbbtideError):
        return type(error), str(error)
    assert isinstance(error, SystemExit | None), result.exc_info
    return result.exit_code, result.stdout, result.stderr


def test_a_job_is_submitted_awaited_and_read(served, client):
    script = 'cat; echo "$A" >&2; echo [1.5] > "$EBBTIDE_RESULT"; exit 3'
    fields = {"env": {"A": Path("/é b")}, "timeout": timedelta(minutes=5), "cpu": 0.5, "start_at": timedelta(0)}
    job = client.submit(("sh", "-c", script), stdin=b"\xff\0" * 2**19, **fields)
    record = job.wait(60)
    assert (record.state, record.exit_code, record.result, record.cpu) == ("failed", 3, [1.5], 0.5)
    assert record == served.client.get(job.id).record() == client.get(job.id[:10]).record()
    assert (job.logs("stdout"), job.logs("stderr", attempt=1)) == (b"\xff\0" * 2**19, "/é b\n".encode())
    assert pickle.loads(pickle.dumps(job)).finished_at == record.finished_at
    assert job.cancel() is False


def test_a_batch_is_awaited_as_it_ends(client):
    start = datetime.now(UTC) + timedelta(days=1)
    *quick, later = client.submit_many([*[{"command": "true"}] * 3, {"command": "true", "start_at": start}])
    ended = list(client.as_completed(quick, 60))
    with pytest.raises(WaitTimeout, match="1 of 4"):
        list(client.as_completed([*quick, later], timeout=0))
    assert ({each.id for each in ended}, later.reason) == ({job.id for job in quick}, "waiting_for_time")
    assert (later.cancel(), later.wait(60).state, client.submit_many([])) == (True, "cancelled", [])


def test_a_key_is_the_same_job_either_way(served, client):
    fields = CLOSED | {"key": "both", "memory": "1.5Gi", "stdin": "é", "delays": {"timeout": "90s"}, "on_done": "a.b"}
    assert client.submit(**fields) == served.client.submit(**fields)
    with pytest.raises(KeyConflict, match=r"jobs\[1\]: key: 'both' belongs to job") as raised:
        client.submit_many([CLOSED, fields | {"cpu": 2}])
    assert (raised.value.index, raised.value.field) == (1, ("key",))


def test_files_pass_through_a_pipeline_that_is_rerun(served, client):
    Path("in").write_bytes(data := Random(1).randbytes(2**21))
    first = client.submit(f"cp in out; test -e {Path.cwd()}/fixed", upload=["in"], outputs=["out"])
    second = client.submit("cp inputs/*/out last", inputs=[first], outputs=["last"])
    assert second.wait(60).reason == "dependency_failed"
    Path("fixed").touch()
    code, printed, _ = command("rerun", first.id, "--memory", "1Mi")
    ids = printed.split()
    assert (code, [client.get(id_).wait(60).rerun_of for id_ in ids]) == (0, [first.id, second.id])
    assert [path.read_bytes() for path in client.get(ids[1]).fetch("back")] == [data]
    assert (client.get(ids[0]).memory, client.get(ids[1]).rerun(timeout=timedelta(1)).wait(60).exit_code) == (2**20, 0)


def test_the_asynchronous_client(way):
    async def main():
        async with AsyncClient() as client:
            queued, job = await client.submit(**CLOSED), await client.submit("echo hi")
            waits = [asyncio.create_task(each.wait(60)) for each in (queued, job, queued)]
            assert ((await waits[1]).exit_code, await job.logs()) == (0, b"hi\n")
            with pytest.raises(WaitTimeout):
                await queued.wait(0.05)
            with pytest.raises(NotFound):
                await anext(client.as_completed(["f" * 16]))
            assert await queued.cancel()
            assert [each.state for each in await asyncio.gather(*waits)] == ["cancelled", "succeeded", "cancelled"]

    asyncio.run(main())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_client_is_shared_between_threads_and_across_a_fork(client):
    jobs = client.submit_many(CLOSED | {"name": str(n)} for n in range(8))

    def reads_its_own(index):
        return all(jobs[index].name == str(index) for _ in range(10))

    if not (child := os.fork()):
        try:
            os._exit(not reads_its_own(0))
        finally:
            os._exit(2)
    with ThreadPoolExecutor(7) as threads:
        assert all(threads.map(reads_its_own, range(1, 8)))
    assert os.waitpid(child, 0)[1] == 0
    assert all(job.cancel() for job in jobs)


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (InvalidJob, lambda client: client.submit("true", memory="512m")),
        (InvalidJob, lambda client: client.submit("true", env={"A": {1, 2}})),
        (InvalidJob, lambda client: client.submit("true", pool="closd")),
        (InvalidJob, lambda client: client.submit("true", workdir="here")),
        (InvalidJob, lambda client: client.submit("a" * 2**21)),
        (InvalidJob, lambda client: client.submit_many([CLOSED, CLOSED | {"cpu": 64}])),
        (InvalidJob, lambda client: client.submit_many([CLOSED, "true"])),
        (InvalidJob, lambda client: client.submit("true", count=2)),
        (InvalidJob, lambda client: client.submit_many([CLOSED | {"name": "a", "after": "a"}])),
        (InvalidJob, lambda client: client.submit("true", upload=[{"sha256": "0" * 64, "dest": "."}])),
        (NotFound, lambda client: client.submit(**CLOSED, key="logs").fetch()),
        (InvalidJob, lambda client: client.submit(**CLOSED, key="logs").rerun()),
        (NotFound, lambda client: client.get("a/../b?")),
        (NotFound, lambda client: client.get("")),
        (NotFound, lambda client: list(client.as_completed(["f" * 16]))),
        (BadInput, lambda client: client.submit(**CLOSED, key="logs").logs(attempt=2)),
        (BadInput, lambda client: client.submit(**CLOSED, key="logs").logs("both")),
    ],
)
def test_errors_are_the_same(laptop, kind, call):
    def error(way):
        laptop(way)
        with Client() as client, pytest.raises(kind) as raised:
            call(client)
        return type(raised.value), str(raised.value), raised.value.field, getattr(raised.value, "index", None)

    assert error("gateway") == error("redis")


@pytest.fixture(scope="module")
def ended(served):
    """Some finished jobs, and an instance that is gone, so that what commands print stays still."""
    commands = ["echo out; echo err >&2", "echo $EBBTIDE_ATTEMPT; exit 1"]
    jobs = served.client.submit_many(
        {"command": each, "name": f"ended {n}", "retries": 1, "labels": {"t": "ended=é"}}
        for n, each in enumerate(commands)
    )
    good, bad = (job.wait(60) for job in jobs)
    served.store.instances.operate("terminate", [good.instance])
    until(lambda: served.store.instances.get(good.instance).state == "terminated")
    return {"good": good.id, "bad": bad.id, "instance": good.instance}


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("ps -a --json -l t=ended=é", 0),
        ("ps --json --state failed,succeeded --name ended* --since 1h --limit 1 --pool default", 0),
        ("ps --json -l t=ended=é", 0),
        ("ps --pool=", NotFound),
        (f"ps --limit {2**63}", 2),
        ("describe {bad}", 0),
        ("describe {good} --json", 0),
        ("describe {instance}", 0),
        ("describe in-/", NotFound),
        ("logs {good}", 0),
        ("logs {bad} --attempt 1 -f", 0),
        ("logs {bad} --attempt 3", BadInput),
        ("wait --json -l t=ended=é", 1),
        ("wait --json {good} {good}", 0),
        ("wait -l t=none", BadInput),
        ("cancel {good}", 0),
        ("cancel --pool=", NotFound),
        ("instances -a --json --pool default", 0),
        ("instances --pool other", NotFound),
        ("hold {instance}", BadInput),
        ("drain {instance} in-none", NotFound),
        ("rerun {good} --memory 512m", InvalidJob),
        ("cost --by name --since 2020-01-01T00:00Z --until 2020-01-02T00:00Z", 0),
        ("cost --by colour", BadInput),
        ("cost --pool other", NotFound),
        ("token create a --scope read --pool other", BadInput),
        ("token revoke a/b", NotFound),
        ("stages", 0),
        ("pool pause a/b", NotFound),
        ("pool set closed --min-idle 1", 0),
        ("pool reset closed", 0),
    ],
)
def test_commands_print_the_same(laptop, ended, line, outcome):
    printed = []
    for way in ("redis", "gateway"):
        laptop(way)
        printed.append(command(*line.format(**ended).split()))
    assert (printed[1], printed[1][0]) == (printed[0], outcome)


def test_pools_and_instances_are_operated(served, way):
    def state():
        return served.store.instances.get(instance).state

    assert command("pool", "pause", "closed")[0] == 0
    assert command("status")[1].startswith("Deployment default is ")
    assert json.loads(command("status", "--json")[1])["pools"]["closed"]["paused"]
    command("pool", "resume", "closed")
    assert not served.pool("closed")["paused"]
    instance = served.client.submit("true").wait(60).instance
    assert ("HELD" in command("hold", instance[:10], "--for", "never")[1], state()) == (True, "held")
    assert [each["id"] for each in json.loads(command("instances", "--json")[1])] == [instance]
    assert (command("release", instance)[0], state()) == (0, "idle")
    command("drain", instance)
    until(lambda: state() == "terminated")


def test_tokens_are_managed(way):
    code, token, _ = command("token", "create", "either-way", "--scope", "read", "--pool", "closed", "--expires", "1h")
    listed = {each["name"]: each["pools"] for each in json.loads(command("token", "list", "--json")[1])}
    assert (code, len(token.split()), listed["either-way"]) == (0, 1, ["closed"])
    assert [command("token", "revoke", "either-way")[0] for _ in range(2)] == [0, NotFound]


def test_run_streams_output_and_exits_with_the_jobs_code(served, way):
    done = served.cli(
        "run", "--retries", "1", "--shell", "echo out$EBBTIDE_ATTEMPT; echo err >&2; exit 7", code=7, **way
    )
    assert (done.stdout, done.stderr.count("err\n")) == ("out1\nout2\n", 2)


def test_interrupting_run_cancels_its_batch(served, way):
    (way["cwd"] / "jobs.yaml").write_text("- {command: sleep 600, name: ~}\n- {command: 'true', pool: closed}\n")
    running = served.spawn("run", "--file", "jobs.yaml", **way)
    jobs = [served.client.get(running.stdout.readline().decode().strip()) for _ in range(2)]
    until(lambda: jobs[0].state == "running")
    running.send_signal(signal.SIGINT)
    assert (running.wait(60), [(job.state, job.name) for job in jobs]) == (130, [("cancelled", None)] * 2)


def test_a_batchs_error_names_its_line(served, way):
    (way["cwd"] / "jobs.yaml").write_text("- command: a\n- command: b\n  pool: other\n")
    assert "jobs.yaml:3: pool: unknown pool" in served.cli("submit", "--file", "jobs.yaml", code=2, **way).stderr
