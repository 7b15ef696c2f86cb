"""Whether a disk has room for more jobs."""

from __future__ import annotations

import os
import time
from collections.abc import Callable

#: By default, a disk is low below a twentieth of its size, or below these if that is less.
_DEFAULT_BYTES, _DEFAULT_INODES = 256 * 2**20, 1000
_CHECK_LASTS = 0.01


def _size(amount: int) -> str:
    return f"{amount / 2**30:.1f} GiB" if amount >= 2**30 else f"{amount / 2**20:.1f} MiB"


def shortage(folder: str, min_free: int | None) -> str | None:
    """What the folder's disk lacks, if anything. A `min_free` of 0 turns the check off."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return None
    # Some file systems have no fixed size, or no fixed number of inodes, and report 0.
    free, size = disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize
    needed = min(_DEFAULT_BYTES, size // 20) if min_free is None else min_free
    if size and free < needed:
        return (
            f"The disk of {folder} has {_size(free)} free of {_size(size)}, and jobs need {_size(needed)}. "
            "Free some space, use a larger disk, or lower the pool's `min_free_disk`."
        )
    if min_free != 0 and disk.f_favail < min(_DEFAULT_INODES, disk.f_files // 20):
        return (
            f"The disk of {folder} has {disk.f_favail} inodes free of {disk.f_files}, so few more files fit. "
            "Delete some files, or use a larger disk."
        )
    return None


class Disks:
    """Those that these folders are on. `make_room` is called whenever one is low."""

    def __init__(self, folders: list[str], min_free: int | None, make_room: Callable[[], None]) -> None:
        self._folders, self._min_free, self._make_room = folders, min_free, make_room
        self._lasting: str | None = None
        self._checked_at = 0.0

    def check(self) -> str | None:
        """What was lacking, even if room could then be made."""
        lack = self._lasting = self._look()
        if lack:
            self._make_room()
            self._lasting = self._look()
        self._checked_at = time.monotonic()
        return lack

    def lasting_shortage(self) -> str | None:
        """What is lacking although we have made all the room that we can."""
        if time.monotonic() > self._checked_at + _CHECK_LASTS:
            self.check()
        return self._lasting

    def _look(self) -> str | None:
        for folder in self._folders:
            if lack := shortage(folder, self._min_free):
                return lack
        return None
