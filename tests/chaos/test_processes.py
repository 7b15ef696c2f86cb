import pytest

from tests.chaos.processes import campaign


@pytest.mark.timeout(400)
def test_nothing_is_lost_overlapped_or_leaked_while_processes_are_killed_and_paused(deployment):
    assert campaign(deployment, 400, seed=0)["jobs"] == 400
