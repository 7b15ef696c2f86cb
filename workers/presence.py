"""Tells the store that this process is alive."""

import logging
import math
import os
import socket
import time
from contextlib import suppress
from dataclasses import replace

from ebbtide.errors import Unavailable
from ebbtide.model.config import Catalogue
from ebbtide.model.status import Process
from ebbtide.store import Store

log = logging.getLogger(__name__)

INTERVAL = 2.5


def process_id(role: str, pid: int) -> str:
    return f"{role}-{pid}@{socket.gethostname()}"


class Presence:
    def __init__(self, store: Store, role: str, catalogue: Catalogue | None = None) -> None:
        self._store, self._catalogue = store, catalogue
        self.process = Process(process_id(role, os.getpid()), role)
        self._starting = catalogue is not None
        self._failing = False
        self._announced_at = -math.inf

    def announce_if_due(self, problem: str | None = None) -> None:
        if time.monotonic() - self._announced_at >= INTERVAL or self._failing:
            self.announce(problem)

    def announce(self, problem: str | None = None) -> None:
        self._announced_at = time.monotonic()
        try:
            self._store.processes.announce(
                replace(self.process, problem=problem), self._catalogue, starting=self._starting
            )
        except Unavailable as error:
            if not self._failing:
                log.warning("%s", error)
            self._failing = True
        else:
            self._starting = self._failing = False

    def withdraw(self) -> None:
        with suppress(Unavailable):
            self._store.processes.withdraw(self.process.id)
