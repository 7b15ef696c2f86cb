"""Pools whose instances are made for one attempt and have no agent."""

from itertools import pairwise

import pytest

from ebbtide.providers.base import OverQuota, Refused, Throttled
from tests.support.cloud import Crash, failing
from tests.support.kubernetes.agentless import Attempts

OUTAGE = ConnectionError("the cluster is away")


@pytest.fixture
def attempts(rig):
    return Attempts(rig)


def running(rig, attempts, **fields):
    [job] = rig.submit(**fields)
    attempts.start(job)
    rig.advance(1)
    assert rig.why(job) == ("running", "started")
    return job


def log(rig, job):
    return b"".join(each.data for each in rig.store.logs.read(job, None, 0).output)


def quota_of(rig, count):
    rig.cloud.before_launch = lambda _: OverQuota("full") if len(rig.cloud.machines) >= count else None


def test_jobs_launch_in_order_and_a_finished_one_frees_its_place_before_it_is_gone(rig, attempts):
    attempts.configure(max_instances=2)
    first, second, third = rig.submit(3)
    [urgent] = rig.submit(priority=1, cpu=2)
    assert attempts.launched() == [urgent, first]
    assert rig.why(second) == ("queued", "over_quota")
    rig.cloud.before_terminate = failing(OUTAGE)
    attempts.end(urgent)
    rig.advance(1)
    assert attempts.launched() == [urgent, first, second]
    assert rig.states([urgent, third]) == ["succeeded", "queued"]
    assert rig.pool()["terminating"] == 1


def test_small_jobs_do_not_starve_a_large_one_at_a_cap(rig, attempts):
    attempts.configure(max_cpu=4)
    holder = running(rig, attempts, cpu=2)
    [large], [small] = rig.submit(cpu=4), rig.submit(cpu=1)
    assert rig.why(small) == ("queued", "behind_higher_priority")
    attempts.end(holder)
    rig.advance(1)
    assert attempts.launched() == [holder, large]


def test_at_a_quota_jobs_keep_their_place_and_one_probes_ever_more_slowly(rig, attempts):
    quota_of(rig, 2)
    jobs = rig.submit(6)
    rig.settle()
    rig.cloud.calls.clear()
    rig.advance(200, step=1)
    assert {rig.why(job) for job in jobs[2:]} == {("queued", "provider_quota")}
    assert {rig.job(job).attempts for job in jobs[2:]} == {0}
    assert rig.pool()["over_quota"] == 4
    gaps = [later - earlier for earlier, later in pairwise(rig.cloud.times("launch"))]
    assert 3 <= len(gaps) <= 8
    assert gaps[-1] > 8 * gaps[0]
    for done, job in enumerate(jobs, 1):
        attempts.end(job)
        rig.advance(1)
        assert attempts.launched() == jobs[: done + 2]


def test_a_refusal_fails_only_its_own_job(rig, attempts):
    rig.cloud.before_launch = failing(Refused("no such field"), 1)
    bad, good = rig.submit(2)
    assert attempts.launched() == [good]
    assert rig.why(bad) == ("failed", "launch_failed")
    assert "no such field" in rig.job(bad).message


def test_a_pod_that_quota_blocks_holds_back_later_jobs_until_it_has_room(rig, attempts):
    [blocked] = rig.submit()
    attempts.obstruct(blocked, "provider_quota")
    rig.advance(1)
    [later] = rig.submit()
    assert [rig.why(blocked), rig.why(later)] == [("starting", "provider_quota"), ("queued", "provider_quota")]
    assert rig.pool()["over_quota"] == 2
    attempts.obstruct(blocked, None)
    rig.advance(1)
    assert attempts.launched() == [blocked, later]


@pytest.mark.parametrize(
    ("reason", "interruptions", "requeued"),
    [("no_capacity", 1, True), ("provider_quota", 1, True), ("no_capacity", 0, False), ("image_unavailable", 1, False)],
)
def test_at_boot_timeout_only_a_lack_of_room_is_tried_again(rig, attempts, reason, interruptions, requeued):
    attempts.configure(boot_timeout="1m")
    [job] = rig.submit(max_interruptions=interruptions)
    attempts.obstruct(job, reason)
    rig.advance(55, step=5)
    assert rig.why(job) == ("starting", reason)
    rig.advance(20)
    assert attempts.launched() == [job] * (1 + requeued)
    assert rig.why(job) == (("starting", "claimed") if requeued else ("failed", reason))
    assert len(rig.cloud.machines) == requeued


@pytest.mark.parametrize("fault", [Crash(), TimeoutError("no reply")], ids=["crash", "lost reply"])
@pytest.mark.parametrize("when", ["before_launch", "after_launch"])
def test_a_launch_that_is_cut_short_runs_the_job_once(rig, attempts, when, fault):
    setattr(rig.cloud, when, failing(fault, 1))
    [job] = rig.submit()
    rig.advance(40)
    attempts.end(job)
    rig.advance(1)
    assert (rig.why(job), len(rig.cloud.launched)) == (("succeeded", "exited"), 1)
    # A repeat of the create might still arrive, and only the name keeps it from running.
    assert len(rig.cloud.machines) == 1
    rig.advance(62)
    assert rig.cloud.machines == {}


