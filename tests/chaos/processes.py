"""Real jobs while real processes are killed and paused, and the disk fills.

Run it as `python -m tests.chaos.processes [JOBS] [SEED]`.
"""

import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing, suppress

import psutil
import pytest

from ebbtide.workers.services import SUPERVISED
from tests.support.deployment import LARGE, temporary_deployment
from tests.support.disks import fill, small_disk
from tests.support.servers import RedisServer, Relay, free_port
from tests.support.waiting import until

# The lock outlives a killed shell for as long as any process of the attempt does, so no overlap can hide.
JOB = """exec 9> "$LEDGER.d/$EBBTIDE_JOB_ID"; flock -n 9 || echo overlap $EBBTIDE_JOB_ID >> "$LEDGER"
echo start $EBBTIDE_JOB_ID >> "$LEDGER"; {}; echo end $EBBTIDE_JOB_ID >> "$LEDGER"; echo done"""
# Each attempt keeps its upload's text and a mark of its own. The ledger's last mark is that of the one that succeeded.
KEEPS_A_FILE = """
mark=$$-$(date +%N); echo mark $EBBTIDE_JOB_ID $mark >> "$LEDGER"; echo $(cat code.txt) $mark > out"""
SERVICES = ("worker", "worker2", "beat", "gateway", "gateway2")


class Monkey:
    def __init__(self, deployment, rng):
        self.deployment, self.rng = deployment, rng
        self.ports = {"gateway": free_port(), "gateway2": free_port()}
        #: Holds Redis's data and the instances' folders. Where none can be mounted, that fault is left out.
        self.disk = None
        with suppress(pytest.skip.Exception):
            self.disk = small_disk(deployment.folder / "home", "256m")
        deployment.use(RedisServer(deployment.folder / "home"))
        self.struck = Counter()
        self._undo, self._deck = {}, []

    def start(self, name):
        env = {"EBBTIDE_GATEWAY_LISTEN": f"127.0.0.1:{self.ports[name]}"} if name in self.ports else {}
        # As under `up`, it waits for a Redis that is down as it starts.
        self.deployment.start(name, env=env | {SUPERVISED: "1"}, stdin=subprocess.PIPE)

    def strike(self):
        """Draws from a deck, so that even a short run sees every fault."""
        if not self._deck:
            self._deck = [
                (name, how) for name in (*SERVICES, "redis", "agent", "agent") for how in ("killed", "paused")
            ]
            self._deck += [("disk", "filled")] * (2 if self.disk else 0)
            self.rng.shuffle(self._deck)
        name, how = self._deck.pop()
        deployment = self.deployment
        if name == "disk":
            self._fill_disk()
            return
        if name == "agent":
            victims = deployment.agents()
        else:
            process = deployment.redis.process if name == "redis" else deployment.services.get(name)
            victims = [] if name in self._undo else [psutil.Process(process.pid)]
        for victim in self.rng.sample(victims, min(1, len(victims))):
            self.struck[f"{name.rstrip('2')} {how}"] += 1
            with suppress(psutil.NoSuchProcess):
                self._undo[victim if name == "agent" else name] = self._harm(name, how, victim)

    def _fill_disk(self):
        """Redis exits when it cannot write, so this takes the place of any other fault of Redis's."""
        if "redis" in self._undo:
            self._undo.pop("redis")[1]()
        filler = fill(self.disk)

        def undo():
            filler.unlink()
            # It may be just about to exit.
            self.deployment.redis.kill()
            self.deployment.redis.start()

        self.struck["disk filled"] += 1
        self._undo["redis"] = time.monotonic() + self.rng.choice([0.5, 2, 7]), undo

    def _harm(self, name, how, victim):
        """Returns when and how to undo it. Some pauses outlast `lost_after` and the connections' timeouts."""
        now = time.monotonic()
        if how == "paused":
            victim.send_signal(signal.SIGSTOP)
            return now + self.rng.choice([0.5, 2, 7]), victim.resume
        if name == "agent":
            victim.kill()
            return now, lambda: None
        if name == "redis":
            self.deployment.redis.kill()
            return now + self.rng.uniform(0, 2), self.deployment.redis.start
        self.deployment.kill(name)
        return now + self.rng.uniform(0, 2), lambda: self.start(name)

    def heal(self, everything=False):
        for name, (due, undo) in list(self._undo.items()):
            if everything or due <= time.monotonic():
                del self._undo[name]
                with suppress(psutil.NoSuchProcess):
                    undo()


