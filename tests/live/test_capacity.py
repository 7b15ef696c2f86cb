"""Launching and tearing down, with real Celery workers."""

from itertools import pairwise

import pytest

from tests.support.deployment import LARGE, SMALL
from tests.support.waiting import until


@pytest.mark.parametrize(("jobs", "type_", "launches"), [(15, SMALL, 15), (4, SMALL, 4), (8, LARGE, 2)])
def test_three_workers_launch_exactly_what_is_needed(deployment, jobs, type_, launches):
    slow_boot, booted = deployment.gate()
    pool = {"instance_types": [type_], "setup": slow_boot.replace("0.05", "0.3"), "idle_timeout": "1s"}
    client = deployment.up(pool, workers=3, sweeps={"reconcile": "200ms"})
    submitted = [client.submit(["true"]) for _ in range(jobs)]
    until(lambda: sum(bool(each.address) for each in deployment.instances()) >= launches)
    passes = deployment.store.plans.read("default").version["epoch"]
    until(lambda: deployment.store.plans.read("default").version["epoch"] >= passes + 10)
    assert (deployment.pool()["pending"], deployment.pool()["allocated_not_started"]) == (launches, jobs)
    assert len(deployment.agents()) == launches
    booted.touch()
    assert [result.state for result in client.as_completed(submitted, 60)] == ["succeeded"] * jobs
    deployment.await_empty_pool()
    assert len(deployment.instances()) == launches


def test_a_submit_launches_with_no_beat_and_each_family_can_have_its_own_worker(deployment):
    deployment.configure()
    deployment.start("gateway")
    for family in ("schedule", "provision"):
        deployment.start(family, "worker", "--queues", family)
    until(lambda: len(deployment.store.pools.status().processes) == 3)
    assert deployment.client.submit(["true"]).wait(60).state == "succeeded"
    assert "--queues submit,stages,teardown,sweeps" in deployment.cli("status").stdout
    assert [" requested. " in deployment.log(family) for family in ("schedule", "provision")] == [True, False]
    deployment.start("teardown", "worker", "--queues", "teardown")


def test_an_instance_that_never_gets_ready_is_torn_down_and_replacements_back_off(deployment):
    pool = {"setup": "echo waiting for the disk; sleep 600", "boot_timeout": "2s"}
    job = deployment.up(pool, provision={"backoff": "1s"}).submit(["true"])
    until(lambda: len(deployment.instances()) == 4)
    instances = deployment.instances()
    assert [(each.state, each.reason) for each in instances[:3]] == [("terminated", "boot_timeout")] * 3
    for n, (failed, replacement) in enumerate(pairwise(instances)):
        events = {event.state: event.at for event in deployment.store.instances.details(failed.id).timeline}
        assert (events["terminating"] - events["booting"]).total_seconds() >= 2
        assert (replacement.created_at - events["terminating"]).total_seconds() >= 2**n / 2
    assert "waiting for the disk" in job.message
    assert "waiting for the disk" in deployment.cli("status").stdout


def faulty(deployment, **options):
    return {"provider": "faulty", "faulty": {"folder": str(deployment.folder), **options}}


def calls(deployment):
    path = deployment.folder / "terminate-calls"
    return [float(line) for line in path.read_text().split()] if path.exists() else []


def test_ten_refused_teardowns_back_off_to_the_cap_while_other_work_carries_on(deployment):
    pool = faulty(deployment, refusals=10)
    client = deployment.up(pool, teardown={"backoff": "200ms", "backoff_max": "3200ms"})
    first = client.submit(["true"]).wait(60)
    # With no tick, only Celery's own retry can bring the teardown back.
    deployment.stop("beat")
    deployment.cli("terminate", first.instance)
    until(lambda: deployment.pool()["stuck"])
    assert client.submit(["true"]).wait(60).state == "succeeded"
    assert "slow down" in deployment.cli("status").stdout
    until(lambda: len(calls(deployment)) >= 11)
    deployment.start("beat")
    until(lambda: deployment.store.instances.get(first.instance).state == "terminated")
    intervals = [later - earlier for earlier, later in pairwise(calls(deployment)[:11])]
    print("intervals", intervals)
    assert all(interval >= min(0.2 * 2**n, 3.2) / 2 for n, interval in enumerate(intervals))
    assert sum(intervals) < 2 * (3 + 6 * 3.2)


def test_hanging_teardowns_leave_room_for_provisioning(deployment):
    deployment.configure(faulty(deployment) | {"max_jobs_per_instance": 1})
    (deployment.folder / "hang-terminate").touch()
    deployment.start("gateway")
    deployment.start("beat")
    celery = {"program": deployment.bin / "celery"}
    deployment.start("worker", "-A", "ebbtide.workers", "worker", "--concurrency", "2", **celery)
    until(lambda: deployment.store.pools.status().ready)
    try:
        assert [deployment.client.submit(["true"]).wait(60).state for _ in range(4)] == ["succeeded"] * 4
        assert (deployment.pool()["terminating"], len(calls(deployment))) == (4, 1)
    finally:
        (deployment.folder / "hang-terminate").unlink()
    deployment.await_empty_pool()


def test_a_worker_killed_before_it_records_a_launch_makes_no_second_instance(deployment):
    client = deployment.up(faulty(deployment), workers=2)
    (deployment.folder / "die-after-launch").touch()
    assert client.submit(["true"]).wait(60).state == "succeeded"
    assert sorted(deployment.services[name].poll() or 0 for name in ("worker", "worker2")) == [-9, 0]
    assert (len(deployment.instances()), len(deployment.agents())) == (1, 1)


def test_an_urgent_large_job_runs_next(deployment):
    client = deployment.up({"instance_types": [SMALL, LARGE], "max_instances": 1})
    wait, gate = deployment.gate()
    busy = client.submit(wait)
    until(lambda: busy.state == "running")
    small = client.submit_many([{"command": ["true"]}] * 20)
    urgent = client.submit(["true"], cpu=4, priority=10)
    gate.touch()
    results = list(client.as_completed([busy, urgent, *small], 60))
    assert {result.state for result in results} == {"succeeded"}
    assert [result.id for result in sorted(results, key=lambda result: result.started_at)[:2]] == [busy.id, urgent.id]


def test_a_local_pool_stays_with_its_host(deployment):
    client = deployment.up({"max_jobs_per_instance": 1})
    deployment.start("worker2", env={"EBBTIDE_HOME": str(deployment.folder / "other-host")})
    until(lambda: len(deployment.store.pools.status().processes) == 4)
    assert {client.submit(["true"]).wait(60).state for _ in range(5)} == {"succeeded"}
    deployment.await_empty_pool()
    assert not (deployment.folder / "other-host").exists()
