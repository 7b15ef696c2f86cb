"""An empty folder for each attempt. Making one costs as much as a short job, so untouched ones are reused."""

from __future__ import annotations

import os
import threading
from contextlib import suppress


def _fingerprint(folder: str) -> tuple[int, ...]:
    info = os.lstat(folder)
    return info.st_ino, info.st_mode, info.st_ctime_ns


def remove(folder: str) -> None:
    import shutil

    shutil.rmtree(folder, ignore_errors=True)


class Folders:
    def __init__(self, root: str) -> None:
        self._root, self._made = root, 0
        self._spare: list[str] = []
        self._as_made: dict[str, tuple[int, ...]] = {}

    def take(self) -> str:
        # Another job may have cleaned up more than its own.
        while self._spare:
            if os.access(folder := self._spare.pop(), os.F_OK):
                return folder
        self._made += 1
        folder = os.path.join(self._root, f"{os.getpid()}-{self._made}")
        os.makedirs(folder, exist_ok=True)
        self._as_made[folder] = _fingerprint(folder)
        return folder

    def give_back(self, folder: str) -> None:
        if folder and self._is_untouched(folder):
            self._spare.append(folder)
        elif folder:
            self._discard(folder)

    def _is_untouched(self, folder: str) -> bool:
        # The file system's clock is too coarse to tell by the times alone.
        with suppress(OSError):
            clean = not os.listdir(folder) and not os.access(folder + ".result", os.F_OK)
            return clean and _fingerprint(folder) == self._as_made[folder]
        return False

    def _discard(self, folder: str) -> None:
        del self._as_made[folder]
        try:
            os.rmdir(folder)
        except OSError:
            threading.Thread(target=remove, args=(folder,), daemon=True).start()
