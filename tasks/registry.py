"""Turns a control step into a Celery task on its family's queue."""

import logging
import threading
from collections.abc import Callable
from typing import Any

from celery import Celery

from ebbtide.control.runtime import Runtime
from ebbtide.errors import Unavailable
from ebbtide.model.backoff import Backoff
from ebbtide.model.config import Config
from ebbtide.model.queues import FAMILIES, PROVIDER_FAMILIES, TASKS, queue_name
from ebbtide.tasks.retry import retry_options

log = logging.getLogger(__name__)


class Registry:
    def __init__(self, app: Celery, runtime: Runtime, config: Config) -> None:
        self.app, self.runtime, self.config = app, runtime, config
        self._threads: dict[str, threading.Semaphore] = {}

    def share_threads(self, concurrency: int, families: list[str]) -> None:
        """Keeps each family's calls to providers and brokers to its share, so that slow ones starve no other work."""
        share = max(1, concurrency // max(1, len(families)))
        self._threads = {family: threading.Semaphore(share) for family in FAMILIES}

    def add(self, name: str, step: Callable[..., object], *, retry: Backoff | None = None, quiet: bool = False) -> None:
        """The task's only argument is a pool's name, if it has any. A `quiet` one stays out of Flower."""

        calls_out = TASKS[name] in PROVIDER_FAMILIES or name == "callbacks"

        def run(*pool: str) -> None:
            threads = self._threads.get(TASKS[name]) if calls_out else None
            # With no thread to spare, the work stays on the agenda and the next tick sends it again.
            if threads and not threads.acquire(blocking=False):
                return
            try:
                self.runtime.store.steps.woken(name, *pool)
                step(self.runtime, *pool)
            except Unavailable as error:
                log.warning("%s: %s", " ".join((name, *pool)), error)
            finally:
                if threads:
                    threads.release()

        options: dict[str, Any] = retry_options(retry, self.runtime.store) if retry else {}
        queue = queue_name(self.config.deployment, TASKS[name])
        self.app.task(name=f"ebbtide.{name}", queue=queue, send_events=not quiet, shared=False, **options)(run)
