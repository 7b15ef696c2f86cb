"""One live attempt: joining, lost replies, silence and reruns."""

import pytest

from tests.support.deployment import LARGE
from tests.support.puppet import Puppet, result


def test_a_join_needs_the_token_and_a_repeat_needs_the_same_secret(rig):
    rig.submit(2)
    first, second = (Puppet(rig.store, machine) for machine in rig.unbooted())
    assert first.join(token="wrong") is None
    assert first.join(provider_id="never-launched") is None
    assert first.join() == first.join()
    assert second.join(provider_id=first.machine.id) is None
    assert second.join()["instance"] != first.instance
    assert rig.store.agents.sync(second.secret, first.request()) is None
    stored = b"".join(rig.redis.dump(name) for name in rig.redis.keys("*"))
    assert rig.redis.keys(rig.key("launch", "*")) == []
    assert first.secret.encode() not in stored


def test_the_token_dies_at_boot_timeout(rig):
    rig.submit()
    [machine] = rig.unbooted()
    rig.cloud.lingering.add(machine.id)
    rig.advance(601, step=50)
    assert Puppet(rig.store, machine).join() is None


def test_an_agent_cannot_report_on_anothers_attempt(rig):
    _, [first, second] = rig.start(2)
    [job] = first.jobs
    second.jobs[job] = first.jobs[job]
    second.finish(job, 1)
    assert rig.job(job).state == "running"


def test_a_lost_claim_is_handed_out_again_and_a_late_request_is_ignored(rig):
    [job] = rig.submit()
    agent = rig.join(*rig.unbooted())
    from_before_the_claim = agent.request()
    [lost] = rig.store.agents.sync(agent.secret, agent.request())["start"]
    from_after_the_claim = agent.request()
    assert agent.sync()["start"] == [lost]
    for late in (from_before_the_claim, from_after_the_claim):
        rig.store.agents.sync(agent.secret, late)
    assert (rig.job(job).state, rig.job(job).attempts) == ("running", 1)


def test_a_repeated_result_changes_nothing(rig):
    [job], [agent] = rig.start(retries=5)
    for _ in range(2):
        rig.store.agents.sync(agent.secret, agent.request({job: result(1)}))
    assert [event.state for event in rig.store.jobs.details(job).timeline] == [
        "queued",
        "starting",
        "running",
        "queued",
    ]


def test_an_attempt_that_redis_does_not_know_is_stopped_before_more_start(rig):
    [first], [agent] = rig.start()
    agent.finish(first)
    agent.jobs["ghost"], agent.obeys_stop = {"id": "lost-in-a-failover"}, False
    [job] = rig.submit()
    assert agent.sync() == {"start": {}, "stop": ["lost-in-a-failover"], "held": False}
    agent.finish("ghost", 143, "stopped")
    assert rig.why(job)[0] == "running"


def test_a_lost_agents_job_waits_for_confirmation_and_blocks_no_other(rig):
    [job], [lost] = rig.start(priority=9)
    lost.silent = True
    rig.cloud.lingering.add(lost.machine.id)
    rig.advance(118)
    assert rig.job(job).state == "running"
    rig.advance(60)
    assert rig.why(job) == ("queued", "previous_attempt_alive")
    [other], [agent] = rig.start()
    agent.finish(other)
    assert lost.finish(job)["leave"]
    assert rig.why(job) == ("queued", "previous_attempt_alive")
    rig.cloud.heal()
    rig.advance(10)
    assert (rig.job(job).state, rig.job(job).attempts, rig.job(job).instance) == ("running", 2, agent.instance)


@pytest.mark.parametrize("gateway", ["down", "up but unreachable"])
def test_our_own_outage_is_no_agents_failure(rig, gateway):
    [job], [agent] = rig.start()
    rig.advance(20)
    rig.gateway_works = False
    for _ in range(200):
        rig.advance(2)
        if gateway != "down":
            rig.store.processes.listen(reachable=False)
    rig.gateway_works, agent.silent = True, True
    rig.advance(20)
    assert (rig.job(job).state, rig.instance(agent).state) == ("running", "busy")


def test_most_of_a_large_pool_falling_silent_is_reported_and_tears_nothing_down(rig):
    ids, agents = rig.start(12)
    for agent in agents[:8]:
        agent.silent = True
    rig.advance(400)
    assert (rig.states(ids), list(rig.problems())) == (["running"] * 12, ["mass_silence"])
    for agent in agents[1:]:
        agent.silent = False
    rig.advance(140)
    assert [rig.instance(agent).reason for agent in agents].count("agent_lost") == 1
    assert rig.problems() == {}


