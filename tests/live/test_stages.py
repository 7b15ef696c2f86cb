"""Stages with real workers, and an application's own Celery worker."""

import json

import pytest

from tests.support.deployment import LARGE
from tests.support.servers import RedisServer
from tests.support.waiting import until

APPLICATION = """
import json, os
from celery import Celery

app = Celery(broker=os.environ["BROKER"])

@app.task(name="myapp.page")
def page(job):
    with open("paged", "a") as file:
        print(json.dumps(job), file=file)
"""


def fired_after(deployment, job):
    events = {event.reason: event.at for event in deployment.store.jobs.details(job.id).timeline}
    return (events["stopping"] - events["started"]).total_seconds()


def test_a_stage_outlives_the_worker_and_beat(deployment):
    stages = [{"name": "limit", "match": {"kind": "job", "state": "running"}, "delay": "10s", "then": "cancel"}]
    client = deployment.up({"instance_types": [LARGE]}, stages=stages)
    jobs = [client.submit(["sleep", "600"], delays=delays) for delays in ({}, {"limit": "never"}, {"limit": "365d"})]
    until(lambda: deployment.pool()["running"] == 3 and jobs[0].state == "running")
    for name in ("worker", "beat"):
        deployment.kill(name)
        deployment.start(name)
    [upcoming] = deployment.json("describe", jobs[2].id)["next"]
    assert (upcoming["stage"], upcoming["then"]) == ("limit", "cancel")
    assert {"limit", "idle_timeout"} <= {each["name"] for each in deployment.json("stages")}
    assert jobs[0].wait(60).state == "cancelled"
    assert fired_after(deployment, jobs[0]) >= 10
    assert [job.state for job in jobs[1:]] == ["running"] * 2


def test_a_sim_pool_and_near_timers_need_no_beat_and_no_gateway(deployment):
    stages = [{"name": "finish", "match": {"state": "running"}, "delay": "250ms", "then": "succeed"}]
    deployment.configure({"provider": "sim", "sim": {"boot_time": "300ms"}, "idle_timeout": "500ms"}, stages=stages)
    deployment.start("worker")
    until(lambda: deployment.store.pools.status().has("worker"))
    jobs = deployment.client.submit_many([{"command": ["no-such-program"]}] * 300)
    assert {result.state for result in deployment.client.as_completed(jobs, 60)} == {"succeeded"}
    assert min(fired_after(deployment, job) for job in jobs) >= 0.25
    deployment.start("beat")
    deployment.await_empty_pool()
    assert deployment.store.sim.read() == []


@pytest.mark.parametrize("own_broker", [False, True])
def test_a_stage_sends_the_record_to_the_applications_task(deployment, tmp_path_factory, own_broker):
    stages = [{"name": "page", "match": {"state": "running"}, "delay": "250ms", "then": {"task": "myapp.page"}}]
    broker = RedisServer(tmp_path_factory.mktemp("broker"))
    broker.kill()
    # It is the application's, and must not redirect our workers.
    deployment.env["CELERY_BROKER_URL"] = broker.url
    callbacks = {"broker_url": broker.url} if own_broker else {}
    client = deployment.up(stages=stages, callbacks=callbacks, provision={"backoff": "500ms", "backoff_max": "1s"})
    job = client.submit(["sleep", "600"], name="training")
    if own_broker:
        until(lambda: "callbacks_failing" in str(deployment.pool()["problems"]))
    broker.start()
    try:
        (deployment.folder / "tasks.py").write_text(APPLICATION)
        url = broker.url if own_broker else deployment.redis.url
        command = ("-A", "tasks", "worker", "--pool", "solo", "--without-mingle")
        deployment.start(
            "app", *command, program=deployment.bin / "celery", env={"BROKER": url, "CELERY_BROKER_URL": url}
        )
        paged = deployment.folder / "paged"
        record = json.loads(until(lambda: paged.exists() and paged.read_text()))
        assert (record["id"], record["name"], record["state"]) == (job.id, "training", "running")
        deployment.stop("app")
    finally:
        broker.kill()
