"""Finds the local instances that really exist, and their processes.

A process id proves nothing, since ids are reused. What counts is a marker in the environment, which every
process of an instance inherits, and the session that they share.
"""

import json
import os
import threading
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from pathlib import Path

import psutil

from ebbtide.home import Flock
from ebbtide.model.launch import Owner

MARKER = "EBBTIDE_LOCAL_INSTANCE"

#: How far a process's start time and a file's time can disagree.
_CLOCK_SLACK = 2


@dataclass(frozen=True)
class Tags:
    host: str
    deployment: str
    store_id: str
    pool: str
    launch: str
    provider_id: str

    @property
    def owner(self) -> Owner:
        return Owner(self.deployment, self.store_id)

    @property
    def marker(self) -> str:
        return json.dumps(astuple(self))


@dataclass
class Found:
    tags: Tags
    born: float
    processes: set[psutil.Process] = field(default_factory=set)
    ended: bool = False


def _tags(marker: str | None, host: str) -> Tags | None:
    with suppress(ValueError, TypeError):
        tags = Tags(*json.loads(marker or ""))
        if tags.host == host and "/" not in tags.provider_id and tags.provider_id.strip("."):
            return tags
    return None


def _scan(host: str) -> tuple[dict[int, list[psutil.Process]], dict[psutil.Process, Tags]]:
    """Live processes by session, and the tags of those that carry a marker."""
    sessions, marked = defaultdict(list), {}
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.status() != psutil.STATUS_ZOMBIE:
                sessions[os.getsid(pid)].append(process)
                if tags := _tags(process.environ().get(MARKER), host):
                    marked[process] = tags
    return sessions, marked


def _leftovers(folder: Path, born: float, sessions: dict[int, list[psutil.Process]]) -> list[psutil.Process]:
    """What remains of a dead agent's session, even if every process in it has dropped the marker.

    A session keeps its id while it has members. So a member that started while the agent lived is the agent's.
    """
    with suppress(OSError, ValueError, KeyError):
        state = folder / "agent.json"
        session, last_alive = json.loads(state.read_text())["pid"], state.stat().st_mtime
        members = sessions.get(session, [])
        leaderless = all(member.pid != session for member in members)
        if leaderless and any(
            born - _CLOCK_SLACK <= each.create_time() <= last_alive + _CLOCK_SLACK for each in members
        ):
            return members
    return []


def _in_folders(root: Path, host: str) -> dict[str, Found]:
    found: dict[str, Found] = {}
    for folder in root.iterdir():
        with suppress(FileNotFoundError, NotADirectoryError):
            file = folder / "tags"
            if (tags := _tags(file.read_text(), host)) and tags.provider_id == folder.name:
                found[folder.name] = Found(tags, file.stat().st_mtime, ended=not Flock(folder / "lock").is_taken())
    return found


def census(root: Path, host: str) -> dict[str, Found]:
    """By provider id."""
    found = _in_folders(root, host)
    sessions, marked = _scan(host)
    for process, tags in marked.items():
        instance = found.setdefault(tags.provider_id, Found(tags, process.create_time()))
        instance.processes.add(process)
        # Only a marked leader vouches for its session: a marked process may have been started in a user's shell.
        if process in sessions.get(process.pid, ()):
            instance.processes.update(sessions[process.pid])
    for provider_id, instance in found.items():
        instance.processes.update(_leftovers(root / provider_id, instance.born, sessions))
    return found


class SharedCensus:
    """Lets many pools list their instances with one scan of the processes.

    A listing needs the scan only for instances that have lost their folder. Each begins with one, so if a scan found
    none without, there is still none for as long as the folders stay as they are.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        #: The folders as they were when a scan found no other instance, and when that began.
        self._folders: object = None
        self._began = 0.0

    def take(self, root: Path, host: str, *, scanned_after: float) -> dict[str, Found]:
        """As `census`, but `processes` may be left empty. `scanned_after` is on the monotonic clock."""
        with self._lock:
            began, changed_at, found = time.monotonic(), root.stat().st_mtime_ns, _in_folders(root, host)
            folders = root, host, changed_at, set(found)
            if folders == self._folders and self._began > scanned_after:
                return found
            everything = census(root, host)
            # A folder with no tags yet is an instance that the scan may have been too early for.
            is_complete = found.keys() == everything.keys() == set(os.listdir(root))
            self._folders, self._began = folders if is_complete else None, began
            return everything
