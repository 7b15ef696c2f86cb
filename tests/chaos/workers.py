"""Workers whose steps interleave, and can die, at every side effect."""

import json
from contextlib import suppress

from greenlet import getcurrent, greenlet

from ebbtide.control.failures import StepFailed
from ebbtide.errors import Unavailable
from ebbtide.model.queues import FAMILIES, queue_name
from tests.support.rig import STEPS

QUEUES = [queue_name("test", family) for family in FAMILIES]
#: A step that stalls for longer counts as dead, as a provider's `call_timeout` demands.
LONGEST_STEP = 20


class Step(greenlet):
    #: How many jobs were queued at its snapshot.
    queued = 0
    resumes_at = 0

    def __init__(self, world, task, pool):
        super().__init__()
        self.world, self.task, self.pool, self.began = world, task, pool, world.now

    def run(self):
        store = self.world.store
        with suppress(Unavailable):
            try:
                store.steps.woken(self.task, *self.pool)
                STEPS[self.task](self.world.runtime, *self.pool)
            except StepFailed as failure:
                failure.defer(store, self.world.rng.random())


class Workers:
    def __init__(self, world):
        self.world = world
        self.messages, self.steps = [], []

    def pause(self):
        if isinstance(step := getcurrent(), Step):
            if self.world.strikes("stalled worker", 0.01):
                step.resumes_at = self.world.now + self.world.rng.uniform(0, 10)
            step.parent.switch()

    def fetch(self):
        """False if the broker had nothing."""
        world = self.world
        popped = world.store.connection.execute("LMPOP", len(QUEUES), *QUEUES, "RIGHT", "COUNT", 100)
        for message in map(json.loads, popped[1] if popped else ()):
            task = message["headers"]["task"].removeprefix("ebbtide."), json.loads(message["body"])[0]
            copies = 0 if world.strikes("lost message", 0.05) else 2 if world.strikes("repeated message", 0.1) else 1
            for _ in range(copies):
                delay = world.rng.uniform(0, 20) if world.strikes("late message", 0.05) else 0
                self.messages.append((world.now + delay, task))
        return bool(popped)

    def actions(self):
        now = self.world.now
        for step in [each for each in self.steps if now - each.began > LONGEST_STEP]:
            self._end(step)
        messages = [] if self.world.outage("workers") else [each for each in self.messages if each[0] <= now]
        return [(self._begin, each) for each in messages] + [
            (self._resume, s) for s in self.steps if s.resumes_at <= now
        ]

    def _begin(self, message):
        self.messages.remove(message)
        self.steps.append(Step(self.world, *message[1]))

    def _resume(self, step):
        if step and self.world.strikes("crash", 0.015):
            return self._end(step)
        step.switch()
        return self._end(step) if step.dead else None

    def _end(self, step):
        self.steps.remove(step)
        step.throw()
