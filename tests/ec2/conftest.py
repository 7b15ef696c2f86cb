import pytest

from tests.support.ec2 import StandIn


@pytest.fixture
def ec2(rig, monkeypatch):
    """The stand-in in the rig's virtual time, with booting off."""
    stand_in = StandIn(lambda: rig.now)
    for name, value in stand_in.environment.items():
        monkeypatch.setenv(name, value)
    rig.configure(stand_in.pool())
    yield stand_in
    stand_in.heal()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    try:
        rig.go_down()
        assert stand_in.region.leftovers() == []
    finally:
        rig.configure()
        stand_in.close()


@pytest.fixture
def live_ec2(deployment):
    stand_in = StandIn()
    deployment.env |= stand_in.environment
    yield stand_in
    stand_in.heal()
    try:
        if deployment.store:
            deployment.cli("down", "-y", "default")
        assert stand_in.region.leftovers() == []
    finally:
        stand_in.close()
