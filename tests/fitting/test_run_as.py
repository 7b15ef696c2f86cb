import os
import pwd
from pathlib import Path

import pytest

from tests.support.waiting import until


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_run_as_drops_root(deployment):
    client = deployment.up({"run_as": "nobody"})
    job = client.submit('id -u > /dev/stdout; touch mine; pwd; echo 1 > "$EBBTIDE_RESULT"; ! cat /proc/$PPID/environ')
    assert (job.wait(60).exit_code, job.result) == (0, 1)
    user, folder = job.logs("stdout").decode().split()
    assert int(user) == pwd.getpwnam("nobody").pw_uid
    assert client.submit(["no-such-program"]).wait(60).exit_code == 127
    # The test's folder is closed to that user, although what is in it is not.
    (deployment.folder / "open").mkdir(mode=0o777)
    (deployment.folder / "open" / "true").symlink_to("/bin/false")
    assert "cannot enter" in client.submit(["true"], workdir=deployment.folder / "open").wait(60).message
    assert client.submit(["true"], env={"PATH": f"{deployment.folder}/open:/usr/bin"}).wait(60).exit_code == 0
    deployment.agents()[0].kill()
    deployment.await_empty_pool()
    assert not Path(folder).parent.exists()


def test_an_unknown_run_as_fails_no_job_and_says_so(deployment):
    job = deployment.up({"run_as": "no-such-user"}).submit("true")
    until(lambda: "has no user 'no-such-user'" in str(deployment.pool()["problems"]))
    assert not job.record().finished
    assert "has no user" in deployment.cli("doctor", code=1).stdout
