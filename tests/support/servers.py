"""Servers that tests start on loopback."""

import os
import socket
import subprocess
import threading
from contextlib import suppress
from itertools import count

from ebbtide.store.server import is_loaded
from ebbtide.workers.redis_program import redis_program
from tests.support.waiting import until

# A range for each test runner, below the system's own, so that a port stays ours while its server restarts.
_ports = count(12000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]))


def free_port():
    for port in _ports:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise AssertionError


class RedisServer:
    def __init__(self, folder, durable=True):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        persistence = ["--appendonly", "yes", "--appendfsync", "always"] if durable else []
        self._command = [redis_program(), "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *persistence]
        self._folder = folder
        self.start()

    def start(self):
        self.process = subprocess.Popen(self._command, cwd=self._folder, stdout=subprocess.DEVNULL)
        until(lambda: is_loaded(self.url))

    def kill(self):
        self.process.kill()
        self.process.wait()


class Relay:
    """Forwards a port, and can drop all that is sent without closing anything."""

    def __init__(self, target):
        self.port, self._target = free_port(), target
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets, self._silenced = [], set()
        self.silent = False
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self._sockets.append(near)
                with suppress(OSError):
                    far = socket.create_connection(("127.0.0.1", self._target))
                    self._sockets.append(far)
                    for pair in ((near, far), (far, near)):
                        threading.Thread(target=self._copy, args=pair, daemon=True).start()
                    continue
                near.close()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if not self.silent and source not in self._silenced:
                    sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def silence_open_connections(self):
        self._silenced.update(self._sockets)

    def reset_open_connections(self):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._sockets.append(self._listener)
        self.reset_open_connections()
        for each in self._sockets:
            each.close()