def _jobs(count, rng, ledger):
    """A quarter come in runs that are short enough to be handed out early. One in ten has files."""
    (code := ledger.with_name("code.txt")).write_text("uploaded")
    for index in range(count):
        [seconds] = rng.choices([0, 0.05, 0.3, 3], [10, 50, 37, 3])
        command = JOB.format(":" if index % 400 < 100 else f"sleep {seconds}")
        job = {"command": command, "env": {"LEDGER": ledger}, "max_interruptions": 1000}
        # Writing its file fails while the disk is full.
        with_files = {"command": command + KEEPS_A_FILE, "upload": [code], "outputs": ["out"], "retries": 100}
        yield job | with_files if index % 10 == 9 else job


def _fetched(job, folder):
    [path] = job.fetch(folder / job.id)
    return path.read_text()


def campaign(deployment, jobs, seed):
    rng, ledger = random.Random(seed), deployment.folder / "ledger"
    monkey = Monkey(deployment, rng)
    ledger.touch()
    ledger.with_suffix(".d").mkdir()
    pool = {
        "instance_types": [LARGE],
        "max_instances": 3,
        "idle_timeout": "2s",
        "lost_after": "4s",
        "boot_timeout": "20s",
    }
    with closing(Relay(*monkey.ports.values())) as balancer:
        backoff = {"backoff": "200ms", "backoff_max": "2s"}
        gateway = {"url": f"http://127.0.0.1:{balancer.port}"}
        deployment.configure(pool, gateway=gateway, provision=backoff, teardown=backoff, reruns=backoff)
        for name in SERVICES:
            monkey.start(name)
        until(lambda: len(deployment.store.pools.status().processes) == len(SERVICES))
        accepted = deployment.client.submit_many(_jobs(jobs, rng, ledger))
        most_agents, deadline = 0, time.monotonic() + 60 + jobs / 3
        try:
            while ledger.read_text().count("end") < jobs * 0.95 and time.monotonic() < deadline:
                monkey.heal()
                monkey.strike()
                most_agents = max(most_agents, len(deployment.agents()))
                time.sleep(rng.uniform(0.3, 1.7))
        finally:
            monkey.heal(everything=True)
        results = list(deployment.client.as_completed(accepted, 150))
        deployment.await_empty_pool()
        assert [(job.id, job.reason, job.message) for job in results if job.state != "succeeded"] == []
        outputs = {job.id: _fetched(job, deployment.folder / "fetched") for job in accepted[9::10]}

    lines = Counter(tuple(line.split()) for line in ledger.read_text().splitlines())
    assert [line for line in lines if line[0] == "overlap"] == []
    assert [job for job in results if not lines["end", job.id]] == []
    assert [job for job in results if lines["start", job.id] > job.attempts] == []
    assert outputs == {line[1]: f"uploaded {line[2]}\n" for line in lines if line[0] == "mark"}
    # An agent's notes on a transfer that keeps failing are on the other stream.
    assert {job.logs(stream="stdout") for job in accepted} == {b"done\n"}
    assert most_agents <= pool["max_instances"]
    assert deployment.store.metrics.read()["default"].drift == 0
    assert [name for name, process in deployment.services.items() if process.poll() is not None] == []
    return {
        "jobs": len(results),
        "reruns": sum(job.attempts - 1 for job in results),
        "outputs": len(outputs),
        "returned": sum(
            event.reason == "returned" for job in results for event in deployment.store.jobs.details(job.id).timeline
        ),
        **dict(sorted(monkey.struck.items())),
    }


if __name__ == "__main__":
    jobs, seed = (*map(int, sys.argv[1:]), *(5000, 0)[len(sys.argv) - 1 :])
    with temporary_deployment() as deployment:
        print("Nothing was lost, overlapped or leaked:", campaign(deployment, jobs, seed))
