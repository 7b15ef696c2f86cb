"""Turns a control step into a Celery task on its family's queue."""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from celery import Celery

from ebbtide.control.runtime import Runtime
from ebbtide.control.summary import Summary
from ebbtide.errors import Unavailable
from ebbtide.model.config import Config
from ebbtide.model.config.backoff import Backoff
from ebbtide.model.queues import FAMILIES, PROVIDER_FAMILIES, TASKS, queue_name
from ebbtide.tasks.results import MAX_LENGTH, LaunchRefused, result_of
from ebbtide.tasks.retry import retry_options

log = logging.getLogger(__name__)

#: Thousands of one pool's timers can fall due together, and would otherwise take every thread.
_THREADS_FOR_A_POOLS_TIMERS = 4


class _Lane:
    """The threads that some tasks share, and those of the tasks that found none free."""

    def __init__(self, threads: int) -> None:
        self.threads = threading.Semaphore(threads)
        self.postponed = OrderedDict[tuple[str, tuple[str, ...]], None]()


class Registry:
    def __init__(self, app: Celery, runtime: Runtime, config: Config) -> None:
        self.app, self.runtime, self.config = app, runtime, config
        self._family_lanes: dict[str, _Lane] = {}
        self._timer_lanes: dict[tuple[str, ...], _Lane] = {}

    def share_threads(self, concurrency: int, families: list[str]) -> None:
        """Keeps each family's calls to providers and brokers to its share, so that slow ones starve no other work."""
        share = max(1, concurrency // max(1, len(families)))
        self._family_lanes = {family: _Lane(share) for family in FAMILIES}

    def _lane(self, name: str, pool: tuple[str, ...]) -> _Lane | None:
        if name == "stages":
            return self._timer_lanes.setdefault(pool, _Lane(_THREADS_FOR_A_POOLS_TIMERS))
        may_block = TASKS[name] in PROVIDER_FAMILIES or name == "callbacks"
        return self._family_lanes.get(TASKS[name]) if may_block else None

    def _resend_postponed(self, lane: _Lane) -> None:
        with suppress(KeyError, Unavailable):
            name, pool = lane.postponed.popitem(last=False)[0]
            self.runtime.store.steps.wake_again(name, *pool)

    def add(self, name: str, step: Callable[..., object], *, retry: Backoff | None = None, quiet: bool = False) -> None:
        """The task's only argument is a pool's or a webhook's name, if any. A `quiet` one stays out of Flower."""

        def run(*pool: str) -> str | None:
            lane = self._lane(name, pool)
            if lane and not lane.threads.acquire(blocking=False):
                # The next thread to come free sends it again. Failing that, the tick does.
                lane.postponed[name, pool] = None
                return "Put off until a thread is free."
            try:
                self.runtime.store.steps.woken(name, *pool)
                summary = step(self.runtime, *pool)
                return result_of(summary) if isinstance(summary, Summary) else None
            except Unavailable as error:
                log.warning("%s: %s", " ".join((name, *pool)), error)
                return f"Put off: {error}"
            finally:
                if lane:
                    lane.threads.release()
                    self._resend_postponed(lane)

        options: dict[str, Any] = retry_options(retry, self.runtime.store) if retry else {}
        options |= {"throws": (LaunchRefused,), "resultrepr_maxsize": MAX_LENGTH}
        queue = queue_name(self.config.deployment, TASKS[name])
        self.app.task(name=f"ebbtide.{name}", queue=queue, send_events=not quiet, shared=False, **options)(run)
