"""What a job sees and leaves, through the Python client."""

import json
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest

import ebbtide
from tests.support.deployment import LARGE
from tests.support.waiting import until

AWKWARD = ["a$$b", "$(HOME)", "${x}", "`id`", 'it\'s "so"', "two\nlines", "", " é😀\\", "%{y}", "-n"]


@pytest.fixture
def client(deployment):
    deployment.env["EBBTIDE_TOKEN"] = "not-for-jobs"
    return deployment.up({"instance_types": [LARGE], "max_instances": 1})


def test_a_job_gets_its_text_unchanged_and_none_of_our_secrets(deployment, client):
    env = {f"V{n}": text for n, text in enumerate(AWKWARD)} | {"BIG": "x" * 20_000}
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ), os.listdir(), sys.stdin.read()]))"
    job = client.submit([sys.executable, "-c", show, *AWKWARD], env=env, name=AWKWARD[7], labels={"k": AWKWARD[4]})
    record = job.wait(60)
    argv, seen, files, typed = json.loads(job.logs())
    assert (argv, files, typed, record.name, record.labels) == (AWKWARD, [], "", AWKWARD[7], {"k": AWKWARD[4]})
    assert env.items() <= seen.items()
    assert (seen["EBBTIDE_JOB_ID"], seen["EBBTIDE_ATTEMPT"], seen["EBBTIDE_INSTANCE_ID"]) == (
        job.id,
        "1",
        record.instance,
    )
    [folder] = deployment.folder.glob("home/instances/*")
    secrets = [
        json.loads((folder / file).read_text())[key] for file, key in [("boot.json", "token"), ("agent.json", "secret")]
    ]
    assert not [secret for secret in (*secrets, "not-for-jobs") if secret in str(seen)]
    assert env["BIG"] not in deployment.cli("describe", job.id, "--json").stdout + (folder / "boot.json").read_text()
    assert client.submit("touch litter").wait(60).exit_code == 0
    until(lambda: not list(folder.glob("jobs/*/litter")))


def test_outcomes(deployment, client):
    (deployment.folder / "not-executable").touch()
    jobs = {
        ("succeeded", "exited", 0, 1): client.submit("""echo '{"a": [1, null]}' > $EBBTIDE_RESULT"""),
        ("failed", "exited", 137, 1): client.submit("kill -9 $$"),
        ("failed", "exited", 3, 3): client.submit("echo try $EBBTIDE_ATTEMPT; exit 3", retries=2),
        ("failed", "timed_out", 143, 1): client.submit(["sleep", 60], timeout=timedelta(seconds=0.3), retries=1),
        ("failed", "start_failed", 127, 1): client.submit(["no-such-program"]),
        ("failed", "start_failed", 126, 1): client.submit([deployment.folder / "not-executable"]),
        ("failed", "start_failed", None, 1): client.submit(["true"], workdir="/no/such/folder"),
    }
    assert [(r.state, r.reason, r.exit_code, r.attempts) for r in (job.wait(60) for job in jobs.values())] == list(jobs)
    with_result, _, retried, *_ = jobs.values()
    assert with_result.result == {"a": [1, None]}
    assert (retried.logs(), retried.logs(attempt=1)) == (b"try 3\n", b"try 1\n")


def test_output_streams_as_bytes_and_a_wait_can_time_out(deployment, client):
    wait, gate = deployment.gate()
    job = client.submit(rf"printf 'out\377\000'; printf err >&2; {wait}; yes | head -1")
    until(lambda: (job.logs("stdout"), job.logs("stderr")) == (b"out\xff\x00", b"err"))
    with pytest.raises(TimeoutError):
        job.wait(0.1)
    gate.touch()
    assert client.get(job.id[:8]).wait(60).state == "succeeded"
    assert (job.logs("stdout")[5:], job.logs("stderr"), job.cancel()) == (b"y\n", b"err", False)


