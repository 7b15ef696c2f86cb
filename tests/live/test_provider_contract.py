"""What every provider must do. Each provider adds a fixture, and its name to `provider`."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest

from ebbtide import providers
from ebbtide.errors import ConfigError
from ebbtide.model.launch import Launch, Owner
from ebbtide.model.pool import Pool
from ebbtide.providers.base import Site, Teardown
from tests.support.cloud import Cloud
from tests.support.deployment import SMALL
from tests.support.ec2 import StandIn
from tests.support.servers import free_port
from tests.support.waiting import until

OWNER = Owner("prod", "store-1")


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


@pytest.fixture(params=["local", "sim", "ec2", "cloud"])
def provider(request):
    provider = request.getfixturevalue(request.param)
    yield provider
    for deployment in ("prod", "prod2"):
        remove(provider, {each.provider_id: each.owner for each in provider.listing(deployment)})


def request_for(provider, count=1, key="la-1", owner=OWNER):
    # No gateway listens, so the agents keep trying to join.
    boot = {"gateway": f"http://127.0.0.1:{free_port()}", "launch": key, "token": "t", "abandon_after": 120}
    launch = Launch(key, f"{key}-0", owner, "default", provider.pool.instance_types[0], count, boot)
    return json.loads(json.dumps(provider.prepare(launch)))


def remove(provider, owners):
    until(lambda: set(provider.terminate(owners).values()) <= {Teardown.GONE})


def listed(provider):
    return sorted(each.provider_id for each in provider.listing("prod") if not each.gone)


def test_preparing_launches_nothing(provider):
    request_for(provider)
    assert listed(provider) == []


def test_a_repeated_launch_returns_the_same_instances(provider):
    request = request_for(provider, 3)
    ids = provider.launch(request)
    assert provider.launch(request) == ids
    assert listed(provider) == sorted(set(ids))
    assert len(ids) == 3


def test_a_listing_has_the_tags_and_only_this_deployment(provider):
    [id_] = provider.launch(request_for(provider))
    provider.launch(request_for(provider, key="la-2", owner=Owner("prod2", "store-1")))
    [found] = provider.listing("prod")
    assert (found.provider_id, found.owner, found.pool, found.launch, found.ended) == (
        id_,
        OWNER,
        "default",
        "la-1",
        None,
    )


def test_terminate_is_repeatable_and_an_unknown_id_holds_up_nothing(provider):
    first, second = provider.launch(request_for(provider, 2))
    for _ in range(2):
        remove(provider, {"never-existed": OWNER, first: OWNER})
    assert listed(provider) == [second]


@pytest.mark.parametrize("change", [{"store_id": "store-2"}, {"deployment": "pro"}, {"deployment": "*"}])
def test_only_an_exact_owner_can_terminate(provider, change):
    [id_] = provider.launch(request_for(provider))
    remove(provider, {id_: replace(OWNER, **change)})
    assert [each.ended for each in provider.listing("prod")] == [None]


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
