"""No machine too many."""

import pytest

from ebbtide import planner
from tests.support.deployment import LARGE, SMALL


def test_sweeps_during_a_slow_boot_launch_nothing_more(rig):
    ids = rig.submit(15)
    rig.advance(110)
    assert len(rig.cloud.times("listing")) >= 10
    assert len(rig.cloud.launched) == 15
    assert (rig.pool()["pending"], rig.pool()["allocated_not_started"], rig.pool()["over_quota"]) == (15, 15, 0)
    assert rig.why(ids[-1]) == ("queued", "waiting_for_boot")


@pytest.mark.parametrize(
    ("needs", "launches"), [({"cpu": 1}, 2), ({"cpu": "250m", "memory": "2Gi"}, 2), ({"gpus": 1}, 4), ({"cpu": 3}, 8)]
)
def test_pending_capacity_counts_in_cpu_memory_and_gpus(rig, needs, launches):
    rig.configure({"instance_types": [{**LARGE, "gpus": 2}]})
    ids = []
    for _ in range(8):
        ids += rig.submit(**needs)
        rig.settle()
    assert rig.pool()["capacity"]["pending"] == {"cpu": 4 * launches, "memory": launches * 2**33, "gpus": 2 * launches}
    rig.boot()
    assert rig.states(ids) == ["running"] * 8
    assert len(rig.cloud.launched) == launches


def test_booting_is_not_idle(rig):
    rig.configure({"instance_types": [LARGE], "idle_timeout": "5s"})
    [job] = rig.submit()
    rig.advance(120)
    rig.boot()
    assert (rig.job(job).state, len(rig.cloud.launched)) == ("running", 1)


@pytest.mark.parametrize("cap", [1, 100])
def test_eight_passes_over_one_snapshot_launch_once(rig, cap):
    rig.configure({"max_instances": cap})
    rig.submit(3)
    for reading in [rig.store.plans.read("default") for _ in range(8)]:
        rig.store.plans.apply(reading, planner.plan(reading.snapshot))
    assert len(rig.launched_types()) == min(cap, 3)


def test_the_store_refuses_a_plan_that_passes_a_cap(rig):
    rig.configure({"max_cpu": 2})
    rig.submit(5)
    reading = rig.store.plans.read("default")
    plan = planner.plan(reading.snapshot)
    plan.requests.extend(plan.requests * 3)
    assert len(rig.store.plans.apply(reading, plan).requested) == 2


def test_no_launch_for_a_job_that_was_claimed_during_the_pass(rig):
    [first], [agent] = rig.start()
    rig.submit(2)
    reading = rig.store.plans.read("default")
    plan = planner.plan(reading.snapshot)
    agent.finish(first)
    assert (len(plan.requests), len(rig.store.plans.apply(reading, plan).requested)) == (2, 1)
    assert len(rig.launched_types()) == 2


def test_a_busy_warm_path_does_not_hold_up_a_launch_for_another_shape(rig):
    rig.configure({"instance_types": [SMALL, {**SMALL, "name": "gpu", "gpus": 1}]})
    [first], [agent] = rig.start()
    rig.submit(gpus=1)
    rig.submit(priority=1)
    reading = rig.store.plans.read("default")
    plan = planner.plan(reading.snapshot)
    agent.finish(first)
    requested = rig.store.plans.apply(reading, plan).requested
    assert sorted(request.type.name for request in plan.requests) == ["gpu", "small"]
    assert [each.type for each in rig.store.instances.get_many(requested)] == ["gpu"]


def test_a_warm_job_needs_no_message(rig):
    [first], [agent] = rig.start()
    agent.finish(first)
    rig.settle()
    [second] = rig.submit()
    assert rig.redis.keys("ebbtide.*") == []
    assert rig.redis.sismember(rig.key("nudged"), agent.instance)
    assert agent.sync()["start"][0]["job"] == second


def test_a_wrong_counter_is_repaired_and_reported(rig):
    rig.configure({"max_instances": 25})
    rig.settle()
    rig.redis.hset(rig.key("counters", "default"), mapping={"pending_instances": 25, "live_instances": 25})
    ids, _ = rig.start(2)
    assert rig.states(ids) == ["running"] * 2
    assert "pending_instances was 25 and is 0" in rig.problems()["counter_drift"]


def test_blocked_jobs_do_not_hide_one_that_can_run(rig):
    rig.configure({"instance_types": [SMALL, {**SMALL, "name": "gpu", "gpus": 1}], "max_gpus": 1, "max_instances": 2})
    blocked, _ = rig.start(5001, gpus=1)
    [job], _ = rig.start()
    assert rig.job(job).state == "running"
    assert rig.why(blocked[-1]) == ("queued", "over_quota")
    assert rig.pool()["over_quota"] == 5000
    assert sum(len(queue.front) for queue in rig.store.plans.read("default").snapshot.queues) < 10


def test_lost_messages_only_cost_time(rig):
    [job] = rig.submit()
    for _ in range(3):
        rig.redis.delete("ebbtide.test.schedule", "ebbtide.test.provision", "ebbtide.test.sweeps")
        rig.now += 3
        rig.store.steps.tick()
    rig.boot()
    assert rig.job(job).state == "running"


def test_messages_do_not_pile_up_while_no_worker_runs(rig):
    for _ in range(50):
        rig.now += 1
        rig.submit()
        rig.store.steps.tick()
        rig.store.steps.wake("reconcile")
    assert (rig.redis.llen("ebbtide.test.schedule"), rig.redis.llen("ebbtide.test.sweeps")) == (1, 1)
