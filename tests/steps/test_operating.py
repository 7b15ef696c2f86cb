"""Holds, drains, overrides and changes of configuration."""

import pytest

from ebbtide.errors import BadInput, ConfigError, InvalidJob
from ebbtide.model.config import Config
from ebbtide.model.status import Process
from tests.support.deployment import LARGE, SMALL


def timeline(rig, agent):
    return rig.store.instances.details(agent.instance).timeline


def test_a_held_instance_finishes_its_job_takes_no_other_and_outlasts_idle_timeout(rig):
    [first], [agent] = rig.start()
    rig.store.instances.hold(agent.instance, 300)
    until = rig.instance(agent).held_until
    rig.advance(10)
    rig.store.instances.hold(agent.instance, 300)
    assert rig.instance(agent).held_until == until
    assert agent.finish(first)["held"]
    rig.start()
    rig.advance(280)
    assert (rig.instance(agent).state, agent.started) == ("held", [first])
    rig.advance(80)
    assert [event.reason for event in timeline(rig, agent)][-3:] == ["hold_ended", "idle_timeout", "idle_timeout"]


def test_a_booting_instance_can_be_held_past_boot_timeout(rig):
    rig.submit()
    agent = rig.join(*rig.unbooted())
    agent.silent = True
    rig.store.instances.hold(agent.instance, 3600)
    rig.advance(700, step=100)
    rig.store.instances.operate("release", [agent.instance])
    assert rig.instance(agent).state == "booting"


@pytest.mark.parametrize("verb", ["release", "drain", "terminate", "forget"])
def test_repeating_a_verb_changes_nothing(rig, verb):
    _, [agent] = rig.start()
    rig.store.instances.hold(agent.instance, 300)
    rig.store.instances.operate(verb, [agent.instance])
    once = timeline(rig, agent)
    rig.store.instances.operate(verb, [agent.instance])
    assert timeline(rig, agent) == once
    assert once[-1].reason != "held"


def test_an_instance_in_teardown_cannot_be_held(rig):
    _, [agent] = rig.start()
    rig.store.instances.operate("terminate", [agent.instance])
    with pytest.raises(BadInput, match="is terminating"):
        rig.store.instances.hold(agent.instance, 60)


def test_a_drained_instance_finishes_its_jobs_and_goes(rig):
    rig.configure({"instance_types": [LARGE]})
    [first], [agent] = rig.start()
    rig.store.instances.operate("drain", [agent.instance])
    [second], [other] = rig.start()
    agent.finish(first)
    rig.settle()
    assert (rig.job(first).state, rig.instance(agent).state, other.started) == ("succeeded", "terminated", [second])


def test_forget_frees_the_job_and_reap_finds_the_machine_later(rig):
    [job], [agent] = rig.start()
    rig.cloud.protected.add(agent.machine.id)
    rig.store.instances.operate("forget", [agent.instance])
    rig.advance(4)
    rig.boot()
    assert (rig.job(job).state, rig.job(job).attempts) == ("running", 2)
    rig.cloud.heal()
    rig.advance(200)
    assert agent.machine.id not in rig.cloud.machines


def test_keep_failed_holds_up_to_max_held(rig):
    rig.configure({"keep_failed": "5m", "max_held": 2, "max_jobs_per_instance": 1})
    _, agents = rig.start(4)
    for agent, code in zip(agents, (0, 1, 1, 1), strict=True):
        agent.finish(*agent.jobs, code)
    rig.advance(200)
    assert [rig.instance(agent).state for agent in agents] == ["terminated", "held", "held", "terminated"]
    held = rig.instance(agents[1])
    assert (held.address, held.workdir, held.held_until.timestamp()) == ("192.0.2.1", "/work/job", rig.now + 100)
    rig.advance(100)
    assert rig.pool()["instances"] == 0


def test_a_paused_pool_starts_and_launches_nothing(rig):
    [first], [agent] = rig.start()
    rig.store.pools.pause("default", "operator")
    ids = rig.submit(2)
    agent.finish(first)
    rig.store.pools.resume("default", "down")
    assert (rig.why(ids[0]), len(rig.cloud.launched)) == (("queued", "pool_paused"), 1)
    rig.store.pools.resume("default", "operator")
    rig.boot()
    assert rig.states(ids) == ["running"] * 2


def test_overrides_last_until_reset_and_a_lower_cap_drains(rig):
    rig.configure({"max_instances": 1})
    rig.store.pools.override("default", {"max_instances": 3})
    rig.configure({"max_instances": 1, "idle_timeout": "2m"})
    _, agents = rig.start(10)
    assert (len(agents), rig.pool()["overrides"]) == (3, {"max_instances": 3})
    rig.store.pools.reset("default")
    rig.settle()
    assert rig.pool()["running"] == 3
    for agent in agents:
        agent.finish(*agent.jobs)
    rig.settle()
    assert (rig.pool()["instances"], rig.pool()["running"], rig.pool()["overrides"]) == (1, 1, {})


def test_a_renamed_pool_is_not_forgotten(rig):
    rig.configure({"max_instances": 1})
    [running, queued], [agent] = rig.start(2)
    rig.configure(pools={"renamed": {"provider": "cloud", "instance_types": [SMALL]}})
    rig.advance(300, step=10)
    assert (rig.job(running).state, rig.why(queued)) == ("running", ("queued", "pool_removed"))
    assert "ebbtide cancel --pool default" in rig.problems()["pool_removed"]
    with pytest.raises(InvalidJob, match="unknown pool 'default'"):
        rig.submit(pool="default")
    agent.finish(running)
    rig.store.jobs.cancel([queued])
    rig.advance(80)
    assert (rig.cloud.machines, rig.store.pools.names()) == ({}, ["renamed"])


def test_a_job_that_no_type_fits_any_more_says_so_and_blocks_nothing(rig):
    rig.configure({"instance_types": [LARGE]})
    [large] = rig.submit(cpu=4, priority=1)
    rig.configure()
    [small], _ = rig.start()
    assert (rig.why(large), rig.job(small).state) == (("queued", "no_type_fits"), "running")


def test_old_and_new_workers_do_not_make_the_catalogue_flap(rig):
    def announce(name, config, starting=False):
        rig.store.processes.announce(Process(name, "worker", [], config.fingerprint), config, starting=starting)
        return rig.store.catalogue.read().pools["default"].max_instances

    old = rig.config
    new = Config.parse({"pools": {"default": {**old.pools["default"].model_dump(), "max_instances": 7}}}, ConfigError)
    assert announce("new", new, starting=True) == 7
    assert [announce("worker", old), announce("worker", old, starting=True), announce("new", new)] == [7] * 3
    [mismatch] = [each for each in rig.store.pools.status().problems() if each["reason"] == "config_mismatch"]
    assert "Worker worker " in mismatch["message"]
    rig.now += 11
    assert announce("worker", old) == 100
