"""Declared stages and the sim provider, in virtual time."""

from collections import Counter
from itertools import pairwise

import pytest

from ebbtide.errors import InvalidJob
from tests.support.deployment import LARGE, SMALL

PAGE = {"task": "app.page", "queue": "alerts"}


def stage(state, delay, then, name="rule", match=None, **fields):
    return {"name": name, "match": {"state": state, **(match or {})}, "delay": delay, "then": then, **fields}


def due(rig, job):
    return {name: at.timestamp() - rig.now for name, at in rig.store.jobs.details(job).timers.items()}


@pytest.mark.parametrize(("then", "state"), [("cancel", "cancelled"), ("fail", "failed")])
@pytest.mark.parametrize("running", [False, True])
def test_a_stage_ends_a_job_on_time_and_never_early(rig, then, state, running):
    rig.configure(stages=[stage("running" if running else "queued", "10s", then)])
    [job] = rig.start(retries=3)[0] if running else rig.submit()
    rig.advance(9.999)
    assert not rig.job(job).finished
    rig.advance(0.001)
    assert (rig.why(job), rig.job(job).message) == ((state, "stage"), "Stage rule ended the job.")


def test_a_stage_does_not_fire_once_the_state_is_left(rig):
    rig.configure(stages=[stage("queued", "10s", "cancel")])
    [job] = rig.submit()
    rig.now += 10
    [timer] = rig.store.steps.take("stages", "default", 10, 2)
    for step in ("schedule", "provision"):
        rig.run_step(step, "default")
    rig.join(*rig.cloud.launched).sync()
    rig.store.steps.fire_timer("default", timer)
    assert rig.why(job)[0] == "running"


def test_a_stage_fires_once_for_each_stay(rig):
    rig.configure(stages=[stage("running", "5s", PAGE)])
    [job], [agent] = rig.start(retries=1, env={"PASSWORD": "hunter2"})
    rig.now += 5
    for timer in rig.store.steps.take("stages", "default", 10, 2) * 3:
        rig.store.steps.fire_timer("default", timer)
    rig.advance(30)
    agent.finish(job, 1)
    rig.advance(30)
    assert [(each.task, each.queue, each.kwargs["job"]["attempts"]) for each in rig.sent] == [
        ("app.page", "alerts", n) for n in (1, 2)
    ]
    assert "hunter2" not in str(rig.sent)


def test_a_stay_spans_a_stages_states(rig):
    rig.configure(stages=[stage(["idle", "busy"], "100s", "drain")])
    [job], [agent] = rig.start()
    for _ in range(4):
        agent.finish(job)
        rig.advance(10)
        [job] = rig.submit()
        rig.advance(16)
    assert (rig.instance(agent).draining, rig.job(job).state) == (True, "running")


def test_matching_by_pool_labels_and_type(rig):
    pool = {"provider": "cloud", "instance_types": [SMALL, LARGE]}
    stages = [
        stage("queued", "1s", "cancel", match={"pool": "other", "labels": {"team": "ml", "size": "1"}}),
        stage("booting", "5s", "terminate", "no-large", match={"type": "large"}),
    ]
    rig.configure(pools={"default": pool, "other": pool}, default_pool="default", stages=stages)
    labels = {"team": "ml", "size": 1, "extra": "x"}
    ids = rig.submit(pool="other", labels=labels) + rig.submit(labels=labels)
    ids += rig.submit(pool="other", labels={"team": "ml"}) + rig.submit(pool="other")
    rig.settle()
    rig.submit(cpu=4)
    rig.advance(5)
    assert rig.states(ids) == ["cancelled", "queued", "queued", "queued"]
    assert {each.type for each in rig.instances() if each.reason == "stage"} == {"large"}


def test_a_job_overrides_a_delay(rig):
    rig.configure(stages=[stage("queued", "10s", "cancel"), stage("queued", "never", "fail", "opt-in")])
    overrides = [{}, {"rule": "never"}, {"rule": "365d"}, {"rule": "250ms"}, {"opt-in": "5s"}]
    ids = [rig.submit(delays=delays)[0] for delays in overrides]
    assert [due(rig, job).get("rule") for job in ids] == [10, None, 365 * 86400, 0.25, 10]
    rig.advance(20)
    assert rig.states(ids) == ["cancelled", "queued", "queued", "cancelled", "failed"]
    for name in ("rlue", "idle_timeout", "sim_duration"):
        with pytest.raises(InvalidJob, match=f"delays.{name}: unknown job stage"):
            rig.submit(delays={name: "1s"})


def test_jitter_is_drawn_once_and_a_group_is_drawn_by_weight(rig):
    weights = {"a": 6, "b": 3, "c": 1}
    stages = [stage("queued", "1h", "cancel", name, group="g", weight=n, jitter="10m") for name, n in weights.items()]
    rig.configure({"max_instances": 0}, stages=stages)
    ids = rig.submit(1000)
    drawn = [due(rig, job) for job in ids]
    assert {len(timers) for timers in drawn} == {1}
    counts = Counter(name for timers in drawn for name in timers)
    assert all(abs(counts[name] - 100 * weight) < 50 for name, weight in weights.items())
    delays = sorted(delay for timers in drawn for delay in timers.values())
    assert 3600 <= delays[0] < 3610
    assert 4190 < delays[-1] <= 4200
    rig.advance(3900, step=1300)
    assert rig.states(ids) == ["cancelled" if min(timers.values()) <= 3900 else "queued" for timers in drawn]


