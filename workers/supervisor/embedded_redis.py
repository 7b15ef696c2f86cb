"""The embedded Redis. It runs for as long as any command or process uses it."""

import re
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

from filelock import FileLock

from ebbtide.errors import Unavailable, Unreachable
from ebbtide.files.config_file import LoadedConfig
from ebbtide.home import Flock, embedded_socket, embedded_url, full_disk, home, private_folder
from ebbtide.store.runtime.server import is_loaded, shut_down
from ebbtide.workers.supervisor.append_only_file import AppendOnlyFile
from ebbtide.workers.supervisor.redis_program import redis_program

_SETTINGS = {
    # No port: only those who can enter the socket's folder can connect.
    "port": "0",
    "unixsocketperm": "600",
    # A write is on disk before it is confirmed.
    "appendonly": "yes",
    "appendfsync": "always",
    "save": "",
    "maxmemory-policy": "noeviction",
    "loglevel": "warning",
    # Nothing reads these histograms, and each command of a script would add to one.
    "latency-tracking": "no",
}


class EmbeddedRedis:
    def __init__(self) -> None:
        self._folder = private_folder(home() / "redis")
        self.append_only_file = AppendOnlyFile(self._folder)
        #: Inherited by the server itself.
        self._server = Flock(self._folder / "server.lock")
        #: Shared by the processes that use it.
        self._users = Flock(self._folder / "users.lock")
        self._starting_or_stopping = FileLock(self._folder / "change.lock")

    @contextmanager
    def used(self) -> Iterator[None]:
        try:
            with self._starting_or_stopping:
                self._users.acquire(shared=True)
                self._start()
            yield
        except Unreachable:
            if problem := full_disk():
                raise Unreachable(f"the embedded Redis has stopped, because it cannot write. {problem}") from None
            raise
        finally:
            with self._starting_or_stopping:
                self._users.release()
                if not self._users.is_taken(shared=True):
                    self._stop()

    def is_running(self) -> bool:
        return self._server.is_taken()

    def revive(self) -> None:
        """Starts it again if it has died."""
        with self._starting_or_stopping:
            self._start()

    def _start(self) -> None:
        if self.is_running():
            return
        settings = {**_SETTINGS, "unixsocket": str(embedded_socket()), "dir": str(self._folder)}
        settings["auto-aof-rewrite-min-size"] = str(self.append_only_file.rewrite_size)
        program = redis_program()
        command = [program, *(word for name, value in settings.items() for word in (f"--{name}", value))]
        log_file = self._folder / "redis.log"
        self._server.acquire()
        with log_file.open("wb") as log:
            server = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self._folder,
                start_new_session=True,
                pass_fds=[self._server.fileno()],
            )
        self._server.release()
        threading.Thread(target=server.wait, daemon=True).start()
        while not is_loaded(embedded_url()):
            if server.returncode is not None:
                cause = self._why_not_started(program, log_file.read_text(errors="replace"))
                raise Unavailable(f"the embedded Redis in {self._folder} did not start. {cause}")
            time.sleep(0.01)

    def _why_not_started(self, program: str, log: str) -> str:
        if problem := full_disk():
            return problem
        if re.search("(Bad file format|Unexpected end of file) reading the append only file", log):
            return (
                "Its append-only file is damaged. This command keeps a copy, and then drops all that follows "
                f"the damage:\n{self.append_only_file.repair_command(program)}"
            )
        return f"Its log ends:\n{log.strip()[-500:]}"

    def _stop(self) -> None:
        if self.is_running():
            shut_down(embedded_url())
            self._server.acquire(wait=30)
            self._server.release()
        if embedded_socket().parent != self._folder:
            with suppress(OSError):
                embedded_socket().parent.rmdir()


def using_redis(loaded: LoadedConfig) -> AbstractContextManager[None]:
    return EmbeddedRedis().used() if loaded.embedded else nullcontext()
