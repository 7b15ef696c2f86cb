"""An attempt's variables, TMPDIR and standard input."""

import os
import random
import sys
from pathlib import Path

import pytest

from tests.support.waiting import until

as_both_users = pytest.mark.parametrize(
    "run_as", [None, pytest.param("nobody", marks=pytest.mark.skipif(os.geteuid() != 0, reason="it needs root"))]
)
SIZES = "echo ${OMP_NUM_THREADS-unset} ${EBBTIDE_CPU-unset} ${EBBTIDE_MEMORY-unset} $PYTHONUNBUFFERED"


def test_an_order_sets_the_size_and_the_threads_unless_the_job_does(agent):
    agent.start()
    assert agent.run(SIZES) == "unset unset unset 1\n"
    assert agent.run(SIZES, {"shape": "1500:1073741824:0", "threads": 2}) == "2 1.5 1073741824 1\n"
    own = {"OMP_NUM_THREADS": "7", "PYTHONUNBUFFERED": ""}
    assert agent.run(SIZES, {"shape": "2000:0:0", "threads": 2}, env=own) == "7 2 0\n"


def test_threads_that_the_instance_sets_stand(agent):
    assert agent.start(env={"OMP_NUM_THREADS": "5"}).run("echo $OMP_NUM_THREADS", {"threads": 2}) == "5\n"


@pytest.mark.parametrize(
    ("shown", "devices", "seen"),
    [
        (None, [0, 3], "0,3"),
        ("4, GPU-ab", [1, 0], "GPU-ab,4"),
        ("", [], ""),
        ("0", [1], None),
        ("0,0", [1], None),
        ("", [0], None),
        ("-1", [0], None),
        ("0,-1,2", [1], None),
        ("NoDevFiles", [0], None),
    ],
)
def test_a_job_gets_only_devices_that_the_instance_is_shown(agent, shown, devices, seen):
    agent.start(env=None if shown is None else {"CUDA_VISIBLE_DEVICES": shown})
    id_ = agent.give("printenv CUDA_VISIBLE_DEVICES", {"devices": devices})
    result = agent.result(id_)
    if seen is None:
        assert (result.kind, agent.output(id_)) == ("fault", b"")
        assert f"CUDA_VISIBLE_DEVICES={shown!r}" in result.message
    else:
        assert agent.output(id_).decode() == f"{seen}\n"


@as_both_users
def test_each_attempt_has_a_private_tmpdir_that_goes_with_it(agent, run_as):
    agent.start(run_as=run_as)
    ids = [agent.give("mktemp; exec sleep 600") for _ in range(2)]
    running = [Path(until(lambda id_=id_: agent.output(id_)).decode().strip()).parent for id_ in ids]
    assert len(set(running)) == 2
    for folder in running:
        assert (folder.stat().st_mode & 0o777, folder.stat().st_uid) == (0o700, next(folder.iterdir()).stat().st_uid)
    finished = Path(agent.run("mktemp").strip())
    until(lambda: not finished.parent.exists())
    assert agent.run("echo $TMPDIR", env={"TMPDIR": "/mine"}) == "/mine\n"
    agent.process.terminate()
    agent.process.wait(30)
    assert not os.path.lexists(running[0].parent)


def test_a_tmpdir_is_on_the_disk_that_the_instance_chose_and_has_room_for_a_socket(agent, tmp_path):
    chosen = tmp_path / ("long" * 30)
    chosen.mkdir()
    agent.start(env={"TMPDIR": str(chosen)})
    bind = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.environ['TMPDIR'] + '/' + 's' * 50)"
    agent.run([sys.executable, "-c", bind])
    folder = Path(agent.run("echo $TMPDIR").strip())
    assert folder.resolve().is_relative_to(chosen)
    # As a cleaner of /tmp would.
    folder.parent.unlink()
    agent.run([sys.executable, "-c", bind])
    agent.process.terminate()
    agent.process.wait(30)
    assert list(chosen.iterdir()) == []


def test_untouched_tmpdirs_are_reused(agent):
    agent.start()
    assert len({agent.run("echo $TMPDIR") for _ in range(5)}) == 1


@as_both_users
def test_each_attempt_reads_its_own_stdin(agent, run_as):
    data = random.Random(1).randbytes(300_000)
    assert "stdin" in agent.start(run_as=run_as).joined.abilities
    for command in (["cat"], "cat /dev/stdin; ls -A"):
        assert agent.run(command, stdin=data).encode(errors="surrogateescape") == data
    assert [agent.run(["true"], stdin=data), agent.run(["cat"], stdin=b""), agent.run(["cat"])] == [""] * 3
