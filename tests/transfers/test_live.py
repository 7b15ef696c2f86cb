"""Files through one real deployment. Its clients have a home of their own, as if they were on another host."""

import asyncio
import hashlib
import io
import json
import os
import pty
import random
import socket
import tarfile
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest
from celery import Celery

from ebbtide import AsyncClient, InvalidJob
from ebbtide.cli.doctor.finding import Finding
from ebbtide.cli.doctor.storage import storage_findings
from ebbtide.files.config_file import load_config
from ebbtide.model.status import Process
from tests.support.app_python import newest_python
from tests.support.deployment import LARGE, Deployment
from tests.support.s3 import CREDENTIALS
from tests.support.waiting import until
from tests.transfers.trees import AWKWARD, make, read, tar
from tests.transfers.valve import Valve

pytestmark = pytest.mark.xdist_group("transfers")

BIG = random.Random(0).randbytes(3 * 2**20)
STORING, DOWNLOADING = b"PUT /agent/v1/files/outputs", b"HTTP/1.1 200"

APP = """
import os, celery
app = celery.Celery(broker=os.environ["BROKER"], backend=os.environ["BROKER"])
@app.task(name="version")
def version():
    return [%d, os.getpid(), open("data.txt").read()]
"""


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    up = Deployment(tmp_path_factory.mktemp("transfers"))
    up.valve = Valve(up.gateway_port)
    up.env |= CREDENTIALS
    up.pool_settings = {"instance_types": [LARGE], "max_instances": 1}
    up.settings = {"gateway": {"listen": f"127.0.0.1:{up.gateway_port}", "url": f"http://127.0.0.1:{up.valve.port}"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EBBTIDE_HOME", str(up.folder / "elsewhere"))
        up.up(up.pool_settings, **up.settings)
        yield up
    try:
        up.close()
    finally:
        up.valve.close()


def in_folder(up, folder):
    """Options for the CLI."""
    return {
        "cwd": folder,
        "env": {"EBBTIDE_CONFIG": up.folder / "ebbtide.yaml", "EBBTIDE_HOME": up.folder / "elsewhere"},
    }


def restart(up, *names, **settings):
    up.configure(up.pool_settings, **up.settings, **settings)
    for name in names:
        up.stop(name)
        up.start(name)


def test_run_sends_a_folder_and_brings_the_outputs_back(up, tmp_path):
    script = b"#!/bin/sh\nmkdir out; cp -a tree out; cat > out/stdin; echo $1 > out/version; ls -A\n"
    make(tmp_path / "tree", AWKWARD)
    make(tmp_path, {"go.sh": script, ".gitignore": b"out\ninput\n", "input": b"\xff\0"})
    (tmp_path / "go.sh").chmod(0o755)

    def run(version):
        with (tmp_path / "input").open() as stdin:
            command = ["run", "-i", "--upload", ".", "--output", "out/*", "--", "./go.sh", version]
            return up.cli(*command, stdin=stdin, **in_folder(up, tmp_path))

    first = run("1")
    assert (first.stdout.split(), read(tmp_path / "out/tree")) == ([".gitignore", "go.sh", "out", "tree"], AWKWARD)
    assert ((tmp_path / "out/stdin").read_bytes(), "was uploaded. Ignored: input." in first.stderr) == (b"\xff\0", True)
    second = run("2").stderr
    assert "was uploaded before" in second
    assert "replaced the different files that were there: out/version." in second

    [older, _] = list(up.store.jobs.find(finished_too=True))[-2:]
    assert {"path": "out/version", "size": 2} in older.outputs
    assert "out/version" in up.cli("fetch", older.id, code=2, **in_folder(up, tmp_path)).stderr
    assert (tmp_path / "out/version").read_text() == "2\n"
    up.cli("fetch", older.id, "--overwrite", **in_folder(up, tmp_path))
    assert (tmp_path / "out/version").read_text() == "1\n"


def test_run_names_a_missing_upload_and_a_missing_output(up, tmp_path):
    here, before = in_folder(up, tmp_path), len(list(up.store.jobs.find(finished_too=True)))
    (tmp_path / "jobs.yaml").write_text("- {command: 'true'}\n- {command: 'true', upload: [jobs.yaml, nope]}\n")
    assert "jobs.yaml:2: upload[1]: there is no 'nope'" in up.cli("submit", "-f", "jobs.yaml", code=2, **here).stderr
    assert len(list(up.store.jobs.find(finished_too=True))) == before
    done = up.cli("run", "--output", "log", "--output", "model", "--shell", "echo hi > log", code=125, **here)
    assert ("matches the output 'model'" in done.stderr, (tmp_path / "log").read_text()) == (True, "hi\n")


def test_python_and_many_jobs_that_share_one_download(up, tmp_path):
    data = make(tmp_path / "data", {"in": b"shared"})
    fields = {"command": "cat data/in - > out; echo changed > data/in", "upload": [data], "outputs": "out"}
    up.valve.requests.clear()
    jobs = up.client.submit_many([fields | {"stdin": str(number)} for number in range(12)])
    assert [job.wait(60).state for job in jobs] == ["succeeded"] * 12
    assert [job.fetch(tmp_path / job.id)[0].read_text() for job in jobs] == [f"shared{n}" for n in range(12)]
    for request in ("PUT /agent/v1/files/archive", "GET /agent/v1/files/upload"):
        assert sum(each.startswith(request) for each in up.valve.requests) == 1
    with pytest.raises(InvalidJob, match="unknown pool"):
        up.client.submit("true", upload=make(tmp_path / "unsent", {"new": b"new"}), pool="typo")
    assert sum(each.startswith("PUT /agent/v1/files/archive") for each in up.valve.requests) == 1

    async def failing():
        async with AsyncClient(up.redis.url, "default") as client:
            job = await client.submit("echo so far > log; sleep 60", outputs="log", timeout="1s")
            return (await job.wait(60)).reason, [each.read_text() for each in await job.fetch(tmp_path)]

    assert asyncio.run(failing()) == ("timed_out", ["so far\n"])


def test_http(up):
    archive = tar(("in.txt", b"sent "), mode="w:gz")
    sha256 = hashlib.sha256(archive).hexdigest()
    job = {
        "command": "cat a/in.txt - > out",
        "stdin": "ü",
        "upload": [{"sha256": sha256, "dest": "a"}],
        "outputs": "out",
    }
    with up.http() as http:
        assert (http.get(f"/v1/uploads/{sha256}").status_code, http.post("/v1/jobs", json=job).status_code) == (
            404,
            422,
        )
        assert http.post("/v1/uploads", params={"sha256": sha256}, content=archive[:-1]).json()["field"] == "sha256"
        sent = http.post("/v1/uploads", content=iter([archive[:9], archive[9:]]))
        assert sent.json() == http.get(f"/v1/uploads/{sha256}").json() == {"sha256": sha256, "size": len(archive)}
        id_ = http.post("/v1/jobs", json=job).json()["id"]
        assert up.client.get(id_).wait(60).outputs == [{"path": "out", "size": 7}]
        outputs = http.get(f"/v1/jobs/{id_}/outputs")
        assert outputs.headers["ETag"] == f'"{hashlib.sha256(outputs.content).hexdigest()}"'
        with tarfile.open(fileobj=io.BytesIO(outputs.content)) as opened:
            assert opened.extractfile("out").read().decode() == "sent ü"

        job["upload"] = {"sha256": http.post("/v1/uploads", content=b"no archive").json()["sha256"]}
        failed = up.client.get(http.post("/v1/jobs", json=job).json()["id"]).wait(60)
        assert (failed.reason, "not a whole tar archive" in failed.message) == ("start_failed", True)
        assert http.get(f"/v1/jobs/{failed.id}/outputs").status_code == 404

        # Each is answered before any of its body has come.
        [state] = up.folder.glob("home/instances/*/agent.json")
        token, secret = http.headers["Authorization"], f"Bearer {json.loads(state.read_text())['secret']}"
        for path, authorization, length, status in [
            ("POST /v1/uploads", token, 2**40, b"413"),
            ("POST /v1/uploads", secret, 2**30, b"401"),
            (f"PUT /agent/v1/files/outputs?attempt={'0' * 16}", "Bearer wrong", 2**30, b"401"),
            (f"PUT /agent/v1/files/outputs?attempt={'0' * 16}", secret, 2**30, b"403"),
            (f"GET /agent/v1/files/upload?attempt={'0' * 16}&sha256={sha256}", secret, 0, b"403"),
            (f"DELETE /agent/v1/files/archive?name=outputs/{id_}", secret, 0, b"401"),
            ("GET /agent/v1/files/archive?name=../../token", f"Bearer {up.store.files.new_ticket()}", 0, b"422"),
        ]:
            with socket.create_connection(("127.0.0.1", up.gateway_port), 30) as raw:
                head = f"{path} HTTP/1.1\r\nHost: x\r\nAuthorization: {authorization}\r\nContent-Length: {length}"
                raw.sendall(f"{head}\r\n\r\n".encode())
                assert (path, raw.recv(100).split()[1]) == (path, status)


def copying(up, folder, big=BIG):
    """A job whose output is its upload, which no instance has yet. Only the attempt that succeeds writes `last`."""
    make(folder, {"big": big, "unique": os.fsencode(folder)})
    return up.client.submit("echo $EBBTIDE_ATTEMPT > last", upload=f"{folder}:.", outputs=["big", "last"])


def assert_whole(job, folder, attempts, big=BIG):
    assert (job.wait(120).state, job.attempts) == ("succeeded", attempts)
    job.fetch(folder / "fetched")
    assert read(folder / "fetched") == {"big": big, "last": b"%d\n" % attempts}


def test_the_gateway_is_killed_in_the_middle_of_each_transfer(up, tmp_path):
    with up.valve.holding(DOWNLOADING) as reached:
        job = copying(up, tmp_path)
        reached()
        up.kill("gateway")
    with up.valve.holding(STORING) as reached:
        up.start("gateway")
        reached()
        up.kill("gateway")
    assert (job.state in ("starting", "running"), job.outputs) == (True, [])
    up.start("gateway")
    assert_whole(job, tmp_path, attempts=1)


@pytest.mark.parametrize("how", ["kill", "terminate"])
def test_the_agent_ends_while_it_stores_outputs(up, tmp_path, how):
    with up.valve.holding(STORING) as reached:
        job = copying(up, tmp_path)
        reached()
        [agent] = up.agents()
        getattr(agent, how)()
        until(lambda: agent not in up.agents())
    assert_whole(job, tmp_path, attempts=2)


@pytest.mark.parametrize("transfer", [DOWNLOADING, STORING], ids=["downloading", "storing"])
def test_a_cancel_does_not_wait_for_a_transfer(up, tmp_path, transfer):
    with up.valve.holding(transfer) as reached:
        job = copying(up, tmp_path)
        reached()
        job.cancel()
        assert (job.wait(60).state, job.outputs) == ("cancelled", [])


def test_a_terminal_shows_a_bar_and_a_client_outlasts_a_broken_connection(up, tmp_path):
    make(tmp_path, {"[big]": BIG + b"!"})
    ours, theirs = pty.openpty()
    with up.valve.holding(b"PUT /agent/v1/files/archive") as reached:
        options = in_folder(up, tmp_path)
        options["env"] |= {"TERM": "xterm", "COLUMNS": "120"}
        submit = up.spawn("submit", "--upload", "[big]", "--", "test", "-s", "[big]", stderr=theirs, **options)
        os.close(theirs)
        reached()
        up.valve.reset_open_connections()
    shown = b""
    with suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while data := terminal.read(65536):
            shown += data
    assert up.client.get(submit.communicate(timeout=60)[0].decode().strip()).wait(60).state == "succeeded"
    assert b"sending [big]" in shown


def test_doctor_tries_the_storage_and_names_gateways_that_share_none(up):
    loaded = load_config(str(up.folder / "ebbtide.yaml"))

    def findings(*others):
        status = up.store.pools.status()
        status = replace(status, processes=[*status.processes, *others])
        return [
            (each.level, each.message) for each in storage_findings(loaded, up.store, status, Finding("", "ok", ""))
        ]

    until(lambda: all(each.storage for each in up.store.pools.status().processes if each.role == "gateway"))
    assert findings() == [("ok", "Files can be written to the gateway's folder, read and removed.")]
    [(level, message)] = findings(Process("gateway-1@other", "gateway", storage="id-other"))
    assert (level, "share no folder" in message, "gateway-1@other" in message) == ("warning", True, True)


def test_tasks_run_the_code_that_their_worker_started_with(up, redis_broker):
    code = make(up.folder / "code", {"versioned.py": (APP % 1).encode(), "data.txt": b"data"})
    defaults = {"upload": "code:.", "env": {"BROKER": redis_broker.url}}
    app = {"app": "versioned", "broker_url": redis_broker.url, "queues": ["celery"], "python": str(newest_python())}
    with Celery(broker=redis_broker.url, backend=redis_broker.url, set_as_current=False) as caller:
        # Results are polled for, so no subscription is left to reconnect once Redis has gone.
        caller.backend.result_consumer.consume_from = lambda task_id: None

        def call(result=None):
            result = result or caller.send_task("version")
            until(result.ready)
            return result.result

        code.rename(code.with_name("moved"))
        restart(up, "worker", apps={"versioned": app | {"defaults": defaults}})
        waiting = caller.send_task("version")
        until(lambda: "there is no" in str(up.pool()["problems"]))
        code.with_name("moved").rename(code)
        first = call(waiting)
        (code / "versioned.py").write_text(APP % 2)
        assert call() == first == [1, first[1], "data"]
        restart(up, "worker", apps={"versioned": app | {"defaults": defaults}})
        second = call()
        assert (second[0], second[1] != first[1]) == (2, True)


@pytest.mark.timeout(400)
def test_the_storage_is_killed_in_the_middle_of_a_transfer_and_files_expire(up, seaweedfs, release, tmp_path):
    restart(up, "gateway", storage=seaweedfs.settings)
    until(lambda: [each for each in up.store.pools.status().processes if each.storage == "s3://bucket/our prefix"])
    # It is held once S3 has its first part.
    with up.valve.holding(STORING, 10 * 2**20) as reached:
        job = copying(up, tmp_path, BIG * 4)
        reached()
        until(seaweedfs.unfinished)
        seaweedfs.kill()
    until(lambda: b"cannot store the outputs, and will keep trying" in job.logs(), 120)
    assert job.state == "running"
    seaweedfs.start()
    assert_whole(job, tmp_path, attempts=1, big=BIG * 4)

    # The first release knows no files.
    ended_by_release = up.client.submit("true", upload=tmp_path / "unique", start_at=timedelta(days=1))
    up.cli("cancel", ended_by_release.id, cwd=tmp_path, env={"PYTHONPATH": release, "EBBTIDE_REDIS_URL": up.redis.url})
    assert len(seaweedfs.keys()) == 3
    restart(up, "worker", retention="1s")
    until(lambda: seaweedfs.keys() + seaweedfs.unfinished() == [], 180)
