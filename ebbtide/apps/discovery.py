"""Reads an application's settings in a child process, for `up -A` and `doctor`."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from ebbtide.errors import BadInput
from ebbtide.model.config.broker import TransportOptions

_TIMEOUT = 300


@dataclass(frozen=True)
class Discovered:
    #: Keys of an entry in `apps`.
    settings: dict[str, Any]
    #: Those that a stock worker consumes without `-Q`.
    queues: list[str]
    broadcast_queues: list[str]
    #: The names that it registers.
    tasks: list[str]
    #: What it asks of a worker that Ebbtide does not do.
    unsupported: list[str]
    task_serializer: str
    task_protocol: int

    def warnings(self) -> list[str]:
        found = [f"Ebbtide does not honour {each}. See docs/celery.md." for each in self.unsupported]
        if self.broadcast_queues:
            found.append(f"Broadcast queues are not read: {', '.join(self.broadcast_queues)}. Keep a stock worker.")
        if self.task_serializer not in ("json", "pickle"):
            found.append(f"It sends `revoke` and `inspect` as {self.task_serializer}, which is not read. Use json.")
        if self.task_protocol != 2:
            found.append("Its tasks will be refused, since its task_protocol is 1. Set it to 2.")
        return found


def discover(app: str, python: str, folder: str, env: Mapping[str, str] = {}) -> Discovered:
    """Raises BadInput, with the traceback, if the application cannot be imported."""
    probe = files(__package__).joinpath("probe.py").read_text()
    unsupported = files("ebbtide").joinpath("agent/executors/task/program/unsupported.py").read_text()
    with tempfile.TemporaryFile() as answer, tempfile.TemporaryFile() as output:
        try:
            status = subprocess.call(
                [python, "-c", probe, app, str(answer.fileno()), unsupported],
                cwd=folder,
                env={**os.environ, **env},
                pass_fds=[answer.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=_TIMEOUT,
            )
        except OSError as error:
            raise BadInput(f"cannot run {python} in {folder} ({error.strerror}); check both paths") from None
        except subprocess.TimeoutExpired:
            raise BadInput(f"importing {app} took more than {_TIMEOUT}s; see what it waits for") from None
        answer.seek(0)
        output.seek(0)
        found = json.loads(answer.read() or "{}")
        if not found:
            found["error"] = f"{output.read()[-4000:].decode(errors='replace')}It ended with status {status}."
    if "error" in found:
        problem = f"{python} cannot import {app} from {folder}; check that `celery -A {app} report` works there"
        raise BadInput(f"{problem}.\n{found['error'].rstrip()}")
    # Any other option is for another transport, or tunes a stock worker's connection.
    options = found["settings"]["broker_transport_options"] or {}
    found["settings"]["broker_transport_options"] = {
        name: value for name, value in options.items() if name in TransportOptions.model_fields
    }
    return Discovered(**found)
