"""Teardown never gives up."""

import pytest

from ebbtide.providers.base import BadCredentials, Throttled
from tests.support.cloud import Crash, failing


def idle_instances(rig, count):
    ids, agents = rig.start(count)
    for agent in agents:
        agent.finish(*agent.jobs)
    assert rig.states(ids) == ["succeeded"] * count
    return agents


@pytest.mark.parametrize("error", [Throttled("slow down"), BadCredentials("none found")])
def test_200_refused_teardowns_finish_in_few_calls_and_delay_no_launch(rig, error):
    rig.configure({"max_instances": 300})
    idle_instances(rig, 200)
    rig.cloud.before_terminate = failing(error, 10)
    rig.store.instances.operate("terminate", rig.store.instances.ids())
    [job], _ = rig.start()
    assert (rig.job(job).state, rig.pool()["terminating"]) == ("running", 200)
    rig.advance(900, step=15)
    assert (rig.pool()["terminating"], len(rig.cloud.machines)) == (0, 1)
    assert len(rig.cloud.times("terminate")) == 12
    assert rig.cloud.times("terminate")[-1] - rig.cloud.times("terminate")[0] > 200


def test_hours_of_bad_credentials_show_as_stuck_and_end_well(rig):
    [agent] = idle_instances(rig, 1)
    rig.cloud.before_terminate = rig.cloud.before_listing = failing(BadCredentials("none found"))
    rig.advance(3 * 3600, step=60)
    assert rig.instance(agent).stuck
    assert "none found" in rig.instance(agent).message
    assert "none found" in rig.problems()["teardown_stuck"]
    assert rig.pool()["instances"] == 1
    rig.cloud.heal()
    rig.advance(360, step=60)
    assert (rig.instance(agent).state, rig.problems()) == ("terminated", {})


def test_already_gone_is_success_and_frees_capacity_once(rig):
    gone, _ = idle_instances(rig, 2)
    del rig.cloud.machines[gone.machine.id]
    for _ in range(2):
        rig.store.instances.operate("terminate", [gone.instance])
        rig.settle()
        rig.store.instances.end_teardown([gone.instance], [], 0)
    assert (rig.pool()["instances"], rig.pool()["capacity"]["live"]["cpu"]) == (1, 1)


def test_a_job_claimed_after_the_idle_check_is_not_killed(rig):
    [agent] = idle_instances(rig, 1)
    rig.now += 60
    [timer] = rig.store.steps.take("stages", "default", 10, 2)
    [job] = rig.submit()
    agent.sync()
    rig.store.steps.fire_timer("default", timer)
    assert (rig.why(job)[0], rig.instance(agent).state) == ("running", "busy")


def test_an_instance_in_teardown_claims_nothing(rig):
    [agent] = idle_instances(rig, 1)
    rig.cloud.lingering.add(agent.machine.id)
    rig.advance(61)
    [job] = rig.submit()
    assert agent.sync()["leave"]
    assert rig.job(job).attempts == 0


def test_teardown_ends_only_when_confirmed_and_shows_when_that_takes_long(rig):
    [agent] = idle_instances(rig, 1)
    rig.cloud.lingering.add(agent.machine.id)
    rig.advance(120, step=10)
    assert (rig.instance(agent).state, rig.pool()["stuck"]) == ("terminating", 0)
    rig.advance(600, step=10)
    assert (rig.instance(agent).state, rig.pool()["stuck"]) == ("terminating", 1)


def test_one_protected_instance_holds_up_no_other(rig):
    protected, *_ = idle_instances(rig, 3)
    rig.cloud.protected.add(protected.machine.id)
    rig.advance(62)
    assert list(rig.cloud.machines) == [protected.machine.id]


def test_a_worker_that_dies_in_a_teardown_leaks_nothing(rig):
    idle_instances(rig, 1)
    rig.cloud.before_terminate = failing(Crash(), 1)
    rig.advance(100)
    assert (len(rig.cloud.times("terminate")), rig.cloud.machines, rig.pool()["instances"]) == (2, {}, 0)


def test_a_repeated_message_cannot_jump_the_backoff(rig):
    idle_instances(rig, 1)
    rig.cloud.before_terminate = failing(Throttled("slow down"))
    rig.advance(60)
    for _ in range(5):
        rig.run_step("teardown", "default")
        rig.run_step("reconcile", "default")
        rig.run_step("tick")
    assert len(rig.cloud.times("terminate")) == 1
