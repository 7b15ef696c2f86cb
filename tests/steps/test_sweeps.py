"""Unknown is not gone, and only ours is destroyed."""

import pytest

from ebbtide.control.listing import list_pool
from ebbtide.control.reap import reap
from ebbtide.model.launch import Owner
from ebbtide.model.queues import queue_name
from tests.support.cloud import failing
from tests.support.deployment import SMALL


def test_a_failing_listing_changes_nothing(rig):
    ids, _ = rig.start(42)
    rig.cloud.before_listing = failing(OSError("the zone is down"))
    rig.advance(400, step=10)
    assert (rig.states(ids), len(rig.cloud.launched), len(rig.cloud.machines)) == (["running"] * 42, 42, 42)
    assert "the zone is down" in rig.problems()["listing_failed"]


def test_a_listing_of_another_place_proves_nothing(rig):
    [job], [agent] = rig.start()
    rig.cloud.place = "region-2"
    rig.advance(400, step=10)
    assert (rig.job(job).state, list(rig.problems())) == ("running", ["place_changed"])
    rig.store.instances.operate("terminate", [agent.instance])
    rig.advance(60)
    assert rig.instance(agent).state == "terminating"
    assert "launched in region-1" in rig.instance(agent).message


def test_an_instance_is_gone_only_after_two_listings_past_the_lag(rig):
    [job], [agent] = rig.start()
    rig.cloud.hidden.add(agent.machine.id)

    def state_after_listing():
        rig.now += 1
        rig.run_step("reconcile", "default")
        return rig.instance(agent).state

    assert [state_after_listing() for _ in range(3)] == ["busy"] * 3
    rig.now += 60
    assert state_after_listing() == "busy"
    rig.cloud.hidden.clear()
    assert state_after_listing() == "busy"
    del rig.cloud.machines[agent.machine.id]
    assert [state_after_listing(), state_after_listing()] == ["busy", "terminated"]
    assert rig.why(job) == ("queued", "backing_off")


def test_two_sweeps_at_once_count_as_one_listing(rig, monkeypatch):
    _, [agent] = rig.start()
    rig.cloud.hidden.add(agent.machine.id)
    orphan = rig.cloud.add(rig.owner())
    rig.now += 200
    listings = [list_pool(rig.runtime, rig.store.catalogue.context("default")) for _ in range(2)]
    for listing in listings:
        rig.now += 1
        rig.store.sweeps.apply_listing(listing, rig.owner(), 60)
        with monkeypatch.context() as patch:
            patch.setattr("ebbtide.control.reap.list_pool", lambda *_, listing=listing, **__: listing)
            rig.run_step("reap", "default")
    assert [each.state for each in rig.instances()] == ["busy"]
    assert orphan in rig.cloud.machines


def test_an_orphan_goes_after_its_grace_and_strangers_stay(rig):
    _, [agent] = rig.start()
    orphans = [rig.cloud.add(rig.owner()), rig.cloud.add(rig.owner(), pool="long-forgotten")]
    stray = rig.cloud.add(Owner("test", "another-store"))
    foreign = rig.cloud.add(Owner("test2", rig.owner().store_id))
    rig.advance(110)
    assert set(orphans) <= set(rig.cloud.machines)
    rig.advance(80)
    assert set(rig.cloud.machines) == {agent.machine.id, stray, foreign}
    assert "reap --strays" in rig.problems()["strays"]
    for _ in range(2):
        rig.now += 1
        reap(rig.runtime, "default", by_operator=True, strays_too=True)
    rig.settle()
    assert set(rig.cloud.machines) == {agent.machine.id, foreign}


def test_a_dry_run_writes_nothing(rig):
    orphan = rig.cloud.add(rig.owner())
    rig.settle()
    rig.now += 200
    changes = rig.redis.info()["rdb_changes_since_last_save"]
    assert [each.provider_id for each in reap(rig.runtime, "default", dry_run=True)] == [orphan]
    assert rig.redis.info()["rdb_changes_since_last_save"] == changes


def test_the_brake_holds_until_an_operator_reaps(rig):
    """As when a restored backup, with the same store id, sees the original's instances."""
    rig.start(3)
    orphans = [rig.cloud.add(rig.owner()) for _ in range(9)]
    rig.advance(300, step=10)
    assert len(rig.cloud.machines) == 12
    assert "9 of 12" in rig.problems()["reap_brake"]
    for orphan in orphans[1:]:
        del rig.cloud.machines[orphan]
    rig.advance(120, step=10)
    assert orphans[0] in rig.cloud.machines
    reap(rig.runtime, "default", by_operator=True)
    rig.settle()
    assert (len(rig.cloud.machines), rig.problems()) == (3, {})


