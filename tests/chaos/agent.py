"""A model of the agent, on the real protocol, behind a network that loses, delays and repeats."""

import json
import math
from collections import deque
from contextlib import suppress

from ebbtide.agent.loop import idle_limit
from ebbtide.model.protocol import Join, Sync
from ebbtide.model.resources import Shape
from ebbtide.store.runtime.connection import ScriptError

HEARTBEAT = 10
_RETURNED = {"kind": "fault", "message": "No slot came free.", "ago": 0, "returned": True}


class Agent:
    def __init__(self, world, machine):
        self.world, self.machine = world, machine
        self.instance, self.seq = None, 0
        self.due = world.now + (math.inf if world.strikes("never boots", 0.04) else world.rng.uniform(0, 15))
        self.silent_until = 0
        self.useful_at = world.now
        #: How long a gateway had listened when the store last heard it.
        self.heard_at = world.listened
        self.left = False
        self.secret = f"secret-{machine.id}"
        #: By attempt: the orders that came early, each with when it came, and the jobs of those that it returns.
        self._early, self._returning = {}, {}
        self._durations = deque([math.inf], maxlen=2)

    @property
    def connected(self):
        return self.world.now >= self.silent_until and not self.world.outage("gateway") and not self.left

    def has_news(self):
        now = self.world.now
        ended = any(run.ends_at <= now for run in self.machine.runs.values())
        return self.connected and (self.due <= now or ended or any(at < now for _, at in self._early.values()))

    def has_given_up(self):
        now, runs = self.world.now, self.machine.runs.values()
        if any(run.ends_at > now for run in runs):
            self.useful_at = now
        return now - self.useful_at > idle_limit(self.machine.boot["abandon_after"] or math.inf, bool(runs))

    def act(self):
        world, agents, secret = self.world, self.world.store.agents, self.secret
        self.due = world.now + 1
        if self.instance:
            self._store_outputs()
            self._begin_early_jobs()
            request, returning = self._sync_request(), dict(self._returning)

            def send():
                held = world.checker.held() & returning.keys() if returning else set()
                reply = agents.sync(secret, request)
                for id_ in held and held - world.checker.held():
                    world.checker.returned(returning[id_], id_)
                if reply and request.seq == self.seq:
                    self.heard_at = world.listened
                return reply
        else:
            boot = self.machine.boot
            request = Join(
                abilities=["celery", "files"],
                launch=boot["launch"],
                token=boot["token"],
                provider_id=self.machine.id,
                run="r",
                address="",
                workdir="",
            )

            def send():
                self.heard_at = world.listened
                return agents.join(secret, request)

        if world.strikes("late agent request", 0.02):
            world.late.append((world.now + world.rng.uniform(0, 14), send))
            return
        try:
            reply = send()
        except ScriptError:
            return
        if not world.strikes("lost agent reply", 0.04):
            self._take(request, reply)

    def _store_outputs(self):
        for id_, run in self.machine.runs.items():
            if run.ends_at <= self.world.now and not run.is_over(self.world.now):
                with suppress(ScriptError):
                    run.stored = {} if run.stopped else self.world.files.store(self.secret, id_)

    def _begin_early_jobs(self):
        """Time passes in steps of seconds, so one that came at an earlier step has waited too long."""
        now = self.world.now
        if any(at < now for _, at in self._early.values()):
            self._return_early_jobs()
        running = sum(not run.is_over(now) for run in self.machine.runs.values())
        for order, _ in list(self._early.values()):
            if running < order["slots"]:
                running += 1
                self.world.struck["early start"] += 1
                self._begin(self._early.pop(order["id"])[0])

    def _return_early_jobs(self):
        self.world.struck.update("early return" for _ in self._early)
        self._returning |= {id_: order["job"] for id_, (order, _) in self._early.items()}
        self._early = {}

    def _begin(self, order):
        world = self.world
        run = world.ledger.start(self.machine, order["id"], order["job"], Shape.from_key(order["shape"]), world.now)
        self._durations.append(run.ends_at - run.started_at)
        if "message" in order:
            run.tells_of = json.loads(order["message"].partition("\n")[0])["headers"]["id"]
        else:
            spec = json.loads(order["spec"])
            run.keeps_outputs = "outputs" in spec
            with suppress(ScriptError):
                world.files.bring(self.secret, order["id"], spec)

    def _sync_request(self):
        self.seq += 1
        now = self.world.now
        attempts = {id_: {} for id_ in self._early} | {id_: {"result": _RETURNED} for id_ in self._returning}
        for id_, run in self.machine.runs.items():
            attempts[id_] = {"started_ago": int((now - run.started_at) * 1000)}
            if run.is_over(now):
                kind, ago = "stopped" if run.stopped else "exited", int((now - run.ends_at) * 1000)
                attempts[id_]["result"] = {"kind": kind, "exit_code": run.code, "message": "It ended.", "ago": ago}
                attempts[id_]["result"] |= run.stored or {}
                if run.tells_of and not run.stopped and not run.code:
                    attempts[id_]["result"]["task"] = {"state": "succeeded", "reason": "exited"}
                    self.world.checker.heard.add(run.tells_of)
        # A job that a submit hands to a waiting sync arrives only with the next, as if that reply were lost.
        wait = self.world.rng.choice([0, HEARTBEAT])
        early = None if any(self._durations) else 1 + self.seq % 4
        return Sync(
            instance=self.instance, run="r", seq=self.seq, ready=True, attempts=attempts, wait=wait, early=early
        )

    def _take(self, request, reply):
        world, runs = self.world, self.machine.runs
        if reply is None or reply.get("leave"):
            self.left = True
            self.machine.dies_at = min(self.machine.dies_at, world.now + 10)
            return
        self.useful_at = world.now
        if not self.instance:
            self.instance, self.due = reply["instance"], world.now
            return
        for id_, report in request.attempts.items():
            if report.result:
                del (runs if id_ in runs else self._returning)[id_]
        if reply["stop"]:
            self._return_early_jobs()
        for run in [runs[id_] for id_ in reply["stop"] if id_ in runs]:
            if run.ends_at > world.now + 3:
                run.ends_at, run.code, run.stopped = world.now + 3, 143, True
        for order in reply["start"]:
            world.checker.ordered(order if "message" in order else json.loads(order["spec"]))
            if "message" not in order:
                world.checker.numbered(order)
            if "slots" in order:
                world.checker.ordered_early(order)
                self._early[order["id"]] = order, world.now
            else:
                self._begin(order)
        self.due = world.now + (0.5 if reply["start"] else HEARTBEAT)
