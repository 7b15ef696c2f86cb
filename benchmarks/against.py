"""This tree against another revision, in turn: `python -m benchmarks.against REVISION`. ROUNDS sets how often."""

import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measuring import spread
from benchmarks.peers import MEASURES, ROUNDS, one_round
from tests.support.release import ROOT, commit_of, unpack

UV = Path(sys.executable).with_name("uv")
TURNS = 40


def install(commit: str) -> Path:
    """The revision's tree, with an environment of its own. It is kept for the next run."""
    tree = ROOT / "build" / "against" / commit
    if not (installed := tree / ".venv" / "installed").exists():
        unpack(commit, tree)
        for command in (
            ["venv", "--allow-existing", "--python", sys.executable],
            ["pip", "install", "--compile-bytecode", "--python", ".venv", "--editable", ".", "--group", "dev"],
        ):
            subprocess.run([UV, "--quiet", *command], cwd=tree, check=True)
        installed.touch()
    return tree


def take_turn(side: subprocess.Popen) -> list[float]:
    print(file=side.stdin, flush=True)
    return json.loads(side.stdout.readline())


def warm_ratio(sides: list[tuple[Path, Path]]) -> float:
    """Both are up at once and take turns of a sixth of a second, since the load drifts by more than they differ."""
    with ExitStack() as stack:
        times = {}
        for number, (tree, python) in enumerate(sides):
            env = os.environ | {"PYTHONPATH": str(tree), "FIRST_TEST_PORT": str(21000 + 1000 * number)}
            command = [python, "-P", ROOT / "benchmarks" / "warm_turns.py"]
            side = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            take_turn(stack.enter_context(side))
            times[side] = []
        for turn in range(TURNS):
            for side in reversed(times) if turn % 2 else times:
                times[side] += take_turn(side)
    theirs, ours = map(statistics.median, times.values())
    return ours / theirs


def compare(revision: str) -> None:
    tree = install(commit_of(revision) or sys.exit(f"{revision} is no commit of this checkout"))
    sides = {revision: (tree, tree / ".venv" / "bin" / "python"), "this tree": (ROOT, Path(sys.executable))}
    rounds = {name: [] for name in sides}
    # The first round only fills caches. Who goes first alternates, so that a drift in the load favours neither.
    for number in range(1 + ROUNDS):
        for name in reversed(sides) if number % 2 else sides:
            rounds[name].append(one_round("ebbtide", *sides[name]))
    for measure, (title, digits) in MEASURES.items():
        values = {name: [each[measure] for each in results[1:]] for name, results in rounds.items()}
        print(title)
        for name, each in values.items():
            print(f"  {name:<10} {spread(each, digits)}")
        theirs, ours = map(statistics.median, values.values())
        print(f"  {'ratio':<10} {ours / theirs:.2f}")
    print(f"warm p50 in short turns, ratio: {spread([warm_ratio([*sides.values()]) for _ in range(ROUNDS)], 3)}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    compare(sys.argv[1])
