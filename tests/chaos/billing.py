"""Changes prices and budgets in a simulated world, and holds Ebbtide's cost against the provider's own machines.

A provider says neither when a call reached it nor when a machine ended. So the ledger's total must equal the machines'
own time at their prices, plus those two margins, which are measured here for each machine.
"""

import json
import math
import random
from dataclasses import dataclass

from ebbtide.model.config import Config
from ebbtide.model.config.cost import Budget
from ebbtide.service import OWNER, Service
from tests.chaos.checker import require
from tests.chaos.workers import LONGEST_STEP

DAY = 86400
#: From this seed on, a pool with prices also has a budget, and its prices change.
FIRST_WITH_A_BUDGET = 101
#: Each job's cost is given to ten decimal places, and jobs of one length are all rounded the same way.
ROUNDING_OF_A_JOB = 0.5e-10


@dataclass
class Bill:
    price: float
    reserved_at: float
    #: From the record.
    billed_from: float | None = None
    provider_id: str | None = None
    confirmed_gone_at: float = math.inf
    #: A listing has shown it since it got its record.
    listed: bool = False

    def cost(self, since, until):
        return self.price * max(0, until - since) / 3600


def _is_close(one, other, rounding=0):
    return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-8 + rounding)


class Billing:
    def __init__(self, world, seed):
        self.world, self.rng = world, random.Random(seed)
        self.bills, self._live, self._attempts = {}, set(), set()
        self.types, self.budget = world.pool.instance_types, math.inf
        if self.types and seed >= FIRST_WITH_A_BUDGET:
            self.budget = self.rng.uniform(0.005, 0.05)
            # Some runs pass midnight, where the ledger turns its pages and a budget starts anew.
            world.now += self.rng.choice([0, DAY - world.now % DAY - 60])

    def publish(self):
        world = self.world
        budget = Budget(amount=self.budget, per="day") if self.budget < math.inf else None
        pool = world.pool.with_fields(**{"instance_types": self.types, "budget": budget} if self.types else {})
        settings = {name: getattr(world.config, name) for name in world.config.model_fields_set}
        config = Config.model_construct(**settings | {"pools": {"default": pool}})
        # After a failure, nobody could say which prices are in force.
        scripts_fail, world.scripts_fail = world.scripts_fail, False
        world.store.catalogue.publish(config, replace_unused=True)
        world.scripts_fail = scripts_fail

    def misbehave(self):
        world = self.world
        if self.budget < math.inf and world.strikes("new prices", 0.02):
            self.types = [each.model_copy(update={"price": self.rng.uniform(0, 10)}) for each in self.types]
            self.publish()
        if self._spent_today() >= self.budget and world.strikes("raised budget", 0.2):
            self._raise_budget(self.budget * 3)

    def lift_budget(self):
        if self.budget < math.inf:
            self._raise_budget(1e9)

    def _raise_budget(self, amount):
        self.budget = amount
        self.publish()

    def _spent_today(self):
        now = self.world.now
        return sum(
            each.cost(max(each.billed_from, now - now % DAY), min(each.confirmed_gone_at, now))
            for each in self.bills.values()
            if each.billed_from
        )

    def check(self, script, arguments):
        """After each script that can change a record."""
        if not self.types:
            return
        world, records = self.world, self.world.checker.records
        # An orphan's record has no type, and was not reserved.
        new = {id_ for id_ in records.keys() - self._live if records[id_]["type"] != "unknown"}
        attempts = {id_ for each in records.values() for id_ in each["attempts"]}
        if new or attempts - self._attempts:
            spent, what = self._spent_today(), "an instance was reserved" if new else "a job was started"
            require(spent < self.budget + 1e-9, "budget", f"{what} with {spent} of {self.budget} spent")
        prices = {each.name: each.price for each in self.types}
        self.bills |= {id_: Bill(prices[records[id_]["type"]], world.now) for id_ in new}

        listed = {each["provider_id"] for each in arguments["listed"]} if script == "sweeps/apply_listing" else ()
        for id_ in self._live | new:
            bill, record = self.bills[id_], records.get(id_)
            if record is None:
                bill.confirmed_gone_at = world.now
                record = json.loads(world.redis.get(world.store.connection.key("instance", id_)))
            bill.provider_id = record.get("provider_id")
            bill.billed_from = record["billed_from"] / 1000 if "billed_from" in record else None
            bill.listed |= bill.provider_id in listed
        self._live, self._attempts = (self._live | new) & records.keys(), attempts

    def check_end(self):
        """Every machine is gone."""
        world = self.world
        bills = {each.provider_id: each for each in self.bills.values() if each.billed_from}
        machines = [each for each in world.ledger.dead.values() if each.owner == world.owner and self.types]
        own_time = margins = 0
        for machine in machines:
            require(bill := bills.get(machine.id), "cost", f"{machine.id} was never billed")
            # The call can come before the launch. If it was a repeat, it came after, until a listing says so.
            latest = machine.born + LONGEST_STEP + 2 if bill.listed else bill.confirmed_gone_at
            is_near = max(bill.reserved_at, machine.born - LONGEST_STEP - 2) <= bill.billed_from <= latest
            require(is_near, "cost", f"{machine.id} was launched at {machine.born}, and billed from {bill.billed_from}")
            own_time += bill.cost(machine.born, machine.dies_at)
            margins += bill.price * (machine.born - bill.billed_from + bill.confirmed_gone_at - machine.dies_at) / 3600

        world.scripts_fail = False
        service = Service(world.store, OWNER)
        report = service.cost.report(by="name")
        message = f"the ledger has {report.total}, and the machines cost {own_time} and {margins} in margins"
        require(_is_close(report.total, own_time + margins), "cost", message)
        costs = [job.cost or 0 for job in world.store.jobs.find(finished_too=True)]
        charged, in_rows = sum(costs), sum(row.cost for row in report.rows)
        message = f"the jobs cost {charged}, and their rows {in_rows}"
        require(_is_close(charged, in_rows, len(costs) * ROUNDING_OF_A_JOB), "cost", message)
        today, spent = service.pools.status().pools["default"].cost_today or 0, self._spent_today()
        require(_is_close(today, spent), "cost", f"a budget would count {today}, and today cost {spent}")
