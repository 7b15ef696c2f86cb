"""Starting processes, and finding all that they started in turn."""

from __future__ import annotations

import errno
import os
import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from .user import User

_DEFAULT_SIGNALS = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


class Neighbours(NamedTuple):
    #: Our children that are known: the leaders of attempts, and what `setup` left running.
    pids: Collection[int]
    #: Only one attempt runs.
    alone: bool


def adopt_orphans() -> None:
    """On Linux, a process whose parent dies becomes our child, so none can slip away."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError):
            import ctypes

            set_child_subreaper = 36
            ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0)


def keep_files_from_children() -> None:
    for name in os.listdir("/dev/fd"):
        with suppress(OSError):
            os.set_inheritable(int(name), int(name) <= 2)


def _find(program: bytes, environment: dict[bytes, bytes]) -> bytes:
    """The first that can be run, or else the first that exists, so that the error says why it cannot."""
    search_path = environment.get(b"PATH", os.defpath.encode())
    paths = [program] if b"/" in program else [(folder or b".") + b"/" + program for folder in search_path.split(b":")]
    for mode in (os.X_OK, os.F_OK):
        for path in paths:
            if os.access(path, mode) and os.path.isfile(path):
                return path
    raise FileNotFoundError(errno.ENOENT, "no such program")


def spawn(argv: list[str], environment: dict[bytes, bytes], stdout: int, stderr: int) -> int:
    """Starts a process group in the current folder. The program is looked for on the job's own PATH."""
    words = [word.encode() for word in argv]
    path = _find(words[0], environment)
    files = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, stdout, 1),
        (os.POSIX_SPAWN_DUP2, stderr, 2),
    ]
    return os.posix_spawn(path, words, environment, file_actions=files, setpgroup=0, setsigdef=_DEFAULT_SIGNALS)


def spawn_as(user: User, argv: list[str], workdir: str, environment: dict[bytes, bytes], pipes: list[int]) -> int:
    """Slower than `spawn`, which cannot change the user. The folder and the program are reached as that user."""
    import subprocess

    def prepare() -> None:
        os.setpgrp()
        os.chdir(workdir.encode())

    # Otherwise the job could not open /dev/stdout.
    for pipe in pipes:
        os.fchown(pipe, user.uid, user.gid)
    try:
        process = subprocess.Popen(
            [word.encode() for word in argv], env=environment, stdin=subprocess.DEVNULL, stdout=pipes[0],
            stderr=pipes[1], user=user.uid, group=user.gid, extra_groups=user.groups, preexec_fn=prepare,
        )  # fmt: skip
    except subprocess.SubprocessError:
        raise PermissionError(errno.EACCES, f"the user of run_as cannot enter the workdir {workdir[:500]!r}") from None
    except PermissionError:
        # Popen also says so if a folder on the PATH is closed to the user and the program is in none.
        _find(argv[0].encode(), environment)
        raise
    # The agent collects every exit itself.
    process.returncode = 0
    return process.pid


def exited_children() -> Iterator[tuple[int, int]]:
    """Each process id, with its exit code or its negated signal."""
    with suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            yield pid, os.waitstatus_to_exitcode(status)


def shell_code(status: int) -> int:
    return status if status >= 0 else 128 - status


def signal_group(group: int, number: int) -> bool:
    """Whether the group exists."""
    try:
        os.killpg(group, number)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def signal_each(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _children(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as file:
                found += map(int, file.read().split())
    return found


@cache
def _own_children_file() -> int:
    return os.open(f"/proc/self/task/{os.getpid()}/children", os.O_RDONLY)


def _own_children() -> list[int]:
    """Read after every attempt, so the file stays open. Only the main thread starts or adopts any."""
    data = b""
    with suppress(OSError):
        while part := os.pread(_own_children_file(), 65536, len(data)):
            data += part
    return list(map(int, data.split()))


def descendants(pid: int) -> list[int]:
    """Empty where there is no /proc."""
    found = _children(pid)
    for child in found:
        found += _children(child)
    return found


def _belongs(pid: int, variable: bytes, alone: bool) -> bool:
    """With no other attempt running, a process that has dropped all of our variables is this attempt's too."""
    try:
        with open(f"/proc/{pid}/environ", "rb") as file:
            environment = file.read()
    except OSError as error:
        # In a container, even root may not read another user's.
        return alone and isinstance(error, PermissionError)
    return variable in environment.split(b"\0") or (alone and b"EBBTIDE_INSTANCE_ID=" not in environment)


def escapees(leader: int, variable: bytes, neighbours: Neighbours) -> list[int]:
    """An attempt's processes that left its group, as `timeout` and `setsid` make them do."""
    found = []
    for child in _own_children():
        if child == leader or (child not in neighbours.pids and _belongs(child, variable, neighbours.alone)):
            for pid in (child, *descendants(child)):
                with suppress(ProcessLookupError):
                    found += [pid] if os.getpgid(pid) != leader else []
    return found
