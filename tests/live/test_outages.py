"""Processes die, and connections go silent."""

import os
import signal
from collections import Counter

import psutil
import pytest

from tests.support.deployment import LARGE
from tests.support.servers import Relay
from tests.support.waiting import until


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def relay():
    relays = []
    yield lambda port: relays.append(Relay(port)) or relays[-1]
    for each in relays:
        each.close()


def test_kill_9_of_everything_in_mid_batch_runs_every_job_exactly_once(deployment):
    client = deployment.up({"instance_types": [LARGE], "max_instances": 2, "idle_timeout": "1s"})
    ledger = deployment.folder / "ledger"
    jobs = client.submit_many({"command": f"echo {n} >> {ledger}; sleep 0.2; echo done {n}"} for n in range(120))
    until(lambda: len(lines(ledger)) >= 30)
    for name in ("worker", "beat", "gateway"):
        deployment.services[name].kill()
    deployment.redis.kill()
    assert len(lines(ledger)) < 120
    deployment.redis.start()
    for name in ("worker", "beat", "gateway"):
        deployment.kill(name)
        deployment.start(name)
    assert {(result.state, result.attempts) for result in client.as_completed(jobs, 120)} == {("succeeded", 1)}
    assert Counter(lines(ledger)) == Counter(map(str, range(120)))
    assert [job.logs() for job in jobs] == [b"done %d\n" % n for n in range(120)]
    deployment.await_empty_pool()
    assert (deployment.pool()["queued"], deployment.pool()["running"], len(deployment.instances())) == (0, 0, 2)


def test_every_process_outlives_a_restart_of_redis(deployment):
    # The refused teardown leaves the worker holding a retry, which is when stock Celery exits.
    pool = {"provider": "faulty", "faulty": {"folder": str(deployment.folder), "refusals": 1}, "idle_timeout": "1s"}
    client = deployment.up(pool, teardown={"backoff": "8s"})
    wait, gate = deployment.gate()
    job = client.submit(f"{wait}; echo after; touch {gate}.passed")
    until(lambda: job.state == "running")
    client.submit(["true"])
    until(
        lambda: (
            deployment.store.connection.redis.hlen("ebbtide.default.unacked")
            and "slow down" in deployment.log("worker")
        )
    )
    waiter = deployment.spawn("logs", "-f", job.id)
    until(lambda: any(each.raddr for each in psutil.Process(waiter.pid).net_connections()))
    deployment.cli("describe", job.id)
    deployment.redis.kill()
    gate.touch()
    until(gate.with_suffix(".passed").exists)
    until(lambda: "cannot reach Redis" in deployment.log("beat"))
    deployment.redis.start()
    assert (job.wait(60).state, job.attempts) == ("succeeded", 1)
    assert (waiter.communicate(timeout=60)[0], waiter.returncode) == (b"after\n", 0)
    deployment.await_empty_pool()
    assert client.submit(["true"]).wait(60).state == "succeeded"
    assert [process.poll() for process in deployment.services.values()] == [None] * 3


def test_connections_to_redis_that_go_silent_are_replaced(relay, deployment):
    deployment.configure()
    to_redis = relay(deployment.redis.port)
    client = deployment.up({"max_jobs_per_instance": 1}, redis_url=f"redis://127.0.0.1:{to_redis.port}/0")
    assert client.submit(["true"]).wait(60).state == "succeeded"
    to_redis.silence_open_connections()
    assert client.submit(["true"]).wait(120).state == "succeeded"
    deployment.await_empty_pool()
    assert [process.poll() for process in deployment.services.values()] == [None] * 3


@pytest.mark.parametrize("outage", ["gateway down", "gateway.url broken"])
def test_an_outage_longer_than_lost_after_loses_no_instance(relay, deployment, outage):
    front = relay(deployment.gateway_port)
    gateway = {"listen": f"127.0.0.1:{deployment.gateway_port}", "url": f"http://127.0.0.1:{front.port}"}
    client = deployment.up({"lost_after": "6s"}, gateway=gateway)
    job = client.submit(f"sleep 10; echo survived; touch {deployment.folder}/ended")
    until(lambda: job.state == "running")
    if outage == "gateway down":
        deployment.kill("gateway")
    else:
        front.silent = True
        until(lambda: "Fix gateway.url" in str(deployment.store.pools.status().problems()))
    until((deployment.folder / "ended").exists)
    if outage == "gateway down":
        deployment.start("gateway")
    front.silent = False
    front.reset_open_connections()
    assert (job.wait(60).state, job.attempts, job.logs()) == ("succeeded", 1, b"survived\n")
    assert [each.state for each in deployment.instances()] == ["idle"]