def test_a_reboot_in_setup_rejoins_and_one_in_mid_job_interrupts(rig):
    [job] = rig.submit()
    agent = rig.join(*rig.unbooted())
    agent.sync(ready=False)
    agent.run, agent.seq = "run-2", 0
    agent.join()
    agent.sync()
    assert rig.job(job).state == "running"
    agent.run = "run-3"
    assert agent.join() == {"leave": True}
    assert rig.why(job) == ("queued", "backing_off")
    assert rig.instance(agent).state == "terminated"


def test_reclaimed_instances_requeue_each_job_once_and_an_exit_1_does_not(rig):
    ids, agents = rig.start(4)
    [failed] = agents[3].jobs
    agents[3].finish(failed, 1)
    for agent in agents[:3]:
        agent.sync(leaving="It was shut down.")
        del rig.cloud.machines[agent.machine.id]
    rig.advance(100)
    rig.boot()
    outcomes = sorted((job.state, job.attempts) for job in rig.store.jobs.get_many(ids))
    assert outcomes == [("failed", 1), *[("running", 2)] * 3]


def test_retries_and_interruptions_are_counted_apart_and_back_off(rig):
    [job] = rig.submit(retries=2, max_interruptions=2)
    for ending in ("exit", "lose", "exit", "lose", "exit"):
        while rig.job(job).state != "running":
            rig.advance(0.5)
            rig.boot()
        [agent] = rig.live_agents()
        if ending == "exit":
            agent.finish(job, 3)
        else:
            rig.store.instances.operate("terminate", [agent.instance])
    record, timeline = rig.job(job), rig.store.jobs.details(job).timeline
    assert (record.state, record.exit_code, record.attempts) == ("failed", 3, 5)
    waits = [(timeline[n + 1].at - timeline[n].at).total_seconds() for n in range(3, 15, 3)]
    assert all(2**n <= wait <= 2 ** (n + 1) + 0.5 for n, wait in enumerate(waits))


def test_no_interruptions_means_at_most_once(rig):
    [job], [agent] = rig.start(max_interruptions=0, retries=3)
    rig.store.instances.operate("terminate", [agent.instance])
    assert (rig.why(job), rig.job(job).exit_code) == (("failed", "interrupted"), None)


def test_a_timeout_is_final(rig):
    [job], _ = rig.start(timeout="30s", retries=3)
    rig.advance(29)
    assert rig.job(job).state == "running"
    rig.advance(1)
    assert rig.why(job) == ("failed", "timed_out")


def test_a_job_that_ended_in_time_is_not_timed_out_by_a_late_report(rig):
    [job], [agent] = rig.start(timeout="30s")
    rig.gateway_works = False
    rig.advance(60)
    agent.finish(job)
    assert rig.job(job).state == "succeeded"


def test_a_cancelled_job_keeps_its_room_until_its_processes_are_gone(rig):
    rig.configure({"max_instances": 1})
    [job, behind], [agent] = rig.start(2, retries=3)
    agent.obeys_stop = False
    assert (rig.store.jobs.cancel([job]), rig.store.jobs.cancel([job])) == ([job], [])
    assert (rig.why(job), rig.job(behind).state) == (("running", "stopping"), "queued")
    agent.finish(job, 137, "stopped")
    assert rig.states([job, behind]) == ["cancelled", "running"]


def test_each_job_gets_its_own_gpus(rig):
    rig.configure({"instance_types": [{**LARGE, "gpus": 3}], "max_instances": 1})
    ids = rig.submit(gpus=2) + rig.submit(gpus=1) + rig.submit() + rig.submit(gpus=2)
    [agent] = rig.boot()
    assert [list(agent.jobs[job]["devices"]) for job in ids[:3]] == [[0, 1], [2], []]
    agent.finish(ids[0])
    assert agent.jobs[ids[3]]["devices"] == [0, 1]


def test_an_attempt_that_never_began_uses_no_interruption(rig):
    [job] = rig.submit(max_interruptions=0)
    agent = rig.join(*rig.unbooted())
    rig.store.agents.sync(agent.secret, agent.request())
    agent.sync(leaving="It was shut down.")
    assert rig.why(job) == ("queued", "backing_off")


def test_a_silent_instance_is_not_counted_on(rig):
    rig.configure({"idle_timeout": "10m"})
    [first], [agent] = rig.start()
    agent.finish(first)
    agent.silent = True
    [job] = rig.submit()
    rig.advance(50)
    rig.boot()
    assert (rig.job(job).state, rig.instance(agent).state) == ("running", "idle")