def test_a_failing_send_backs_off_and_is_never_lost(rig):
    rig.configure(stages=[stage("failed", "0s", PAGE), stage("terminated", "0s", PAGE, "gone")], retention="5s")
    tries = []

    def refuse(callback):
        tries.append((rig.now, callback.id))
        raise ConnectionError("the broker is down")

    rig.send = refuse
    [job], [agent] = rig.start()
    agent.finish(job, 3)
    rig.advance(50, step=0.25)
    assert all(2**n <= b - a <= 2 ** (n + 1) + 0.25 for n, ((a, _), (b, _)) in enumerate(pairwise(tries)))
    assert "the broker is down" in rig.problems()["callbacks_failing"]
    rig.send = rig.sent.append
    rig.advance(120)
    by_kind = {kind: (each.id, record) for each in rig.sent for kind, record in each.kwargs.items()}
    assert {id_ for _, id_ in tries} == {by_kind["job"][0]}
    assert (len(rig.sent), by_kind["job"][1]["exit_code"], by_kind["instance"][1]["id"]) == (2, 3, agent.instance)


def test_an_instance_that_a_stage_holds_does_not_stay_for_ever(rig):
    rig.configure(stages=[stage("idle", "5s", "hold")])
    [job], [agent] = rig.start()
    agent.finish(job)
    rig.advance(3000, step=50)
    assert rig.instance(agent).state == "held"
    rig.advance(700, step=50)
    assert rig.instance(agent).state == "terminated"


def test_what_an_edit_does_to_timers_that_are_set(rig):
    names = ["edited", "removed", "switched-off"]
    rig.configure(
        {"max_instances": 0}, stages=[stage("queued", "10s", "cancel", n, {"labels": {"n": n}}) for n in names]
    )
    ids = [rig.submit(labels={"n": name})[0] for name in names]
    edited = stage("queued", "1h", "fail", "edited", {"labels": {"n": "edited"}})
    stages = [edited, stage("queued", "never", "cancel", "switched-off"), stage("queued", "1s", "cancel", "new")]
    rig.configure({"max_instances": 0}, stages=stages)
    rig.advance(10)
    assert rig.states(ids) == ["failed", "queued", "queued"]


@pytest.mark.parametrize("before", ["never", "30d"])
def test_a_shortened_idle_timeout_reaches_idle_instances(rig, before):
    rig.configure({"idle_timeout": before})
    [job], [agent] = rig.start()
    agent.finish(job)
    rig.configure({"idle_timeout": "20s"})
    rig.advance(20)
    assert rig.instance(agent).state == "terminated"


def sim(rig, stages=(), pool=None, **settings):
    rig.configure({"provider": "sim", "sim": settings, **(pool or {})}, stages=list(stages))


def test_a_sim_job_runs_until_a_stage_or_a_cancel_ends_it(rig):
    sim(rig, [stage("running", "60s", "succeed")], {"instance_types": [LARGE]}, boot_time="20s")
    ids = rig.submit(7) + rig.submit(delays={"rule": "never"})
    rig.advance(19)
    assert (rig.pool()["pending"], rig.pool()["running"]) == (2, 0)
    rig.advance(1)
    rig.advance(600, step=20)
    assert [(job.state, job.exit_code) for job in rig.store.jobs.get_many(ids)] == [("succeeded", 0)] * 7 + [
        ("running", None)
    ]
    assert (rig.pool()["instances"], rig.problems()) == (1, {})
    rig.store.jobs.cancel(ids)
    assert rig.why(ids[-1])[0] == "cancelled"


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"quota": 0}, "provider_quota"),
        ({"throttle_rate": 1}, "provider_throttled"),
        ({"launch_failure_rate": 1}, "no_capacity"),
        ({"boot_failure_rate": 1}, "boot_failed"),
    ],
)
def test_each_sim_fault_shows_as_a_real_one_would(rig, settings, reason):
    sim(rig, boot_time="1s", **settings)
    [job] = rig.submit()
    rig.advance(1)
    assert rig.why(job) == ("queued", reason)
    sim(rig)


def test_jobs_get_through_a_sim_pool_with_every_fault(rig):
    faults = {"throttle_rate": 0.3, "launch_failure_rate": 0.2, "boot_failure_rate": 0.2, "reclaim_after": "3m"}
    sim(rig, quota=5, boot_time="5s", **faults)
    ids = rig.submit(40, delays={"sim_duration": "1m"}, max_interruptions=50)
    for _ in range(300):
        rig.advance(10, step=10)
        assert len(rig.store.sim.read()) <= 5
    assert rig.states(ids) == ["succeeded"] * 40
    assert {"reclaimed", "setup_failed", "provider_quota"} <= {each.reason for each in rig.instances()}
    sim(rig)


@pytest.mark.parametrize(("state", "then"), [("requested", "terminate"), ("booting", "terminate"), ("idle", "drain")])
def test_a_stage_that_ends_new_instances_makes_launches_back_off(rig, state, then):
    sim(rig, [stage(state, "0s", then)], {"min_idle": 1}, boot_time="1s", throttle_rate=int(state == "requested"))
    rig.advance(300)
    assert 5 <= len(rig.instances()) <= 12
    assert "Stage rule ends instances" in rig.problems()["cannot_start"]
    sim(rig)