def test_a_copy_with_a_new_store_id_leaves_the_originals_instances_alone(rig):
    _, agents = rig.start(3)
    for agent in agents:
        agent.silent = True
    rig.redis.hset(rig.key("meta"), "id", "copy1")
    rig.advance(400)
    assert {agent.machine.id for agent in agents} <= set(rig.cloud.machines)
    assert [rig.instance(agent).state for agent in agents] == ["terminated"] * 3


def test_one_broken_record_stops_no_other_timer(rig):
    _, [broken, healthy] = rig.start(2)
    for agent in (broken, healthy):
        agent.finish(*agent.jobs)
    rig.settle()
    name = rig.key("instance", broken.instance)
    saved = rig.redis.getset(name, "not JSON")
    rig.now += 60
    rig.run_step("stages", "default")
    assert rig.instance(healthy).state == "terminating"
    rig.redis.set(name, saved)
    assert rig.instance(broken).state == "idle"
    rig.advance(4)
    assert rig.instance(broken).state == "terminated"


def test_a_timer_whose_script_fails_halfway_fires_again(rig):
    [job], [agent] = rig.start(timeout="10s")
    rig.now += 10
    # By then the script has removed the timer and marked the job, and is about to nudge the agent.
    rig.redis.set(rig.key("nudged"), "the wrong type")
    rig.run_step("stages", "default")
    assert (rig.job(job).reason, rig.redis.hlen(rig.key("failures", "stages", "default"))) == ("started", 1)
    rig.redis.delete(rig.key("nudged"))
    rig.advance(4)
    assert (rig.why(job), agent.jobs) == (("failed", "timed_out"), {})


def test_one_broken_pool_stops_no_other_pools_sweep(rig):
    pool = {"provider": "cloud", "instance_types": [SMALL]}
    rig.configure(pools={"default": pool, "broken": {**pool, "min_idle": 0}})
    build = rig.cloud.provider
    rig.runtime._build = lambda each, host: 1 / 0 if "min_idle" in each.model_fields_set else build(each, host)
    rig.cloud.add(rig.owner())
    rig.advance(190)
    assert rig.cloud.machines == {}
    assert "ZeroDivisionError" in rig.problems("broken")["listing_failed"]


@pytest.mark.parametrize(("min_idle", "is_sent"), [(0, False), (1, True)])
def test_an_empty_pool_gets_a_pass_from_reconcile_only_if_it_needs_an_instance(rig, min_idle, is_sent):
    rig.configure({"min_idle": min_idle})
    # As if the worker had died in the pass.
    rig.store.steps.woken("schedule", "default")
    rig.run_step("reconcile", "default")
    assert rig.redis.hexists(rig.key("wakes"), "schedule:default") == is_sent


@pytest.mark.parametrize(("count", "turns"), [(3, 6), (80, 8)])
def test_pools_that_are_not_in_use_take_turns_at_reconcile(rig, count, turns):
    names = sorted(["default", *(f"pool{n}" for n in range(1, count))])
    rig.configure(pools={name: {"provider": "cloud", "instance_types": [SMALL]} for name in names})

    def woken(turn):
        rig.redis.delete(rig.key("wakes"))
        rig.store.steps.wake("reconcile", turn=turn)
        return [each.decode().removeprefix("reconcile:") for each in rig.redis.hkeys(rig.key("wakes"))]

    assert sorted(woken(0)) == names
    later = [woken(turn) for turn in range(1, turns + 1)]
    assert sorted(name for each in later for name in each) == names
    assert max(map(len, later)) <= 10
    # The rig's teardown would take seconds with so many.
    rig.redis.delete(queue_name("test", "sweeps"), queue_name("test", "schedule"))
    rig.configure()
    for name in names:
        rig.store.sweeps.repair(name)


def test_a_short_round_leaves_out_pools_that_are_not_in_use(rig):
    def woken():
        rig.settle()
        rig.store.steps.wake("reconcile", turn=1)
        return rig.redis.hexists(rig.key("wakes"), "reconcile:default")

    assert not woken()
    rig.submit()
    assert woken()
