"""One seeded run of the real planner, control steps and scripts, in virtual time, under every kind of fault."""

import hashlib
import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property

from greenlet import getcurrent
from hiredis import pack_command

from ebbtide.control.runtime import Runtime
from ebbtide.errors import ConfigError, InvalidJob, Unavailable, Unreachable
from ebbtide.model.config import Config
from ebbtide.model.launch import Owner
from ebbtide.model.resources import Shape
from ebbtide.service.submitting import prepare
from ebbtide.store import Store
from ebbtide.store.runtime.connection import ScriptError
from tests.chaos.agent import Agent
from tests.chaos.billing import Billing
from tests.chaos.checker import Checker
from tests.chaos.files import Files
from tests.chaos.graphs import Graphs
from tests.chaos.ledger import FlakyProvider, Ledger
from tests.chaos.workers import Step, Workers
from tests.support.script_errors import FailingConnection
from tests.support.strategies import TYPES
from tests.support.task_messages import SPEC, task_message

#: These change neither a record nor a counter.
_HARMLESS = ("read", "woken", "wake", "listen", "take", "defer", "count_call", "report", "snapshot", "end_callback")
_HARMLESS += ("tick", "keep_bundle", "check", "begin_rebuild", "rebuild_keys", "prune_index")
#: Once the faults stop, this long must be enough to finish everything.
_PATIENCE = 3600
#: Jobs that wait for each other keep fewer instances busy, so the worlds before it have none.
FIRST_SEED_WITH_PIPELINES = 50
FIRST_SEED_WITH_FILES = 30
#: Jobs go early only while over a hundred wait. One world in four gets such a burst, if it is large enough.
BURST, SEEDS_WITH_A_BURST = 200, range(3, 2**32, 4)


def _pool(rng):
    pool = {"provider": "cloud", "max_instances": rng.randint(3, 10), "boot_timeout": "1m"}
    pool |= {"max_cpu": rng.randint(6, 20)} if rng.random() < 0.4 else {}
    if rng.random() < 0.2:
        return pool | {"provider": "kubernetes", "kubernetes": {"image": "any"}}
    pool |= {"instance_types": rng.sample(TYPES, rng.randint(1, 4)), "idle_timeout": rng.choice(["0s", "5s", "1m"])}
    pool |= {"max_jobs_per_instance": rng.randint(1, 20)} if rng.random() < 0.3 else {}
    return pool | {"lost_after": "40s", "abandon_after": "10m", "min_idle": rng.choice([0, 0, 1])}


class _Watched(FailingConnection):
    @cached_property
    def _link(self):
        return self.redis.connection_pool.get_connection()

    def execute_all(self, *commands):
        """The bare replies, from one round trip. The library's pool and parsers cost more than Redis's own work."""
        self._link.send_packed_command([b"".join(map(pack_command, commands))], check_health=False)
        return [self._link.read_response() for _ in commands]

    def execute(self, *command):
        return self.execute_all(command)[0]

    def run(self, name, /, *blobs, **arguments):
        world, step = self.world, getcurrent()
        world.pause()
        harmless = name.rpartition("/")[2].startswith(_HARMLESS)
        if world.scripts_fail and name != "runtime/read_clock" and world.strikes("script error", 0.004):
            self.fail_next(name, world.rng.choice([world.rng.randint(2, 12), world.rng.randint(2, 60)]))
        try:
            reply = super().run(name, *blobs, **arguments)
        finally:
            world.checker.damaged |= self.has_failed()
        world.trace.update(f"{name}{reply}".encode())
        world.checks += 1
        if name == "scheduling/snapshot":
            step.queued = sum(queue["length"] for queue in reply["queues"].values())
            world.checker.check_line(step.queued)
        if name == "sweeps/check":
            world.checker.mended(reply)
        if not harmless:
            world.checker.check(store_changed=True, queued=step.queued if name == "scheduling/apply_plan" else None)
            world.billing.check(name, arguments)
        if isinstance(step, Step) and world.strikes("lost store reply", 0.005):
            raise Unreachable("lost")
        return reply


