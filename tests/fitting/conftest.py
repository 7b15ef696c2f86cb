import pytest

from tests.support.deployment import LARGE, Deployment


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One running deployment for tests that only add jobs to it."""
    deployment = Deployment(tmp_path_factory.mktemp("served"))
    deployment.env |= {"DB_PASSWORD": "hunter$2", "EBBTIDE_LOG_FORMAT": "json"}
    (deployment.folder / "key").write_text("from\na file\n")
    secrets = {"db": {"env": "DB_PASSWORD"}, "key": {"file": "key"}, "gone": {"file": "no-such-file"}}
    deployment.up({"instance_types": [LARGE | {"price": 0.25}], "max_instances": 1, "secrets": secrets})
    with deployment.http() as deployment.api:
        yield deployment
    deployment.close()