@pytest.mark.parametrize(
    "child", ["sleep 600", "(trap '' TERM; exec sleep 600)", "setsid sleep 600", "setsid env -i sleep 600"]
)
def test_a_background_child_ends_with_its_job(client, child):
    if child.startswith("setsid") and sys.platform != "linux":
        pytest.skip("only on Linux can the agent see a process that left its group")
    job = client.submit(f"{child} & echo $!; sleep 0.2")
    assert job.wait(60).state == "succeeded"
    assert not psutil.pid_exists(int(job.logs()))


def test_a_cancel_needs_no_heartbeat_and_ends_in_sigkill(deployment, client):
    job = client.submit("trap 'echo got TERM' TERM; echo $$; while :; do sleep 0.05; done 2>&-")
    pid = int(until(job.logs))
    for name in ("beat", "worker"):
        deployment.stop(name)
    assert job.cancel()
    record = job.wait(60)
    assert (record.state, record.exit_code, psutil.pid_exists(pid)) == ("cancelled", 137, False)
    assert job.logs("stdout").endswith(b"got TERM\n")


def test_a_gigabyte_of_output_keeps_its_ends_in_bounded_memory(deployment, client):
    job = client.submit("echo first; head -c 1000000000 /dev/zero; echo last")
    [agent] = until(deployment.agents)
    peaks = []
    until(lambda: peaks.append(agent.memory_info().rss) or job.record().finished, 150)
    log = job.logs()
    assert (job.state, log[:6], log[-5:]) == ("succeeded", b"first\n", b"last\n")
    assert b"bytes of output were not kept" in log
    assert 6 * 2**20 < len(log) <= 8 * 2**20
    assert max(peaks) < 100 * 2**20


def test_a_full_disk_is_the_instances_fault(deployment):
    # On the first instance only, a file stands where the jobs' folders would go.
    client = deployment.up(
        {"setup": f"mkdir {deployment.folder}/once 2>&- && touch jobs; true"}, provision={"backoff": "200ms"}
    )
    assert client.submit(["true"], max_interruptions=0).wait(60).state == "succeeded"
    assert deployment.instances()[0].reason == "cannot_start"


def test_local_instances_share_no_gpu(deployment):
    deployment.env["CUDA_VISIBLE_DEVICES"] = "4,5,6,7"
    client = deployment.up({"instance_types": [{**LARGE, "gpus": 2}], "max_gpus": 4})
    jobs = client.submit_many([{"command": "echo $CUDA_VISIBLE_DEVICES; sleep 600", "gpus": 1}] * 4)
    assert sorted(until(job.logs) for job in jobs) == [b"4\n", b"5\n", b"6\n", b"7\n"]


def test_the_client_is_thread_safe_and_fork_safe(client):
    def echo(n):
        job = client.submit(["echo", n])
        assert (job.wait(60).state, job.logs()) == ("succeeded", b"%d\n" % n)

    echo(0)
    children = [multiprocessing.get_context("fork").Process(target=echo, args=[n]) for n in range(4)]
    for child in children:
        child.start()
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(echo, range(32)))
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * 4


def test_errors_derive_from_one_class_and_say_which_job(client):
    with pytest.raises(ebbtide.EbbtideError, match=r"^jobs\[1\]: timeout: 5 has no unit"):
        client.submit_many([{"command": "true"}, {"command": "true", "timeout": 5}])
    with pytest.raises(ebbtide.NotFound):
        client.get("abc")
    with pytest.raises(ebbtide.InvalidJob, match="give an absolute path"):
        client.submit("true", workdir="here")
    job = pickle.loads(pickle.dumps(client.submit("true")))
    assert job.wait(timedelta(minutes=1)) == next(client.as_completed([job.id], "1m"))


def test_importing_the_client_loads_no_celery_or_cloud_sdk():
    code = "import sys; from ebbtide import Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "ebbtide.client" in loaded
    assert not {"celery", "kombu", "boto3", "kubernetes"} & set(loaded)


def test_a_daemon_from_setup_outlives_jobs(deployment):
    client = deployment.up({"setup": f"env -i sleep 600 & echo $! > {deployment.folder}/daemon"})
    assert [client.submit(f"kill -0 $(cat {deployment.folder}/daemon)").wait(60).state for _ in range(2)] == [
        "succeeded"
    ] * 2
