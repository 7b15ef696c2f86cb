"""The contract on the providers that need no server of their own, and what is special to `local`."""

import json
import subprocess
import sys
import time

import psutil
import pytest

from ebbtide import providers
from ebbtide.errors import ConfigError
from ebbtide.model.config.pool import Pool
from ebbtide.providers.base import Site
from tests.support.cloud import Cloud
from tests.support.contract import OWNER, Contract, listed, remove, request_for
from tests.support.deployment import SMALL
from tests.support.ec2 import StandIn
from tests.support.waiting import until


def pool(provider):
    return Pool.parse({"provider": provider, "instance_types": [SMALL]}, ConfigError)


@pytest.fixture
def local(deployment, monkeypatch):
    for name in ("EBBTIDE_HOME", "TEST_FOLDER"):
        monkeypatch.setenv(name, deployment.env[name])
    return providers.build(pool("local"), Site(str(deployment.folder), None, None, None))


@pytest.fixture
def cloud():
    """The stand-in of `tests/steps`, so that it cannot drift from the contract."""
    return Cloud(time.time).provider(pool("cloud"), None)


@pytest.fixture
def sim(rig):
    return providers.build(pool("sim"), rig.runtime.site)


@pytest.fixture
def ec2(rig, monkeypatch):
    stand_in = StandIn()
    for name, value in stand_in.environment.items():
        monkeypatch.setenv(name, value)
    yield providers.build(Pool.parse(stand_in.pool(), ConfigError), rig.runtime.site)
    assert stand_in.region.leftovers() == []
    stand_in.close()


class TestContract(Contract):
    @pytest.fixture(params=["local", "sim", "ec2", "cloud"])
    def provider(self, request):
        return request.getfixturevalue(request.param)


def started(deployment, id_):
    state = deployment.folder / "home" / "instances" / id_ / "agent.json"
    until(state.exists)
    return state, psutil.Process(json.loads(state.read_text())["pid"])


def test_a_local_replay_does_not_restart_an_agent_that_has_ended(deployment, local):
    request = request_for(local)
    [id_] = local.launch(request)
    started(deployment, id_)[1].kill()
    until(lambda: local.listing("prod")[0].ended)
    assert (local.launch(request), deployment.agents()) == ([id_], [])
    remove(local, {id_: OWNER})


def test_a_local_instance_is_found_without_its_folder(deployment, local):
    [id_] = local.launch(request_for(local))
    state, agent = started(deployment, id_)
    state.parent.rename(deployment.folder / "moved")
    assert listed(local) == [id_]
    remove(local, {id_: OWNER})
    until(lambda: not agent.is_running())


def test_local_pools_share_a_scan_of_the_processes_while_no_folder_changes(deployment, local, monkeypatch):
    scans, pids = [], psutil.pids
    monkeypatch.setattr(psutil, "pids", lambda: scans.append(None) or pids())
    pools = [providers.build(local.pool, local.site) for _ in range(5)]

    def scans_for_a_round(expected):
        scans.clear()
        assert [listed(each) for each in pools] == [expected] * len(pools)
        return len(scans)

    scans_for_a_round([])
    # No pool's second listing rests on the scan of its first.
    assert [scans_for_a_round([]) for _ in range(3)] == [1, 1, 1]

    assert listed(pools.pop(0)) == []
    [id_] = local.launch(request_for(local))
    state, _ = started(deployment, id_)
    state.parent.rename(deployment.folder / "moved")
    assert scans_for_a_round([id_]) == len(pools)
    remove(local, {id_: OWNER})


def test_a_stranger_with_a_reused_process_id_is_left_alone(deployment, local):
    [id_] = local.launch(request_for(local))
    state, agent = started(deployment, id_)
    agent.kill()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        state.write_text(json.dumps({"pid": stranger.pid}))
        until(lambda: local.listing("prod")[0].ended)
        remove(local, {id_: OWNER})
        stranger.communicate(b"\n")
    assert stranger.returncode == 0
