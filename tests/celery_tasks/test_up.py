"""`ebbtide up -A` in the place of a stock worker, with the application's own Python."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

import httpx
import pytest
from celery import Celery
from redis import Redis
from typer.testing import CliRunner

from ebbtide.cli.app import app as cli
from ebbtide.cli.worker_flags import with_app
from ebbtide.errors import BadInput
from ebbtide.files.config_file import load_config
from tests.support.app_python import newest_python, oldest_python
from tests.support.rabbitmq import uses_rabbitmq
from tests.support.servers import RedisServer, free_port
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("sample_app")


def activate(deployment, python, broker, backend):
    """As in a shell in which the application's stock worker would start."""
    path = f"{python.parent}:{os.environ['PATH']}"
    deployment.env |= {"PATH": path, "CELERY_BROKER_URL": broker, "CELERY_RESULT_BACKEND": backend}
    return Celery(broker=broker, backend=backend, set_as_current=False)


@pytest.fixture
def guarded_broker(tmp_path):
    url = "redis://:hunter2@127.0.0.1:{port}/0"
    server = RedisServer(tmp_path / "broker", "--requirepass", "hunter2", durable=False, url=url)
    yield server
    server.kill()


@pytest.fixture
def flowers_port_is_taken():
    """As by the application's own. Then `up` starts no Flower."""
    with socket.socket() as taken:
        with suppress(OSError):
            taken.bind(("127.0.0.1", 5555))
            taken.listen()
        yield


@pytest.mark.usefixtures("flowers_port_is_taken")
def test_with_no_file_it_replaces_a_stock_worker_and_the_applications_flower_shows_it(deployment, guarded_broker):
    python, port = newest_python(), free_port()
    celery = activate(deployment, python, guarded_broker.url, guarded_broker.url)
    deployment.env |= {"EBBTIDE_GATEWAY_LISTEN": f"127.0.0.1:{deployment.gateway_port}"}
    deployment.start("up", "up", "-A", "sample_app", "worker", "-c4", "-Pthreads", "-n", "heavy@here", "-l", "info")
    flower = ["-A", "sample_app", "flower", "--address=127.0.0.1", f"--port={port}"]
    deployment.start("flower", *flower, program=deployment.bin / "celery", env={"FLOWER_UNAUTHENTICATED_API": "1"})
    try:
        seen = celery.send_task("sample.whereabouts").get(90)
        assert (Path(seen["python"]).parent, seen["folder"]) == (python.parent, str(deployment.folder))
        assert "EBBTIDE_ADDED_APP" not in seen["variables"]
        assert "does not honour the rate_limit of sample.size" in deployment.log("up")
        assert not any("hunter2" in " ".join(each.cmdline()) for each in deployment.processes() if each.is_running())

        with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as api:
            until(lambda: api.get("/api/workers?status=1").json().get("heavy@here"))
            celery.control.enable_events(reply=True, limit=1, timeout=30)
            # The broker's visibility timeout is one second.
            runs = deployment.folder / "runs"
            slow = celery.send_task("sample.slow", [str(runs), 3.5])
            until(runs.exists)
            assert celery.send_task("sample.size", ["x" * 2**24]).get(60) == 2**24
            slow.get(60)
            assert runs.read_text() == "began\n"
            shown = until(lambda: api.get("/api/tasks?state=SUCCESS&taskname=sample.slow").json())[slow.id]
            assert (shown["worker"], shown["args"]) == ("heavy@here", f"['{runs}', 3.5]")

            endless = celery.send_task("sample.slow", [str(runs), 600])
            until(lambda: runs.read_text().count("began") == 2)
            worker = api.get("/api/workers?refresh=1&workername=heavy@here").json()["heavy@here"]
            assert [each["id"] for each in worker["active"]] == [endless.id]
            assert [each["name"] for each in worker["active_queues"]] == ["celery"]
            assert endless.id in api.get("/worker/heavy@here").raise_for_status().text
            api.post("/api/worker/shutdown/heavy@here").raise_for_status()
            api.post(f"/api/task/revoke/{endless.id}?terminate=true").raise_for_status()
            until(lambda: endless.state == "REVOKED")
        assert celery.send_task("sample.add", [1, 2]).get(60) == 3

        found = [each["message"] for each in deployment.json("doctor", "-A", "sample_app") if "app" in each["subject"]]
        assert "Messages in celery: 0" in found[0] and "rate_limit of sample.size" in found[-1]
        assert "hunter2" not in f"{found} {deployment.log('up')}"
    finally:
        deployment.services["up"].send_signal(signal.SIGINT)
        deployment.services["up"].wait(60)
        deployment.cli("down", "-y")


