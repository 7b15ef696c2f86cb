"""The agent's event loop: gives the attempts and the syncs their turns, and knows when to end."""

from __future__ import annotations

import math
import os
import signal
import time
from contextlib import suppress
from typing import Any

from .attempt import Instance
from .ec2 import ReclaimWatch
from .events import Events
from .executors import Executors
from .lazy_stager import LazyStager
from .log import log
from .memory.machine import Machine
from .processes import Children, descendants, signal_each
from .runner import Runner
from .setup import Setup
from .spawn import Spawner
from .transport.http import Gateway
from .transport.sync import Syncer
from .workspace import Workspace, remove_workspace

#: How long an unsent result keeps an instance alive.
UNSENT_RESULT_LIMIT = 6 * 3600
#: How long a shutdown waits for the gateway.
_SHUTDOWN_SYNC_LIMIT = 2.0
_ENDING_POLL = 0.02


def idle_limit(abandon_after: float, has_result: bool) -> float:
    """How long the agent lives with no running job and no word from the control plane."""
    return max(abandon_after, UNSENT_RESULT_LIMIT) if has_result else abandon_after


class Loop:
    def __init__(
        self, boot: dict[str, Any], joined: dict[str, Any], state_file: str, gateway: Gateway, run: str
    ) -> None:
        settings, folder = joined["settings"], os.path.dirname(state_file)
        self._state_file = state_file
        self._heartbeat: float = settings["heartbeat"]
        self._kill_grace: float = settings["kill_grace"]
        self._abandon_after: float = boot["abandon_after"] or math.inf
        self._busy_at = self._touched_at = 0.0
        self._shutdown_at = math.inf
        self._ending = False

        self._events, self._children = Events(), Children()
        self._reclaim = ReclaimWatch(boot["ec2_metadata"], self._events.wake) if boot.get("spot") else None

        environment = {**os.environb, b"EBBTIDE_INSTANCE_ID": joined["instance"].encode()}
        workspace, spawner = Workspace(folder, settings.get("run_as")), Spawner()
        executors = Executors(settings, environment, self._children, spawner, workspace, self._events)
        self._interpreters, self._image_executor = executors.interpreters, executors.image
        stager = LazyStager(gateway, workspace, self._events.wake, settings.get("min_free_disk"))
        self._runner = Runner(Instance(settings, workspace, executors, self._events, spawner.null, Machine(), stager))
        self._setup = Setup(settings, folder, environment, self._children, spawner)
        identity = {"instance": joined["instance"], "run": run}
        self._syncer = Syncer(gateway, self._events, identity, self._heartbeat, self._runner, self._setup)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_shutdown)

    def run(self) -> None:
        while True:
            self._receive()
            # Before exits are collected: what ends after a shutdown began was interrupted, whatever its code.
            if self._ending or self._shutdown_at < math.inf:
                self._runner.interrupt(min(self._shutdown_at, time.monotonic()))
            self._children.collect_exits()
            if self._setup.advance():
                self._syncer.sync_now()
            waits = self._runner.advance()
            self._check_ending()
            if self._ending and not self._runner.running and self._interpreters.close():
                break
            if containers := self._image_executor.containers:
                waits.append(containers.next_poll())
                if containers.stuck and self._give_up(containers.stuck):
                    break
            waits.append(_ENDING_POLL if self._ending else self._syncer.send())
            waits.append(self._heartbeat if self._shutdown_at == math.inf else _ENDING_POLL)
            # After sending, so that the gateway works on the last results while the next jobs start.
            if self._runner.start_accepted():
                waits.append(0)
            self._events.wait(min(self._interpreters.advance(), *waits))
        self._setup.kill()
        signal_each(descendants(os.getpid()), signal.SIGKILL)
        remove_workspace(os.path.dirname(self._state_file))

    def _on_shutdown(self, *_: object) -> None:
        self._shutdown_at = min(self._shutdown_at, time.monotonic())
        self._syncer.announce_leaving("It was shut down.")

    def _give_up(self, reason: str) -> bool:
        """Shuts down with attempts that cannot be confirmed gone. Returns whether the others have had their time."""
        self._shutdown_at = min(self._shutdown_at, time.monotonic())
        self._syncer.announce_leaving(reason)
        return self._ending and time.monotonic() > self._shutdown_at + self._kill_grace

    def _receive(self) -> None:
        if self._reclaim and self._reclaim.noticed:
            self._syncer.announce_reclaim()
        self._syncer.receive()
        self._ending |= self._syncer.finished
        # The local provider reads this file's time to recognise what a dead agent left behind.
        if self._runner.attempts and self._syncer.heard_at > self._touched_at + 0.5:
            self._touched_at = self._syncer.heard_at
            with suppress(OSError):
                os.utime(self._state_file)

    def _check_ending(self) -> None:
        now = time.monotonic()
        if self._runner.running:
            self._busy_at = now
        if now - max(self._busy_at, self._syncer.heard_at) > idle_limit(self._abandon_after, self._runner.has_result):
            log("ending: no job and no word from the control plane for abandon_after")
            self._ending = True
        self._ending |= now - self._shutdown_at > _SHUTDOWN_SYNC_LIMIT
