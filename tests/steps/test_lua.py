"""How scripts are built, and the rules that exist in both Python and Lua."""

import json
from itertools import product
from pathlib import Path

import pytest

from ebbtide import store
from ebbtide.model.config.backoff import Backoff
from ebbtide.model.queues import PROVIDER_FAMILIES, TASKS, queue_name
from ebbtide.model.resources import Shape
from ebbtide.store.runtime import scripts

ROOT = Path(store.__file__).parent
SCRIPTS = [str(path.relative_to(ROOT).with_suffix("")) for path in ROOT.glob("*/*.lua") if ".d." not in path.name]


def evaluate(rig, text, **arguments):
    source = scripts.build("test", f"#!lua flags=no-writes\nlocal args = require('runtime.lib.request').args\n{text}")
    request = json.dumps({"seed": "seed", **arguments})
    return json.loads(rig.redis.eval(source.source, 0, "test", request))[0]


def test_every_script_compiles_and_has_a_caller(rig):
    python = "".join(path.read_text() for path in ROOT.rglob("*.py"))
    for name in SCRIPTS:
        assert rig.redis.script_load(scripts.script(name).source) == scripts.script(name).sha
        assert f'"{name}"' in python


def test_only_the_sim_scripts_include_the_simulated_agent():
    with_sim = {name for name in SCRIPTS for _, file in scripts.script(name).files if file.startswith("sim/lib/")}
    assert with_sim == {"sim/fire_timer", "sim/step"}


def test_modules_that_require_each_other_are_refused(monkeypatch):
    texts = {"runtime.lib.main": "", "a": "require('b')", "b": "require('a')"}
    monkeypatch.setattr(scripts, "_text", texts.__getitem__)
    with pytest.raises(ImportError, match="a > b > a"):
        scripts.build("test", "#!lua\nrequire('a')")


@pytest.mark.parametrize(("failures", "jitter"), list(product([1, 2, 5, 7, 1000], [0, 0.3, 1])))
def test_a_backoff_is_the_same_in_both(rig, failures, jitter):
    text = """local Random = require('runtime.lib.random')
    assert(Random.share)
    Random.share = function() return args.jitter end
    return Random.backoff({ first = 2000, max = 120000 }, args.failures)"""
    expected = Backoff().wait(failures, jitter) * 1000
    assert evaluate(rig, text, failures=failures, jitter=jitter) == pytest.approx(expected, abs=1)


def test_shapes_are_the_same_in_both(rig):
    text = """local Shape = require('scheduling.lib.shape')
    local need, room = Shape.parse(args.need), Shape.parse(args.room)
    return { Shape.fits(need, room), Shape.minus(room, need), Shape.times_in(need, room) }"""
    room = Shape(2000, 2**45, 1)
    for need in map(Shape._make, product([1, 2000, 2001], [0, 2**43 + 1, 2**45, 2**45 + 1], [0, 1, 2])):
        expected = [need.fits(room), room.minus(need)._asdict(), need.times_in(room)]
        assert evaluate(rig, text, need=need.key, room=room.key) == expected


def test_queue_names_are_the_same_in_both(rig):
    text = """require('pools.lib.pool').get('default').host = args.host
    return require('agenda.lib.wake').queue(args.task, 'default')"""
    for task, family in TASKS.items():
        assert evaluate(rig, text, task=task) == queue_name("test", family)
        host = "here" if family in PROVIDER_FAMILIES else None
        assert evaluate(rig, text, task=task, host="here") == queue_name("test", family, host)
