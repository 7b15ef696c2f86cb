"""A submit claims for an agent whose sync waits at a gateway."""

import pytest

from tests.support.deployment import LARGE


@pytest.fixture
def waiting(rig):
    rig.configure({"instance_types": [LARGE], "max_instances": 1})
    [job], [agent] = rig.start()
    agent.finish(job)
    rig.settle()
    agent.sync(wait=10)
    return agent


def test_a_lone_job_is_claimed_at_once_and_survives_the_lost_message(rig, waiting):
    [job] = rig.submit()
    assert (rig.job(job).state, rig.redis.llen("ebbtide.test.schedule")) == ("starting", 0)
    assert [order["job"] for order in waiting.sync()["start"]] == [job]


@pytest.mark.parametrize("change", ["hung up", "waited out", "synced again", "paused", "held", "job ahead"])
def test_nothing_is_handed_over_when_it_should_not_be(rig, waiting, change):
    if change == "hung up":
        rig.store.agents.end_wait(waiting.request(seq=waiting.seq))
    elif change == "waited out":
        rig.now += 10
    elif change == "synced again":
        waiting.sync()
    elif change == "paused":
        rig.store.pools.pause("default", "operator")
    elif change == "held":
        rig.store.instances.hold(waiting.instance, 60)
    else:
        rig.submit(2, cpu=4, priority=1)
    assert rig.states(rig.submit()) == ["queued"]


def test_a_sync_that_was_overtaken_is_marked_so_that_no_gateway_holds_it(rig, waiting):
    overtaken = waiting.request(wait=10)
    waiting.sync(wait=10)
    assert rig.store.agents.sync(waiting.secret, overtaken)["late"]
