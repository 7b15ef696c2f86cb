"""The simulation with budgets and changing prices, and bugs in cost and budgets that it must catch."""

import logging
import re
from dataclasses import replace
from functools import cache

import pytest

from ebbtide.store.runtime import connection
from ebbtide.store.runtime.scripts import script
from tests.chaos.billing import FIRST_WITH_A_BUDGET
from tests.chaos.checker import Violation
from tests.chaos.simulated import run_world

SEEDS = range(FIRST_WITH_A_BUDGET, FIRST_WITH_A_BUDGET + 40)
#: By what the checker must say: a pattern in the Lua, and what is planted in its place.
BUGS = {
    "the ledger has": (r"meter.boot, meter.idle, meter.charges = 0, 0, {}", "meter.charges = {}"),
    "and billed from": (r"launch.unsure or now, ", "now - 60000, "),
    "the jobs cost": (r"job.cost = \(job.cost or 0\) \+ attempt.cost", ""),
    "a budget would count": (r"-instance.price", "0"),
    "an instance was reserved with": (r"is_open = Gate.pool_is_open\(\w+\)", "is_open = true"),
    "a job was started with": (r"instance.drain or not Gate.pool_is_open\(pool\)", "instance.drain"),
}


def test_the_ledger_adds_up_and_budgets_hold(shared_redis, caplog):
    caplog.set_level(logging.CRITICAL)
    struck = set()
    for seed in SEEDS:
        struck |= run_world(shared_redis.url, seed, 30).struck.keys()
        if struck >= {"crash", "lost provider reply", "new prices", "raised budget"}:
            return
    pytest.fail(f"only {struck} struck")


def test_many_rounded_costs_still_add_up_to_their_rows(shared_redis, caplog):
    caplog.set_level(logging.CRITICAL)
    assert len(run_world(shared_redis.url, 4, 500).accepted) == 500


@pytest.mark.parametrize("complaint", BUGS)
def test_the_checker_catches(shared_redis, monkeypatch, caplog, complaint):
    planted = cache(lambda name: replace(script(name), source=re.sub(*BUGS[complaint], script(name).source)))
    assert any(planted(name) != script(name) for name in ("agents/sync", "launches/finish", "scheduling/apply_plan"))
    monkeypatch.setattr(connection, "script", planted)
    caplog.set_level(logging.CRITICAL)
    with pytest.raises(Violation, match=complaint):
        for seed in SEEDS:
            run_world(shared_redis.url, seed, 20 if complaint.endswith("with") else 3)
