"""The agent's event loop: minds the attempts, syncs with the gateway, and knows when to end."""

from __future__ import annotations

import math
import os
import random
import selectors
import signal
import sys
import time
from contextlib import suppress
from typing import Any

from .caller import Caller
from .ec2 import ReclaimWatch
from .folders import remove
from .link import Link, Reply
from .processes import descendants, exited_children, signal_each, signal_group
from .runner import Runner
from .setup import Setup
from .user import jobs_folder

#: How long an unsent result keeps an instance alive.
UNSENT_RESULT_LIMIT = 6 * 3600
#: Starts and output wait this long for a result to travel with.
_LINGER = 0.02
#: How long the receipt for a result may wait for the next job. Until it comes, the result counts as unsent.
_RECEIPT = 0.1
#: How long a shutdown waits for the gateway.
_FAREWELL = 2.0


def patience(abandon_after: float, has_result: bool) -> float:
    """How long the agent lives with no running job and no word from the control plane."""
    return max(abandon_after, UNSENT_RESULT_LIMIT) if has_result else abandon_after


def retry_wait(failures: int, limit: float) -> float:
    return float(min(0.05 * 2 ** min(failures, 10), limit) * random.uniform(0.5, 1))


def log(text: str) -> None:
    # A full disk must not end the jobs.
    with suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), text, file=sys.stderr, flush=True)


