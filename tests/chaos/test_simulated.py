"""A short campaign, and bugs that the checker must catch."""

import logging
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import accumulate

import pytest

from ebbtide.control import reconcile, teardown
from ebbtide.control.listing import ListingFailed, list_pool
from ebbtide.control.reap import reap
from ebbtide.planner.capacity import InstanceCapacity
from ebbtide.providers.base import Teardown
from ebbtide.service.pipelines import graph
from ebbtide.store.runtime import connection
from ebbtide.store.runtime.scripts import script
from ebbtide.store.sweeps import Listing
from tests.chaos.checker import Violation
from tests.chaos.ledger import FlakyProvider
from tests.chaos.simulated import run_world
from tests.chaos.world import BURST, FIRST_SEED_WITH_PIPELINES, SEEDS_WITH_A_BURST, World
from tests.support import rig

#: The first of these has a pool in which jobs can go early, so a test seldom needs a second.
BURSTS_WITH_FILES = range(59, 220, SEEDS_WITH_A_BURST.step)


@pytest.fixture(autouse=True)
def _quiet():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


def test_the_guarantees_hold(shared_redis):
    struck = sum((run_world(shared_redis.url, seed, 100).struck for seed in range(12)), Counter())
    assert {"crash", "lost message", "lost provider reply", "stale listing", "quota change", "reclaim"} <= set(struck)
    assert {"script error", "full Redis"} <= set(struck)


def test_a_seed_replays_its_run(shared_redis):
    assert len({run_world(shared_redis.url, 100, 50).trace.digest() for _ in range(2)}) == 1


def test_pipelines_hold_when_groups_nest_and_cascades_take_many_steps(shared_redis, monkeypatch):
    monkeypatch.setattr(*in_lua("local children_left = 200", "local children_left = 2"))
    monkeypatch.setattr(graph, "MAX_PARENTS", 2)
    worlds = (run_world(shared_redis.url, seed, 100) for seed in range(FIRST_SEED_WITH_PIPELINES, 70))
    blocked = (sum(line["reason"] == "dependency_failed" for line in each.checker.finals.values()) for each in worlds)
    assert any(total >= 5 for total in accumulate(blocked))


def test_the_guarantees_hold_with_files_and_jobs_that_go_early(shared_redis):
    struck = Counter()
    for seed in BURSTS_WITH_FILES:
        struck += run_world(shared_redis.url, seed, BURST).struck
        if struck.keys() >= {"early start", "early return", "late outputs", "refused outputs", "missing output"}:
            return
    pytest.fail(f"only {struck} struck")


def in_lua(right, wrong):
    assert any(right in script(name).source for name in ("agents/sync", "pools/listen")), right

    @cache
    def planted(name):
        return replace(script(name), source=script(name).source.replace(right, wrong))

    return connection, "script", planted


def empty_if_failed(runtime, context):
    began = runtime.store.connection.now()
    try:
        return list_pool(runtime, context)
    except ListingFailed:
        return Listing(context.name, FlakyProvider.place, began, [])


def new_token(provider, request):
    return provider.launch({**request, "key": str(provider.world.now)})


def without_pending(view, of=InstanceCapacity.of):
    return of(replace(view, draining=True) if view.state in ("requested", "booting") else view)


def gone_at_once(provider, leaving, owner, terminate=teardown._terminate):
    return dict.fromkeys(terminate(provider, leaving, owner), Teardown.GONE)


def reap_strays(runtime, pool):
    return reap(runtime, pool, strays_too=True, by_operator=True)


BUGS = {
    "a failed job passes for succeeded": (
        1,
        in_lua("report.kind == 'exited' and report.exit_code == 0", "report.kind == 'exited'"),
    ),
    "a rerun does not wait for the last attempt": (
        2,
        in_lua("if job.attempt then return 'previous_attempt_alive' end", ""),
    ),
    "pending capacity is not counted": (3, (InstanceCapacity, "of", without_pending)),
    "a counter misses a transition": (
        3,
        in_lua("Totals.add(counters, counter, -amount)", "Totals.add(counters, counter, 0)"),
    ),
    "a replay gets a new token": (4, (FlakyProvider, "replay", new_token)),
    "an accepted teardown passes for done": (5, (teardown, "_terminate", gone_at_once)),
    "a failed listing passes for an empty one": (6, (reconcile, "list_pool", empty_if_failed)),
    "silence counts while no gateway listens": (6, in_lua("gap > 0 and gap <= MAX_GAP", "gap > 0 and gap < 1e9")),
    "strays are reaped": (7, (rig, "reap", reap_strays)),
    "a lost message is never sent again": (
        8,
        in_lua("if age >= 60000 or age < 0 or (age >= 2000", "if age == now or (task ~= 'callbacks' and age >= 2000"),
    ),
    "nobody records a task's crash": (10, in_lua("if task.id and not task.recorded then", "if false then")),
    "a start time is ignored": (12, in_lua("if Timers.due(job, Timers.START) then", "if false then")),
    "instances do not learn their job's timeout": (9, in_lua("spec = Work.text(Key.spec(job.id))", "spec = '{}'")),
}
PIPELINE_BUGS = {
    "a child is released by its first parent": (
        12,
        in_lua("if child.awaited > 0 then", "if child.awaited > 0 and not only then"),
    ),
    "a failed parent passes for a good one": (12, in_lua("if not edge.any_end and", "if false and")),
}
BURST_BUGS = {
    "a job succeeds without its outputs": (11, in_lua("and not report.outputs_complete", "and false")),
    "a job keeps the outputs of its first attempt": (
        11,
        in_lua(
            "local outcome = outcome_of(job, report)",
            "local outcome, kept = outcome_of(job, report), report.outputs report.outputs = nil "
            "if kept and not job.outputs then job.outputs, kept.attempt = kept, attempt_id end",
        ),
    ),
    "an early job begins with no room": (
        "room",
        in_lua("Attempts.start(instance, job, slots)\n  end", "Attempts.start(instance, job, slots + 9)\n  end"),
    ),
    "a job goes early that cannot run again": ("early", in_lua("return can_run_again and", "return")),
    "a returned job has used an attempt": ("early", in_lua("job.attempts - 1, nil", "job.attempts, nil")),
}
#: These show only under rare faults, which are made to strike more often for them.
FAULTS_FOR = {
    "silence counts while no gateway listens": ("gateway down", "silent agent"),
    "a replay gets a new token": ("lost provider reply", "crash"),
}


@pytest.mark.parametrize("bug", BUGS | PIPELINE_BUGS | BURST_BUGS)
def test_the_checker_catches(shared_redis, monkeypatch, bug):
    guarantee, change = (BUGS | PIPELINE_BUGS | BURST_BUGS)[bug]
    first = FIRST_SEED_WITH_PIPELINES if bug in PIPELINE_BUGS else 0
    seeds, jobs = (BURSTS_WITH_FILES, BURST) if bug in BURST_BUGS else (range(first, first + 40), 100)
    monkeypatch.setattr(*change)

    def strikes(world, fault, chance, usual=World.strikes):
        return usual(world, fault, 5 * chance if fault in FAULTS_FOR.get(bug, ()) else chance)

    monkeypatch.setattr(World, "strikes", strikes)
    with pytest.raises(Violation) as caught:
        for seed in seeds:
            run_world(shared_redis.url, seed, jobs)
    assert caught.value.guarantee == guarantee
    assert "--seed" in caught.value.__notes__[0]