class World:
    def __init__(self, url, seed):
        self.now, self.rng = 1_800_000_000.0, random.Random(seed)
        self.scripts_fail = False
        self.struck, self.trace, self.checks = Counter(), hashlib.sha256(), 0
        self._intensity, self._outages = self.rng.choice([0.3, 1, 1, 2]), {}
        #: Seconds for which a gateway has listened, and agents' requests that are still on their way.
        self.listened, self.late = 0, []
        self._durations = self.rng.choice([[0, 0.5, 2, 2, 5], [0, 0.5, 2, 2, 5], [0, 0, 2, 2, 5, 5, 20, 50, 90]])
        connection = _Watched(url, "test", clock=lambda: self.now, rng=self.rng)
        connection.world, self.redis, self.store = self, connection.redis, Store(connection)
        self.redis.flushall()
        self.ledger, self.checker, self.workers = Ledger(self), Checker(self), Workers(self)
        self.graphs, self.has_pipelines = Graphs(self), seed >= FIRST_SEED_WITH_PIPELINES
        self.files, self.has_files = Files(self, url), seed >= FIRST_SEED_WITH_FILES
        self.has_burst, self._very_short = seed in SEEDS_WITH_A_BURST, set()
        self.pause, connection.on_transition = self.workers.pause, self.checker.on_transition
        self.agents, self.accepted, self.foreign, self.owner = {}, [], [], None
        config = Config.parse({"pools": {"default": _pool(self.rng)}, "sweeps": {"orphan_grace": "30s"}}, ConfigError)
        self.config, self.pool, self.tasks = config, config.pools["default"], []
        self.billing = Billing(self, seed)
        self.billing.publish()
        self.store.tasks.publish("proj", {"": SPEC})
        self.owner = self.store.catalogue.context("default").owner
        for owner in (Owner("test", "another-store"), Owner("test2", self.owner.store_id)):
            self.foreign.append(self.ledger.add(owner, "default", "la-foreign", Shape(1000), {}))
        self.runtime = Runtime(
            self.store, "host", build=lambda pool, site: FlakyProvider(pool, site, self), send=self._send
        )

    def strikes(self, fault, chance):
        if struck := self.rng.random() < chance * self._intensity:
            self.struck[fault] += 1
        return struck

    def outage(self, of):
        return self._outages.get(of, 0) > self.now

    def draw_run(self, job):
        """How long a process takes, and its exit code."""
        is_instant = job in self._very_short and self.rng.random() < 0.85
        return 0 if is_instant else self.rng.choice(self._durations), int(self.rng.random() < 0.1)

    def launched(self, machine, assignment):
        if assignment:
            self.checker.ordered(assignment)
            self.ledger.start(machine, "only", assignment["job"], machine.size, self.now + self.rng.uniform(0, 3))
        else:
            self.agents[machine.id] = Agent(self, machine)

    def _send(self, callback):
        self.pause()
        if self.strikes("broker down", 0.05):
            raise ConnectionError
        self.checker.called_back.add(callback.kwargs["job"]["id"])

    def run(self, jobs):
        # Only in some worlds, since the counters need not be exact once a script has failed.
        self.scripts_fail = self.rng.random() < 0.3
        try:
            self._run(jobs)
        finally:
            self.redis.config_set("maxmemory", 0)
            self.files.connection.close()

    def _run(self, jobs):
        burst_at = self.rng.randint(0, jobs - BURST) if self.has_burst and jobs >= BURST else jobs
        while len(self.accepted) < jobs:
            if len(self.accepted) >= burst_at and not self._very_short:
                self._submit_burst()
            elif self.rng.random() < 0.4 and len(set(self.accepted) - set(self.checker.finals)) < 60:
                self._submit(min(self.rng.choice([1, 1, 3, 10, 30]), jobs - len(self.accepted)))
            with suppress(ScriptError):
                self._misbehave()
            self._pass_time()
        for _ in range(20):
            with suppress(ScriptError):
                self._misbehave()
            self._pass_time()
        self._intensity, self._outages, self.ledger.quota = 0, {}, None
        self.redis.config_set("maxmemory", 0)
        self.store.pools.override("default", {"min_idle": 0})
        self.billing.lift_budget()
        deadline = self.now + _PATIENCE
        while self.now < deadline and not self._is_done():
            self._pass_time()
        self.checker.check_end(self.accepted, self.tasks)
        self.billing.check_end()
        self.files.check_end()

    def _is_done(self):
        checker = self.checker
        return not checker.records and checker.called_back >= set(self.accepted) and checker.heard >= set(self.tasks)

    def _submit(self, count):
        rng = self.rng
        fields = {
            "cpu": rng.choice([0.5, 1, 1, 1, 2, 4]),
            "memory": rng.choice([0, 0, "3Gi"]),
            "gpus": rng.choice([0] * 5 + [1]),
        }
        fields |= {
            "priority": rng.randint(0, 2),
            "retries": rng.randint(0, 1),
            "max_interruptions": rng.choice([0, 3, 3]),
        }
        fields |= {"timeout": "1m", "on_done": "done"}
        start = self.now + rng.uniform(0, 60) if rng.random() < 0.1 else 0
        fields |= {"start_at": datetime.fromtimestamp(start, UTC)} if start else {}
        are_tasks = not self.pool.single_use and rng.random() < 0.3
        prepare_commands = self.graphs.prepare if self.has_pipelines and rng.random() < 0.7 else self._prepare_commands
        with suppress(InvalidJob, Unavailable):
            fields |= {} if are_tasks else self._draw_files()
            send = self._prepare_tasks(fields, count) if are_tasks else prepare_commands(fields, count)
            ids = send()
            self.accepted += ids
            self.checker.not_before |= dict.fromkeys(ids, start)
            if self.strikes("repeated submit", 0.1):
                assert set(send()) <= {*ids, None}

    def _submit_burst(self):
        """Very short jobs of one shape, ahead of all others. Some of them must not go early."""
        rng = self.rng
        fields = {"command": "true", "cpu": rng.choice([0.5, 1]), "priority": 3, "timeout": "1m", "on_done": "done"}
        with suppress(InvalidJob, Unavailable):
            fields |= {"retries": 1, **self._draw_files()}
            jobs = [fields | {"max_interruptions": rng.choice([0, 1] + [3] * 20)} for _ in range(BURST)]
            ids = self.store.jobs.submit(prepare(self.store, jobs))
            self.accepted += ids
            self.checker.not_before |= dict.fromkeys(ids, 0)
            self._very_short = set(ids)

    def _draw_files(self):
        has_files = self.has_files and not self.pool.single_use and self.rng.random() < 0.4
        return self.files.job_fields() if has_files else {}

    def _prepare_commands(self, fields, count):
        jobs = prepare(self.store, [{"command": "true", **fields}] * count)
        return lambda: self.store.jobs.submit(jobs)

    def _prepare_tasks(self, fields, count):
        task_ids = [self.store.jobs.new_id() for _ in range(count)]
        messages = [task_message(self.config, id_, fields, identity=id_) for id_ in task_ids]

        def send():
            ids = self.store.tasks.accept("proj", messages)
            self.tasks += [task_id for task_id, job in zip(task_ids, ids, strict=True) if job]
            return ids

        return send

    def _misbehave(self):
        rng, machines = self.rng, self.ledger.ours()
        for name in ("gateway", "listings", "workers"):
            if not self.outage(name) and self.strikes(f"{name} down", 0.008):
                self._outages[name] = self.now + rng.uniform(5, 90)
        if not self.outage("memory") and self.strikes("full Redis", 0.008):
            self._outages["memory"] = self.now + rng.uniform(5, 90)
        self.store.connection.execute("CONFIG", "SET", "maxmemory", int(self.outage("memory")))
        self.billing.misbehave()
        if self.strikes("quota change", 0.02):
            self.ledger.quota = rng.choice([None, None, 1, 3, 5])
        if self.accepted and self.strikes("cancel", 0.1):
            self.store.jobs.cancel([rng.choice(self.accepted[-40:])])
        if self.has_pipelines and self.strikes("rerun", 0.1):
            self.accepted += self.graphs.rerun()
        if self.has_files and rng.random() < 0.1:
            self.files.clean_up()
        if self.tasks and self.strikes("revoke", 0.05):
            self.store.tasks.revoke("proj", [rng.choice(self.tasks[-20:])], terminate=rng.random() < 0.5)
        if machines and self.strikes("reclaim", 0.02):
            self.ledger.destroy(rng.choice(machines))
        if self.agents and self.strikes("silent agent", 0.03):
            rng.choice(list(self.agents.values())).silent_until = self.now + rng.uniform(5, 150)
        if self.checker.records and self.strikes("operator", 0.03):
            self.store.instances.operate(rng.choice(["drain", "terminate"]), [rng.choice(list(self.checker.records))])

    def _pass_time(self):
        self._act()
        before, self.now = self.now, self.now + 2
        for machine in self.ledger.ours():
            if machine.dies_at <= self.now or (machine.id in self.agents and self.agents[machine.id].has_given_up()):
                self.ledger.destroy(machine)
        self.agents = {id_: agent for id_, agent in self.agents.items() if id_ in self.ledger.machines}
        with suppress(ScriptError):
            if not self.outage("gateway"):
                self.listened += 2
                self.store.processes.listen(reachable=True)
            self.store.steps.tick()
            for task, period in (("reconcile", 10), ("reap", 60)):
                if self.now // period > before // period:
                    self.store.steps.wake(task)

    def _act(self):
        """Does all that is due, in a random order."""
        for _ in range(100_000):
            actions = self._actions()
            if not actions or self.rng.random() < 0.1:
                had_messages = self.workers.fetch()
                nudged = self.store.connection.execute("SMEMBERS", self.store.connection.key("nudged"))
                for agent in self.agents.values():
                    if agent.instance and agent.instance.encode() in nudged and not self.strikes("lost nudge", 0.1):
                        agent.due = min(agent.due, self.now)
                if not (actions := self._actions()) and not had_messages:
                    return
            if actions:
                action, subject = self.rng.choice(actions)
                action(subject)
        raise AssertionError("time stands still")

    def _actions(self):
        agents = [
            (Agent.act, each) for id_, each in self.agents.items() if each.has_news() and id_ in self.ledger.machines
        ]
        late = [] if self.outage("gateway") else [(self._deliver, each) for each in self.late if each[0] <= self.now]
        return self.workers.actions() + agents + late

    def _deliver(self, request):
        self.late.remove(request)
        with suppress(ScriptError):
            request[1]()
