"""Waiting for jobs and reading their output, through a restart of Redis if need be."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ebbtide.errors import BadInput, Unreachable, WaitTimeout
from ebbtide.model.records import JobRecord, Output
from ebbtide.store import Store

log = logging.getLogger(__name__)

#: How long a wait that has begun goes on without Redis.
OUTAGE_LIMIT = 300

Pulse = Callable[[], None]


def every(seconds: float, action: Pulse) -> Pulse:
    due = time.monotonic() + seconds

    def pulse() -> None:
        nonlocal due
        if time.monotonic() >= due:
            action()
            due = time.monotonic() + seconds

    return pulse


class _Outage:
    """Swallows Unreachable, except on the first try and after OUTAGE_LIMIT."""

    def __init__(self, pulse: Pulse | None) -> None:
        self._pulse = pulse
        self._give_up_at = -math.inf
        self.ongoing = False

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Unreachable):
            self._give_up_at, self.ongoing = math.inf, False
            return False
        if not self.ongoing and self._give_up_at == math.inf:
            log.warning("ebbtide: still waiting, but %s", error)
        self._give_up_at, self.ongoing = min(self._give_up_at, time.monotonic() + OUTAGE_LIMIT), True
        if time.monotonic() > self._give_up_at:
            return False
        time.sleep(0.2)
        # It may be what brings Redis back.
        with suppress(Unreachable):
            if self._pulse:
                self._pulse()
        return True


def completions(
    store: Store, ids: Sequence[str], timeout: float | None = None, pulse: Pulse | None = None
) -> Iterator[JobRecord]:
    """`pulse` is called several times a second."""
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    pending, outage = dict.fromkeys(ids), _Outage(pulse)
    count: int | None = None
    while pending:
        with outage:
            if count is None or outage.ongoing:
                count, news = store.jobs.finished_count(), list(pending)
            else:
                finished = store.jobs.finished_after(count, min(deadline - time.monotonic(), 0.1 if pulse else 1))
                news = [id_ for id_ in finished.values() if id_ in pending]
                # The stream is short, and a failover can rewind it. Either way the records are read again.
                in_step = min(finished) == count + 1 if finished else store.jobs.finished_count() >= count
                count = max(finished, default=count) if in_step else None
            for record in store.jobs.finished_among(news):
                del pending[record.id]
                yield record
            if pulse:
                pulse()
        if pending and count is not None and time.monotonic() >= deadline:
            raise WaitTimeout(f"{len(pending)} of {len(ids)} jobs did not finish in time; they carry on")


def read_output(store: Store, job_id: str, attempt: int | None) -> Iterator[Output]:
    """What is kept of one attempt now."""
    page = store.logs.read(job_id, attempt, 0)
    if attempt is not None and not 1 <= attempt <= page.attempts:
        raise BadInput(f"job {job_id} has had {page.attempts} attempts, counted from 1", ["attempt"])
    while page.output:
        yield from page.output
        page = store.logs.read(job_id, page.attempt, page.offset)


def follow_output(
    store: Store, job_id: str, first: int, last: float = math.inf, pulse: Pulse | None = None
) -> Iterator[Output]:
    """The output of attempts `first` to `last`, as it comes, until the job or the last of them is over."""
    attempt, offset, outage = first, 0, _Outage(pulse)
    keep_following = every(2, lambda: store.logs.follow(job_id))
    store.logs.follow(job_id)
    while attempt <= last:
        with outage:
            keep_following()
            count = store.jobs.finished_count()
            page = store.logs.read(job_id, attempt, offset)
            yield from page.output
            offset = page.offset
            if page.output:
                continue
            if page.attempts > attempt:
                attempt, offset = attempt + 1, 0
            elif page.finished:
                return
            else:
                store.jobs.finished_after(count, 0.05)
                if pulse:
                    pulse()
