"""Timers with a real worker and beat: distant ones, many at once, and one that outlives both processes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.measuring import interleaved, submit
from ebbtide.client.following import completions
from ebbtide.files.config_file import load_config
from ebbtide.store import Store
from ebbtide.workers.embedded import using_redis

CONFIG = {
    "pools": {"default": {"provider": "local", "max_instances": 0}},
    "stages": [{"name": "give-up", "match": {"state": "queued"}, "delay": "365d", "then": "cancel"}],
}


def start_services() -> list[subprocess.Popen]:
    return [
        subprocess.Popen([sys.executable, "-m", "ebbtide", role], stderr=subprocess.DEVNULL)
        for role in ("worker", "beat")
    ]


def kill(services: list[subprocess.Popen]) -> None:
    for service in services:
        service.kill()
        service.wait()


def lateness(store: Store, count: int, delay: float, meanwhile=lambda: None) -> list[float]:
    ids = submit(store, [{"command": "true", "delays": {"give-up": f"{delay}s"}}] * count)
    meanwhile()
    return [(job.finished_at - job.submitted_at).total_seconds() - delay for job in completions(store, ids, 120)]


def measure(url: str, config) -> None:
    empty, store = Store.open(url, "empty"), Store.open(url, "default")
    for each in (empty, store):
        each.catalogue.publish(config, replace_unused=True)
    submit(store, [{"command": "true"}] * 100_000)
    none, many = interleaved({"none": empty.steps.tick, "many": store.steps.tick}, 1000).values()
    print(f"tick: {none:.3f} ms with no timers, {many:.3f} ms with 100,000 distant ones")

    services = start_services()

    def restart() -> None:
        time.sleep(3)
        kill(services)
        services[:] = start_services()

    try:
        print(f"a 10 s stage, with worker and beat killed at 3 s: {lateness(store, 1, 10, restart)[0]:.3f} s late")
        late = [lateness(store, 1, 0.25)[0] for _ in range(20)]
        print(f"a 250 ms stage, 20 times: {min(late):.3f} to {max(late):.3f} s late")
        late = lateness(store, 10_000, 5)
        print(f"10,000 due together: {len(late)} fired, {min(late):.3f} to {max(late):.1f} s late")
    finally:
        kill(services)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ebbtide.yaml")
        path.write_text(yaml.safe_dump(CONFIG))
        for name in [name for name in os.environ if name.startswith("EBBTIDE_")]:
            del os.environ[name]
        os.environ.update(EBBTIDE_HOME=folder, EBBTIDE_CONFIG=str(path))
        loaded = load_config()
        with using_redis(loaded):
            measure(loaded.redis_url, loaded.config)


if __name__ == "__main__":
    main()
