"""The `local` provider: an instance is a session of processes on this host, led by its agent."""

import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from ebbtide.agent.gpus import device_names
from ebbtide.agent.removal import remove
from ebbtide.agent.user import other_user
from ebbtide.agent.workspace import remove_workspace
from ebbtide.home import Flock, home, private_folder
from ebbtide.model.launch import Launch, Listed, Owner
from ebbtide.providers.base import NoCapacity, Provider, ProviderError, Refused, Teardown
from ebbtide.providers.bundle import agent_bundle
from ebbtide.providers.local.census import MARKER, Found, SharedCensus, Tags, census
from ebbtide.providers.local.containers import containers_are_gone

#: How long `terminate` waits for processes to go before it answers GOING.
_PATIENCE = 0.5
#: What the agent gets, beyond its jobs' `kill_grace`, to end by itself.
_AGENT_GRACE = 2

_shared_census = SharedCensus()


def _inherited_environment(secrets: frozenset[str]) -> dict[str, str]:
    """The worker's environment, without our credentials and what Celery adds."""
    ours = ("EBBTIDE_", "FLOWER_", "CELERY_LOG_", "_MP_FORK_")
    hidden = secrets | {name for name in os.environ if name.startswith(ours)} - {"EBBTIDE_CGROUP"}
    return {name: value for name, value in os.environ.items() if name not in hidden}


def _last_words(folder: Path) -> str:
    with suppress(OSError), (folder / "agent.log").open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 1000))
        if tail := log.read().decode(errors="replace").strip():
            return f" Its log ends:\n{tail}"
    return ""


def _remove(folder: Path) -> None:
    # Jobs' files go first, so that the instance is still listed if this is cut short.
    remove_workspace(str(folder))
    remove(str(folder))


def _count_with_gpus(launch: Launch) -> int:
    """How many of the launch's instances, from the first on, have GPUs that this worker's environment shows."""
    for count, devices in enumerate(launch.devices[: launch.count]):
        try:
            device_names(devices)
        except OSError as error:
            if not count:
                raise NoCapacity(f"the worker's {error}") from None
            return count
    return launch.count


class LocalProvider(Provider):
    call_timeout = 10.0
    recheck_after = 0.5
    _listed_at = math.inf

    @property
    def place(self) -> str:
        return f"host {self.site.host}"

    @property
    def _root(self) -> Path:
        return private_folder(home() / "instances")

    def prepare(self, launch: Launch) -> dict[str, Any]:
        tags = [
            Tags(
                self.site.host,
                launch.owner.deployment,
                launch.owner.store_id,
                launch.pool,
                launch.id,
                f"{launch.key}.{n}",
            )
            for n in range(_count_with_gpus(launch))
        ]
        return {"instances": [asdict(each) for each in tags], "boot": launch.boot}

    def launch(self, request: Mapping[str, Any]) -> list[str]:
        wanted = [Tags(**each) for each in request["instances"]]
        launched, problem = [], None
        for tags in wanted:
            try:
                self._start(tags, request["boot"])
                launched.append(tags.provider_id)
            except OSError as error:
                problem = error
        if not launched:
            raise NoCapacity(f"this host cannot start an agent in {self._root}: {problem}")
        return launched

    def _start(self, tags: Tags, boot: Mapping[str, Any]) -> None:
        folder = self._root / tags.provider_id
        folder.mkdir(exist_ok=True)
        # The agent inherits the lock, so no replay can slip in between its start and its first write.
        lock = Flock(folder / "lock")
        started = folder / "agent.json"
        # The wait outlasts a listing's look at the lock.
        if started.exists() or not lock.acquire(wait=0.05):
            return
        try:
            if started.exists():
                return
            (folder / "tags").write_text(tags.marker)
            (folder / "boot.json").write_text(json.dumps({**boot, "provider_id": tags.provider_id}))
            (folder / "agent.pyz").write_bytes(agent_bundle())
            with (folder / "agent.log").open("ab") as log:
                agent = subprocess.Popen(
                    [sys.executable, "-I", "-S", folder / "agent.pyz", folder / "boot.json"],
                    cwd=folder,
                    env=_inherited_environment(self.site.secret_variables) | {MARKER: tags.marker},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                    pass_fds=[lock.fileno()],
                )
            threading.Thread(target=agent.wait, daemon=True).start()
        except OSError:
            _remove(folder)
            raise
        finally:
            lock.release()

    def check_access(self, deployment: str) -> None:
        self.listing(deployment)
        try:
            # `setup` may be what creates the user.
            other_user(None if self.pool.setup else self.pool.run_as)
        except OSError as error:
            raise Refused(str(error)) from None

    def listing(self, deployment: str) -> list[Listed]:
        # It takes two listings to confirm that an instance is gone, so no two of a pool may rest on one scan.
        existing = _shared_census.take(self._root, self.site.host, scanned_after=self._listed_at)
        self._listed_at = time.monotonic()
        return [
            Listed(
                provider_id=provider_id,
                owner=found.tags.owner,
                pool=found.tags.pool,
                launch=found.tags.launch,
                age=time.time() - found.born,
                ended="Its agent has exited." + _last_words(self._root / provider_id) if found.ended else None,
            )
            for provider_id, found in existing.items()
            if found.tags.deployment == deployment
        ]

    def terminate(self, owners: Mapping[str, Owner]) -> Mapping[str, Teardown | Exception]:
        deadline = time.monotonic() + _PATIENCE
        errors: dict[str, Exception] = {}
        while True:
            existing = census(self._root, self.site.host)
            ours = {id_: found for id_, found in existing.items() if found.tags.owner == owners.get(id_)}
            going = []
            for id_ in ours.keys() - errors.keys():
                try:
                    going += [] if self._end(ours[id_]) else [id_]
                except ProviderError as error:
                    errors[id_] = error
            if not going or time.monotonic() > deadline:
                return {id_: Teardown.GOING if id_ in going else Teardown.GONE for id_ in owners} | errors
            time.sleep(0.05)

    def _end(self, found: Found) -> bool:
        """SIGTERM once, and SIGKILL after the grace period. True once nothing is left."""
        folder = self._root / found.tags.provider_id
        if not found.processes:
            if not containers_are_gone(folder):
                return False
            _remove(folder)
            return True
        try:
            folder.mkdir(exist_ok=True)
            (folder / "ending").touch(exist_ok=False)
            if not (folder / "tags").exists():
                (folder / "tags").write_text(found.tags.marker)
            signals = [signal.SIGTERM, signal.SIGCONT]
        except FileExistsError:
            waited = abs(time.time() - (folder / "ending").stat().st_mtime)
            signals = [signal.SIGKILL] if waited > self.pool.kill_grace + _AGENT_GRACE else []
        except OSError:
            # With a full disk the grace period cannot be timed.
            signals = [signal.SIGKILL]
        for number in signals:
            for process in found.processes:
                # psutil checks the start time, so a reused id gets no signal.
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(number)
        return False