def test_a_cut_off_agents_attempt_never_overlaps_the_next(deployment):
    pool = {"provider": "faulty", "faulty": {"folder": str(deployment.folder)}, "lost_after": "3s"}
    client = deployment.up(pool)
    ledger, hang = deployment.folder / "ledger", deployment.folder / "hang-terminate"
    # The first attempt ignores SIGTERM and writes for as long as it lives.
    first = f"trap '' TERM; while :; do echo 1 >> {ledger}; sleep 0.02; done"
    job = client.submit(
        f"if [ $EBBTIDE_ATTEMPT = 1 ]; then {first}; fi; for n in 1 2 3 4 5; do echo 2 >> {ledger}; sleep 0.1; done"
    )
    until(lambda: lines(ledger))
    [agent] = deployment.agents()
    hang.touch()
    try:
        agent.suspend()
        until(lambda: job.reason == "previous_attempt_alive")
        assert client.submit(["true"]).wait(60).state == "succeeded"
        written = len(lines(ledger))
        until(lambda: len(lines(ledger)) > written + 10)
        agent.resume()
        until(lambda: agent not in deployment.agents())
        assert (job.state, job.attempts) == ("queued", 1)
    finally:
        hang.unlink()
    assert (job.wait(60).state, job.attempts) == ("succeeded", 2)
    assert lines(ledger) == sorted(lines(ledger))
    assert lines(ledger).count("2") == 5


def test_a_killed_agents_job_is_ended_before_it_runs_again(deployment):
    client = deployment.up()
    pid_file = deployment.folder / "pid"
    # The first attempt drops its environment, marker and all.
    first = f"echo $$ > {pid_file}; exec env -i sleep 600"
    job = client.submit(f"[ -e {pid_file} ] || {{ {first}; }}; ps -o stat= -p $(cat {pid_file}) | grep -v Z; true")
    until(lambda: lines(pid_file) and job.state == "running")
    deployment.agents()[0].kill()
    assert (job.wait(60).state, job.attempts, job.logs()) == ("succeeded", 2, b"")
    assert deployment.instances()[0].reason == "instance_ended"


def test_a_shutdown_is_an_interruption_not_exit_143(deployment):
    client = deployment.up()
    job = client.submit("[ $EBBTIDE_ATTEMPT = 2 ] || { echo $$; exec sleep 600; }")
    pid = int(until(job.logs))
    [agent] = deployment.agents()
    os.kill(pid, signal.SIGTERM)
    until(lambda: not psutil.pid_exists(pid))
    agent.terminate()
    assert (job.wait(60).state, job.attempts) == ("succeeded", 2)
    own = client.submit("kill -TERM $$").wait(60)
    assert (own.state, own.exit_code, own.attempts) == ("failed", 143, 1)


def test_with_no_control_plane_timeouts_hold_and_instances_end_themselves(deployment):
    client = deployment.up({"abandon_after": "2s"})
    job = client.submit("echo $$; exec sleep 600", timeout="5s")
    pid = int(until(job.logs))
    assert client.submit(["true"]).wait(60).state == "succeeded"
    for name in ("gateway", "worker", "beat"):
        deployment.stop(name)
    until(lambda: len(deployment.agents()) == 1)
    until(lambda: not psutil.pid_exists(pid))
    deployment.start("gateway")
    assert (job.wait(60).state, job.reason) == ("failed", "timed_out")


def test_after_redis_is_emptied_old_instances_are_strays(deployment):
    client = deployment.up(sweeps={"reap": "500ms", "orphan_grace": "0s"})
    job = client.submit(["sleep", "600"])
    until(lambda: job.state == "running")
    [stray] = deployment.agents()
    deployment.store.connection.redis.flushall()
    until(lambda: "strays" in str(deployment.store.pools.status().as_json()))
    assert client.submit(["true"]).wait(60).state == "succeeded"
    assert [row["action"] for row in deployment.json("reap")] == ["kept: needs --strays"]
    assert [row["action"] for row in deployment.json("reap", "--strays", "--dry-run")] == ["would be removed"]
    assert stray in deployment.agents()
    assert [row["action"] for row in deployment.json("reap", "--strays")] == ["removed"]
    assert len(deployment.agents()) == 1


@pytest.mark.parametrize("skew", [600, -600])
def test_a_control_plane_whose_clock_is_ten_minutes_off_times_nothing_out_early(deployment, skew):
    (deployment.folder / "sitecustomize.py").write_text(
        f"import time\ntime.time = lambda now=time.time: now() + {skew}"
    )
    deployment.env["PYTHONPATH"] = str(deployment.folder)
    pool = {"setup": "sleep 1.5", "boot_timeout": "5m", "lost_after": "5m", "idle_timeout": "2s"}
    record = deployment.up(pool, sweeps={"reap": "500ms"}).submit(["sleep", "1.5"], timeout="5m").wait(60)
    deployment.await_empty_pool()
    [instance] = deployment.instances()
    assert (record.state, record.attempts, instance.reason) == ("succeeded", 1, "idle_timeout")
    assert (instance.terminated_at - record.finished_at).total_seconds() >= 2
