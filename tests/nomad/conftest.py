import pytest

from tests.support.contract import remove
from tests.support.nomad import Nomad, provider_for
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def _no_token_of_the_user(monkeypatch):
    monkeypatch.delenv("NOMAD_TOKEN", raising=False)


@pytest.fixture(scope="session")
def shared_nomad():
    nomad = Nomad()
    yield nomad
    nomad.close()


@pytest.fixture
def nomad(shared_nomad):
    """Ask for it before `deployment`, so that the deployment is down before this looks for leftovers."""
    yield shared_nomad
    left = shared_nomad.jobs()
    for id_ in left:
        shared_nomad.call("DELETE", f"job/{id_}?purge=true")
    until(lambda: not shared_nomad.tasks())
    assert left == []


@pytest.fixture
def provider(nomad):
    provider = provider_for(nomad.pool())
    yield provider
    remove(provider, {each.provider_id: each.owner for each in provider.listing("prod")})
