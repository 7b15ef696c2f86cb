"""Holds the guarantees, numbered as in docs/guarantees.md, against the ledger."""

import json
from collections import Counter, defaultdict
from functools import lru_cache

from ebbtide.model.resources import Shape
from ebbtide.model.states import FINAL_JOB_STATES


class Violation(BaseException):
    """Not an Exception, so that no step can take it for a provider's error."""

    def __init__(self, guarantee, message):
        super().__init__(f"guarantee {guarantee}: {message}")
        self.guarantee = guarantee


def require(holds, guarantee, message):
    if not holds:
        raise Violation(guarantee, message)


#: Most scripts change one record at most.
_decoded = lru_cache(maxsize=100)(json.loads)


def _usage(sizes):
    return {"instances": len(sizes)} | {name: sum(getattr(size, name) for size in sizes) for name in Shape._fields}


class Checker:
    def __init__(self, world):
        self.world, self.redis, self.key = world, world.redis, world.store.connection.key
        self.runs = defaultdict(list)
        self.finals, self.called_back = {}, set()
        #: The Celery tasks whose backend knows their end, and when each job may start.
        self.heard, self.not_before = set(), {}
        #: The store's live instances, and what was requested since the last check.
        self.records, self._requested = {}, []
        self._transitions = []
        #: By job: the attempts that the store has made, less those that an agent has returned.
        self._attempts = defaultdict(set)
        #: A script has failed, so counters and indexes can be wrong until reconcile has run.
        self.damaged = False

    def on_transition(self, line):
        self._transitions.append(line)

    def mended(self, entries):
        assert self.damaged or not entries, f"no script failed, and reconcile had to mend {entries}"

    def ordered(self, spec):
        require(spec.get("timeout"), 9, "an agent was not told its job's timeout")

    def ordered_early(self, order):
        job = json.loads(self.redis.get(self.key("job", order["job"])))
        can_run_again = "message" not in order and job.get("interruptions", 0) < job["max_interruptions"]
        require(can_run_again, "early", f"job {job['id']} went early, and could not run again if it were lost")

    def returned(self, job, attempt):
        self._attempts[job].discard(attempt)

    def held(self):
        """The attempts that the store has on instances."""
        return {id_ for record in self.records.values() for id_ in record["attempts"]}

    def numbered(self, order):
        made = len(self._attempts[order["job"]])
        require(order["number"] == made, "early", f"attempt {made} of job {order['job']} counts as {order['number']}")

    def starting(self, job, machine, need):
        now, machines = self.world.now, self.world.ledger.machines.values()
        room = machine.size
        for run in machine.runs.values():
            room = room if run.is_over(now) else room.minus(run.need)
        require(need.fits(room), "room", f"job {job} needs {need}, and {machine.id} has {room} left")
        alive = [each.id for each in machines for run in each.runs.values() if run.job == job and run.ends_at > now]
        require(now >= self.not_before.get(job, 0), 12, f"job {job} starts before its time")
        require(not alive, 2, f"job {job} starts while it still runs on {alive}")
        running = {run.job for each in machines for run in each.runs.values() if run.ends_at > now}
        self.world.graphs.starting(job, running)

    def check_line(self, length):
        if self.world.has_pipelines and not self.damaged:
            if self._transitions:
                self.check(store_changed=True)
            self.world.graphs.check_line(length)

    def check(self, *, store_changed=False, queued=None):
        """`queued` is the number of jobs that a plan which has just been applied was made for."""
        if store_changed:
            self._read_store()
        self._check_machines()
        if queued is not None and self._requested:
            self._check_need(queued)
        self._requested = []

    def _read_store(self):
        transitions, self._transitions = self._transitions, []
        new = [line["instance"] for line in transitions if "job" not in line and line["instance"] not in self.records]
        ids = list(dict.fromkeys([*self.records, *new]))
        texts, fields = self.world.store.connection.execute_all(
            ("MGET", "none", *(self.key("instance", id_) for id_ in ids)), ("HGETALL", self.key("counters", "default"))
        )
        counters = dict(zip(fields[::2], fields[1::2], strict=True))
        records = {id_: _decoded(text) for id_, text in zip(ids, texts[1:], strict=True)}
        for line in transitions:
            if "job" in line:
                self._check_job(line)
            else:
                self._check_instance(line, records[line["instance"]])
        self.records = {id_: record for id_, record in records.items() if record["state"] != "terminated"}
        self._requested = [self.records[id_] for id_ in new if id_ in self.records]
        for record in self.records.values():
            for id_, attempt in dict(record["attempts"]).items():
                self._attempts[attempt["job"]].add(id_)
        for group, states in (("live", None), ("pending", ("requested", "booting"))):
            counted = [each for each in self._holding() if not states or each["state"] in states]
            for name, amount in _usage([Shape(**each["size"]) for each in counted]).items():
                stored = int(counters.get(f"{group}_{name}".encode(), 0))
                message = f"the counter {group}_{name} is {stored}, and the records make {amount}"
                require(stored == amount or self.damaged, 3, message)

    def _holding(self):
        return [each for each in self.records.values() if not (each["state"] == "terminating" and "ending" in each)]

    def _check_job(self, line):
        job = line["job"]
        require(job not in self.finals, 1, f"job {job} was final, and is now {line['state']}")
        if line["state"] in FINAL_JOB_STATES:
            self.finals[job] = line
            worked = any(run.code == 0 and run.ends_at <= self.world.now for run in self.runs[job])
            require(worked or line["state"] != "succeeded", 1, f"job {job} succeeded, and no run of it did")
            if line["state"] == "succeeded":
                self.world.files.succeeded(job, self.runs[job][-1])

    def _check_instance(self, line, record):
        machine = self.world.ledger.machines.get(record.get("provider_id"))
        # One that was already in teardown keeps that reason when it vanishes.
        if machine and (line["reason"] == "vanished" or (line["state"] == "terminated" and "missed_at" in record)):
            raise Violation(6, f"{machine.id} exists, and was taken for gone")
        if machine and line["state"] == "terminated":
            raise Violation(5, f"{machine.id} exists, and its teardown has ended")
        if machine and line["reason"] == "agent_lost" and line["state"] == "terminating":
            silence = self.world.listened - self.world.agents[machine.id].heard_at
            require(silence >= self.world.pool.lost_after - 6, 6, f"{machine.id} is lost after {silence}s of silence")

    def _check_machines(self):
        world, machines = self.world, self.world.ledger.ours()
        for machine in world.foreign:
            require(machine.dies_at == float("inf"), 7, f"{machine.id} belongs to {machine.owner}, and was terminated")
        recorded = Counter(each["launch"] for each in self.records.values())
        for launch, count in Counter(each.launch for each in machines).items():
            require(count <= recorded[launch], 4, f"{launch} has {count} machines and {recorded[launch]} records")
        for machine in machines:
            require(machine.boot["abandon_after"], 9, f"{machine.id} would never end itself")
        if world.pool.single_use:
            machines = [each for each in machines if any(run.ends_at > world.now for run in each.runs.values())]
        for name, amount in _usage([each.size for each in machines]).items():
            require(amount <= world.pool.caps.get(name, amount), 3, f"{amount} {name} exist, which passes the cap")

    def _check_need(self, queued):
        """However they are packed, no more instances of a type can be needed than there are jobs."""
        plans = self.redis.hgetall(self.key("allotments", "default"))
        # One is also owed if the caller has heard, and the instance was lost before it could say so.
        has_recorders = bool(set(self.world.tasks) - self.heard or self.redis.exists(self.key("recorders", "default")))
        for type_ in {each["type"] for each in self._requested}:
            pending = [
                each
                for id_, each in self.records.items()
                if each["type"] == type_ and each["state"] in ("requested", "booting")
                if not (each["attempts"] or "doom" in each or b"aside" in plans.get(id_.encode(), b""))
            ]
            message = f"{len(pending)} of type {type_} are on their way for {queued} jobs"
            require(len(pending) <= queued + max(self.world.pool.min_idle, has_recorders), 3, message)

    def check_end(self, accepted, tasks):
        """The faults have long stopped, so only a lost message could have left anything undone."""
        require(
            not (left := set(accepted) - set(self.finals)),
            8,
            f"{len(left)} jobs never ended, such as {min(left, default='')}",
        )
        require(not (left := set(accepted) - self.called_back), 8, f"on_done was not told of {len(left)} jobs")
        self.world.graphs.check_end()
        require(not (left := set(tasks) - self.heard), 10, f"the callers of {len(left)} tasks never heard")
        require(not (left := self.world.ledger.ours()), 9, f"{[each.id for each in left]} still bill")
        require(not self.records, 5, f"{list(self.records)} were never confirmed gone")
        for job in self.world.store.jobs.get_many(accepted):
            require(job.state == self.finals[job.id]["state"], 1, f"job {job.id} changed after it was final")
            require(len(self.runs[job.id]) <= job.attempts, 4, f"job {job.id} ran more often than its record says")
