"""What sending and fetching share."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from ebbtide.errors import Unreachable

#: Seconds for which a transfer is tried again, which outlasts a gateway's restart. A long one gets a few tries anyway.
_PATIENCE, _FEWEST_TRIES = 30, 3

log = logging.getLogger("ebbtide")

T = TypeVar("T")


class Reporter:
    """Tells the user what goes on. This one logs, and the CLI's has progress bars."""

    def note(self, text: str) -> None:
        log.info("%s", text)

    def track(self, what: str, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
        return iter(chunks)


def retrying(transfer: Callable[[], T], reporter: Reporter) -> T:
    tries, deadline = 0, 0.0
    while True:
        tries += 1
        try:
            return transfer()
        except Unreachable as error:
            deadline = deadline or time.monotonic() + _PATIENCE
            if tries >= _FEWEST_TRIES and time.monotonic() > deadline:
                raise
            if tries == 2:
                reporter.note(f"{error} Trying again for {_PATIENCE} s.")
        time.sleep(min(0.1 * tries, 2))


def some(names: Sequence[object], shown: int = 5) -> str:
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + more


def amount(files: int, size: int) -> str:
    for unit, step in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if size >= step:
            return f"{files:,} file{'s' * (files != 1)}, {size / step:.1f} {unit}"
    return f"{files:,} file{'s' * (files != 1)}, {size} bytes"