class Loop:
    def __init__(self, boot: dict[str, Any], joined: dict[str, Any], state_file: str, secret: str, run: str) -> None:
        settings, folder = joined["settings"], os.path.dirname(state_file)
        self._identity = {"instance": joined["instance"], "run": run}
        self._state_file = state_file
        self._heartbeat: float = settings["heartbeat"]
        self._abandon_after: float = boot["abandon_after"] or math.inf

        self._selector = selectors.DefaultSelector()
        self._wake, wake = os.pipe()
        os.set_blocking(wake, False)
        self._selector.register(self._wake, selectors.EVENT_READ)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_shutdown)
        link = Link(boot, secret)
        self._sync, self._waiting_sync = Caller(link, self._selector, wake), Caller(link, self._selector, wake)

        self._reclaim = ReclaimWatch(boot["ec2_metadata"], wake) if boot.get("spot") else None
        self._reclaim_notice = False

        self._seq = self._failures = 0
        self._sync_at = self._retry_at = self._shown_at = 0.0
        self._joined_at = self._useful_at = time.monotonic()
        self._shutdown_at = math.inf
        self._ending = False

        environment = {**os.environb, b"EBBTIDE_INSTANCE_ID": joined["instance"].encode()}
        self._jobs_folder = jobs_folder(folder, settings.get("run_as"))
        self._runner = Runner(settings, self._jobs_folder, environment, self._selector)
        self._setup = Setup(settings, folder, environment)

    def run(self) -> None:
        while True:
            self._receive()
            # Before exits are collected: what ends after a shutdown began was interrupted, whatever its code.
            if self._ending or self._shutdown_at < math.inf:
                self._runner.interrupt()
            self._collect_exits()
            waits = self._runner.advance(self._setup.daemons)
            self._check_ending()
            if self._ending and not self._runner.running:
                break
            waits.append(_LINGER if self._ending else self._send())
            waits.append(self._heartbeat if self._shutdown_at == math.inf else _LINGER)
            # After sending, so that the gateway works on the last results while the next jobs start.
            if self._runner.start_accepted():
                waits.append(0)
            for key, _ in self._selector.select(max(0, min(waits))):
                if key.data:
                    key.data.read(key.fd)
                else:
                    os.read(self._wake, 4096)
        if self._setup.pid:
            signal_group(self._setup.pid, signal.SIGKILL)
        signal_each(descendants(os.getpid()), signal.SIGKILL)
        remove(self._jobs_folder)

    def _on_shutdown(self, *_: object) -> None:
        if self._shutdown_at == math.inf:
            self._shutdown_at, self._sync_at, self._retry_at = time.monotonic(), 0, 0

    def _collect_exits(self) -> None:
        for pid, status in exited_children():
            if pid == self._setup.pid:
                self._setup.exited(status)
                self._sync_at = 0
            else:
                self._runner.exited(pid, status)

    def _check_ending(self) -> None:
        now = time.monotonic()
        if self._runner.running:
            self._useful_at = now
        if now - self._useful_at > patience(self._abandon_after, self._runner.has_result):
            log("ending: no job and no word from the control plane for abandon_after")
            self._ending = True
        self._ending |= now - self._shutdown_at > _FAREWELL

    def _receive(self) -> None:
        if waited := self._waiting_sync.receive():
            if waited[0]["seq"] == self._seq:
                self._on_sync(*waited)
            else:
                # A later request did not list what this reply would start, so the store must say it again.
                self._sync_at = 0
        if self._reclaim and self._reclaim.noticed and not self._reclaim_notice:
            self._reclaim_notice, self._sync_at = True, 0
        if synced := self._sync.receive():
            self._on_sync(*synced)

    def _on_sync(self, request: dict[str, Any], reply: Reply) -> None:
        now = time.monotonic()
        if reply.status != 200:
            if self._failures == 1:
                log(f"cannot sync, and will keep trying: {reply.status} {reply.body.get('error')}")
            self._failures += 1
            # One failure may only be a connection that had gone stale.
            self._ending |= bool(request["leaving"]) and self._failures > 1
            self._sync_at, self._retry_at = 0, now + retry_wait(self._failures, min(self._heartbeat, 2))
            return
        self._failures, self._useful_at = 0, now
        if reply.body.get("leave"):
            self._ending = True
            return
        self._runner.confirm(request["attempts"], bool(reply.body.get("held")))
        self._runner.stop(reply.body["stop"])
        if self._shutdown_at == math.inf:
            for order in reply.body["start"]:
                self._runner.accept(order)
                self._sync_at = min(self._sync_at, now + _LINGER)
        self._show_life(now)

    def _show_life(self, now: float) -> None:
        # The local provider reads this time to recognise what a dead agent left behind.
        if self._runner.attempts and now > self._shown_at + 0.5:
            self._shown_at = now
            with suppress(OSError):
                os.utime(self._state_file)

    def _send(self) -> float:
        """Returns the seconds until there may be more to send."""
        now, runner, waiting = time.monotonic(), self._runner, self._waiting_sync.request
        if self._sync.request is not None:
            return min(self._sync.deadline, self._waiting_sync.deadline) - now
        if runner.has_result and not (
            waiting and waiting["seq"] == self._seq and runner.reported_in(waiting["attempts"])
        ):
            self._sync_at = 0
        elif runner.has_output:
            self._sync_at = min(self._sync_at, now + _LINGER)
        due = max(self._sync_at, self._retry_at)
        may_wait = not (waiting or self._failures) and self._setup.ready and self._shutdown_at == math.inf
        # A waiting sync is the heartbeat too. Reports go with it only if no more can follow.
        if may_wait and (due > now + _LINGER or not (runner.running or runner.has_much_output)):
            self._sync_at = now + 2 * self._heartbeat
            wait = min(_RECEIPT, self._heartbeat) if runner.attempts and not runner.running else self._heartbeat
            self._waiting_sync.send({**self._request(), "wait": wait})
        elif due <= now:
            # Setup output is sent early and often at first, so that a short boot_timeout can show it.
            pause = max(0.25, (now - self._joined_at) / 4)
            self._sync_at = now + (self._heartbeat if self._setup.ready else min(self._heartbeat, pause))
            self._sync.send(self._request())
        return min(max(self._sync_at, self._retry_at), self._sync.deadline, self._waiting_sync.deadline) - now

    def _request(self) -> dict[str, Any]:
        self._seq += 1
        return {
            **self._identity,
            **self._setup.report(),
            "seq": self._seq,
            "attempts": self._runner.reports(),
            "leaving": "It was shut down." if self._shutdown_at < math.inf else None,
            "reclaim_notice": self._reclaim_notice,
        }