def test_a_crash_while_saving_output_loses_and_repeats_nothing(rig, attempts):
    job = running(rig, attempts)
    attempts.write(job, b"a", b"b", b"c")
    attempts.end(job, 3)
    crash = failing(Crash(), 1)
    attempts.before_output = lambda index: index == 2 and crash(index)
    rig.advance(10)
    assert (rig.job(job).state, log(rig, job), len(rig.cloud.machines)) == ("running", b"ab", 1)
    rig.cloud.before_terminate = failing(Crash(), 1)
    rig.advance(60)
    assert (rig.job(job).exit_code, log(rig, job), rig.cloud.machines) == (3, b"abc", {})


def test_output_that_cannot_be_read_delays_the_result_but_does_not_lose_it(rig, attempts):
    job = running(rig, attempts)
    attempts.write(job, b"a")
    attempts.before_output = failing(OUTAGE)
    attempts.end(job)
    rig.advance(90)
    assert rig.why(job) == ("succeeded", "exited")
    assert "could not be read" in rig.job(job).message


def test_output_is_fetched_early_only_while_someone_follows_it(rig, attempts):
    job = running(rig, attempts)
    attempts.write(job, b"a")
    rig.advance(4)
    assert log(rig, job) == b""
    rig.store.logs.follow(job)
    rig.advance(10)
    attempts.write(job, b"b")
    rig.advance(4)
    assert log(rig, job) == b"a"


def test_cancel_before_the_launch_launches_nothing(rig, attempts):
    rig.cloud.before_launch = failing(Throttled("later"), 1)
    [job] = rig.submit()
    assert rig.why(job) == ("starting", "provider_throttled")
    rig.store.jobs.cancel([job])
    rig.advance(10)
    assert (rig.job(job).state, attempts.launched()) == ("cancelled", [])


@pytest.mark.parametrize("state", ["unknown", "pending", "running"])
def test_cancel_is_final_only_once_the_instance_is_gone(rig, attempts, state):
    rig.cloud.after_launch = failing(TimeoutError(), state == "unknown")
    [job] = rig.submit()
    attempts.write(job, b"last words")
    if state == "running":
        attempts.start(job)
        rig.advance(1)
    rig.cloud.lingering.add(attempts.machine(job))
    rig.store.jobs.cancel([job])
    rig.advance(30)
    assert rig.job(job).reason == "stopping"
    rig.cloud.heal()
    rig.advance(6)
    assert (rig.job(job).state, log(rig, job), rig.cloud.machines) == ("cancelled", b"last words", {})


def test_a_job_that_ended_before_its_cancel_keeps_its_result(rig, attempts):
    job = running(rig, attempts)
    attempts.end(job)
    rig.store.jobs.cancel([job])
    assert rig.why(job) == ("succeeded", "exited")


def test_an_evicted_job_runs_again_and_a_vanished_one_does_not(rig, attempts):
    evicted, vanished = (running(rig, attempts, retries=1) for _ in range(2))
    attempts.end(evicted, 143, "stopped")
    del rig.cloud.machines[attempts.machine(vanished)]
    rig.advance(30)
    assert attempts.launched() == [evicted, vanished, evicted]
    assert rig.why(vanished) == ("failed", "result_unknown")


def test_a_terminated_instances_job_waits_until_it_is_gone(rig, attempts):
    job = running(rig, attempts)
    rig.cloud.lingering.add(attempts.machine(job))
    rig.store.instances.operate("terminate", rig.store.instances.ids())
    rig.advance(60)
    assert attempts.launched() == [job]
    rig.cloud.heal()
    rig.advance(6)
    assert attempts.launched() == [job, job]


@pytest.mark.parametrize("trouble", ["listing fails", "place changes"])
def test_nothing_is_concluded_from_a_cluster_that_cannot_be_seen(rig, attempts, trouble):
    attempts.configure(boot_timeout="1m")
    [job] = rig.submit()
    attempts.start(job)
    if trouble == "listing fails":
        rig.cloud.before_listing = failing(OUTAGE)
    else:
        rig.cloud.place = "another cluster"
    rig.advance(300, step=10)
    assert (rig.job(job).state, len(rig.cloud.machines)) == ("starting", 1)
    assert rig.problems()
    rig.cloud.heal()
    rig.advance(130, step=10)
    assert (rig.why(job), attempts.launched()) == (("running", "started"), [job])


def test_after_an_outage_a_timeout_is_judged_by_how_long_the_command_ran(rig, attempts):
    in_time, late, ongoing = (running(rig, attempts, timeout="1m") for _ in range(3))
    [unseen] = rig.submit(timeout="10m")
    attempts.start(unseen)
    rig.now += 50
    attempts.end(in_time)
    rig.now += 50
    attempts.end(late)
    rig.now += 450
    rig.advance(2, step=1)
    assert [rig.job(job).reason for job in (in_time, late, ongoing)] == ["exited", "timed_out", "timed_out"]
    rig.advance(44)
    assert rig.job(unseen).state == "running"
    rig.advance(8)
    assert rig.why(unseen) == ("failed", "timed_out")


def test_a_node_whose_clock_is_behind_brings_no_early_timeout(rig, attempts):
    [job] = rig.submit(timeout="1m")
    rig.advance(120)
    attempts.start(job, skew=-600)
    rig.advance(58, step=1)
    assert rig.job(job).state == "running"


@pytest.mark.parametrize("field", [{"stdin": "text"}, {"scratch": True}], ids=str)
def test_a_queued_job_that_needs_an_agent_fails_once_its_pool_has_none(rig, attempts, field):
    rig.configure()
    [job], [plain] = rig.submit(**field), rig.submit()
    attempts.configure()
    assert rig.why(job) == ("failed", "launch_failed")
    assert f"needs an agent for its `{min(field)}`" in rig.job(job).message
    assert attempts.launched() == [plain]
