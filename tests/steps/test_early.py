"""Jobs that are handed out before there is room."""

import pytest

from ebbtide.store.removal import Removal
from tests.support.deployment import LARGE
from tests.support.puppet import result

RETURNED = {"result": result(None, "fault")["result"] | {"returned": True}}


def ask(rig, agent, reports=None, rounds=2):
    """A sync in which the jobs that `agent.jobs` lacks have not begun. Returns the new orders."""
    request = agent.request(early=rounds)
    request = type(request)(**request.model_dump() | {"attempts": request.model_dump()["attempts"] | (reports or {})})
    return list(rig.store.agents.sync(agent.secret, request)["start"])


def full_instance(rig, count=150, pool=None, **fields):
    rig.configure({"instance_types": [LARGE | {"price": 3.6}], "max_instances": 1, **(pool or {})})
    ids, [agent] = rig.start(count, **fields)
    return ids, agent


def test_they_come_in_order_and_a_returned_one_keeps_its_place_and_has_used_nothing(rig):
    ids, agent = full_instance(rig, timeout="1m")
    orders = ask(rig, agent)
    assert [(order["job"], order["slots"]) for order in orders] == [(id_, 4) for id_ in ids[4:12]]
    held = {order["id"]: {} for order in orders}
    assert ask(rig, agent, held) == []

    rig.store.jobs.cancel([ids[5]])
    rig.now += 0.05
    ask(rig, agent, dict.fromkeys(held, RETURNED), rounds=0)
    assert rig.states(ids[4:7]) == ["queued", "cancelled", "queued"]
    assert (rig.job(ids[4]).attempts, rig.job(ids[4]).cost) == (0, None)
    agent.finish(ids[0])
    assert agent.started[4:] == [ids[4]]


def test_the_outputs_of_an_earlier_attempt_go_with_a_job_that_was_returned(rig):
    [job] = rig.submit(outputs="out", retries=1)
    _, agent = full_instance(rig)
    agent.finish(job, 1)
    rig.advance(4)
    held = {order["id"]: order["job"] for order in ask(rig, agent)}
    assert job in held.values()
    ask(rig, agent, dict.fromkeys(held, RETURNED), rounds=0)
    rig.store.jobs.cancel([job])
    assert list(Removal(rig.store.connection).remove([job])) == [job]
    assert rig.store.files.find_trash()[0] == [f"outputs/{job}"]
    rig.store.files.forget_trash(f"outputs/{job}")


def test_no_other_job_gets_the_room_that_they_wait_for(rig):
    ids, agent = full_instance(rig)
    held = {order["id"]: {} for order in ask(rig, agent)}
    rig.submit(priority=1, cpu=0.5)
    ended = {order["id"]: result() for order in agent.jobs.values()}
    agent.jobs = {}
    assert ask(rig, agent, held | ended) == []
    assert rig.states(ids[:4]) == ["succeeded"] * 4


@pytest.mark.parametrize(
    "changes", [{"count": 90}, {"max_interruptions": 0}, {"pool": {"max_jobs_per_instance": 100}}], ids=str
)
def test_none_goes_early(rig, changes):
    assert ask(rig, full_instance(rig, **changes)[1]) == []


def test_none_goes_early_while_a_more_urgent_job_waits(rig):
    _, agent = full_instance(rig)
    rig.submit(priority=1)
    assert ask(rig, agent) == []
