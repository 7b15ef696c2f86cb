"""Ebbtide, Parsl, Dask, HyperQueue and bare `subprocess`, in turn for several rounds. Needs Linux."""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.measuring import spread
from ebbtide.workers.supervisor.redis_program import redis_program
from tests.support.release import ROOT

ROUNDS = int(os.environ.get("ROUNDS", 7))
MEASURES = {"rate": ("2,000 jobs, a second", 0), "warm": ("warm p50, ms", 2), "cold": ("from zero, s", 2)}


def isolate() -> None:
    """The peers can contact outside hosts, so everything runs where there is only loopback."""
    if "--isolated" not in sys.argv:
        redis_program()
        # HyperQueue dials its own host by name.
        renamed = ["sh", "-c", 'hostname localhost && exec "$@"', "sh", sys.executable, "-m", __spec__.name]
        os.execvp("unshare", ["unshare", "-rnu" if os.geteuid() else "-nu", *renamed, "--isolated"])
    set_flags, up = 0x8914, 1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))


def one_round(name: str, tree: Path = ROOT, python: Path = Path(sys.executable)) -> dict:
    env = {"PATH": f"{python.parent}:{os.environ['PATH']}", "PYTHONPATH": str(tree)}
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-m", "benchmarks.contenders", name]
        done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


if __name__ == "__main__":
    isolate()
    rounds = [{name: one_round(name) for name in CONTENDERS} for _ in range(ROUNDS)]
    for measure, (title, digits) in MEASURES.items():
        print(title)
        for name in CONTENDERS:
            if measure in rounds[0][name]:
                print(f"  {name:<10} {spread([each[name][measure] for each in rounds], digits)}")