@uses_rabbitmq
def test_beside_a_file_on_rabbitmq_with_the_oldest_celery(deployment, rabbitmq, redis_broker):
    celery = activate(deployment, oldest_python(), rabbitmq.url, redis_broker.url)
    deployment.configure()
    deployment.start("up", "up", "-A", "sample_app:app", "-Q", "up-a,up-b", "-X", "up-b")
    assert celery.send_task("sample.add", [1, 2], queue="up-a", compression="zlib").get(90) == 3
    refused = celery.send_task("sample.add", [1, 2], queue="up-a", headers={"ebbtide": {"gpus": 8}})
    assert "no instance type" in str(refused.get(60, propagate=False))
    with Redis.from_url(deployment.redis.url) as redis:
        redis.config_set("rdbcompression", "no")
        redis.save()
    assert b"guest" not in (deployment.folder / "dump.rdb").read_bytes()


def test_only_lasting_workers_that_serve_submit_take_tasks(deployment, redis_broker):
    apps = {"sample": {"app": "sample_app", "broker_url": redis_broker.url, "queues": ["celery"]}}
    with Celery(broker=redis_broker.url, set_as_current=False) as celery, Redis.from_url(redis_broker.url) as broker:
        celery.send_task("sample.add", [1, 2])
        deployment.configure(embedded=True, apps=apps)
        deployment.cli("run", "--", "true")
        deployment.configure(apps=apps)
        deployment.start("worker1", "worker", "-Q", "sweeps")
        until(lambda: deployment.store.pools.status().has("worker"))
        assert broker.llen("celery") == 1
        deployment.start("worker2", "worker", "-Q", "submit")
        until(lambda: deployment.pool()["queued"] == 1)


def test_an_application_that_cannot_be_imported_gives_its_traceback(deployment):
    (deployment.folder / "broken.py").write_text("print('noise')\n1 / 0\n")
    process = deployment.spawn("up", "-A", "broken", env={"PATH": str(deployment.bin)})
    error = process.communicate(timeout=60)[1].decode()
    assert process.returncode == 2
    assert 'broken.py", line 2' in error and "ZeroDivisionError" in error


@pytest.mark.parametrize("line", ["up -linfo", "up -lWARNING", "up -Xheavy", "up -Pthreads", "up -Srun", "doctor -Qa"])
def test_a_worker_flag_is_read_with_its_value_and_needs_an_application(line):
    command, flag = line.split()
    error = CliRunner().invoke(cli, [command, flag]).exception
    assert (error.source, "-A APP" in error.problem) == (flag[:2], True)


@pytest.fixture
def load_with(deployment, monkeypatch):
    monkeypatch.chdir(deployment.folder)
    monkeypatch.setenv("PATH", str(deployment.bin))
    deployment.configure({"max_instances": 1}, embedded=True)
    return lambda app, *flags: with_app(load_config(), app, None, flags=flags)[0].config.apps[app]


def test_the_applications_own_settings_and_a_workers_flags_are_used(deployment, load_with, capsys):
    (deployment.folder / "tuned.py").write_text(
        "import ssl, celery, kombu, kombu.common\n"
        "app = celery.Celery(broker=['sentinel://:pa$${s}@a', 'sentinel://b'])\n"
        "app.conf.broker_use_ssl = {'ssl_cert_reqs': ssl.CERT_OPTIONAL}\n"
        "app.conf.broker_transport_options = {'master_name': 'm', 'priority_steps': list(range(3)), 'its_own': 1}\n"
        "app.conf.task_queues = [kombu.Queue('a'), kombu.Queue('b'), kombu.common.Broadcast('all')]\n"
    )
    app = load_with("tuned", "-c", "4", "-E", "-Ofair", "--time-limit=90", "--max-tasks-per-child", "5", "-X", "b")
    assert (app.broker_url, app.queues) == ("sentinel://:pa$${s}@a;sentinel://b", ["a"])
    assert (app.broker_use_ssl.cert_reqs, app.broker_transport_options.priority_steps) == ("optional", [0, 1, 2])
    assert (app.defaults.cpu, app.defaults.timeout, app.max_tasks_per_process, app.task_events) == (250, 90, 5, True)
    assert "-O is ignored" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "words"),
    [(["-B"], "celery beat"), (["--soft-time-limit=5"], "task_soft_time_limit"), (["--nonsense"], "unrecognized")],
)
def test_a_flag_that_would_not_work_is_answered_with_what_to_use(load_with, flags, words):
    with pytest.raises(BadInput, match=words):
        load_with("sample_app", *flags)
