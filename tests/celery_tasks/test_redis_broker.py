"""What is particular to a Redis broker."""

import json
import socket
import ssl
import subprocess
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from redis import Redis

from ebbtide.apps.application import Application
from ebbtide.apps.brokers.connection import connected
from ebbtide.model.config.broker import Broker
from ebbtide.workers.supervisor.redis_program import redis_program
from tests.support.servers import RedisServer, certificates, free_port
from tests.support.waiting import until


def test_what_a_killed_worker_held_comes_back_once_and_a_stock_workers_is_left_alone(intakes, redis_broker):
    celery = intakes.configure(redis_broker.url)
    application = Application(intakes.name, intakes.config)
    of_stock_worker = celery.send_task("t")
    with celery.connection_for_read() as stock, connected(application.settings) as connection:
        stock.default_channel.basic_get(intakes.queue)
        sent = [celery.send_task("t", [n]) for n in range(4)]
        redis = Redis.from_url(redis_broker.url)
        redis.zadd("unacked_index", dict.fromkeys(redis.hkeys("unacked"), 0))
        # The first was stored just before the kill.
        first = redis.lindex(intakes.queue, -1)
        assert len(application.source(connection).take(10, 0)) == 4
        redis.lpush(intakes.queue, first)
        intakes.start()
        intakes.jobs(4)
        until(lambda: not redis.keys("ebbtide.*unacked*"))
        assert [job.labels["celery.task_id"] for job in intakes.jobs()] == [each.id for each in sent]
        [held] = redis.hvals("unacked")
        assert of_stock_worker.id.encode() in held
        intakes.stop()


def test_garbage_fails_as_jobs_and_odd_ids_work(intakes, redis_broker):
    celery = intakes.configure(redis_broker.url)
    bad_body = {"headers": {"task": "t", "id": "i"}, "properties": {"body_encoding": "base64"}, "body": "a"}
    garbage = [b"", b"\xff\xfe\xfd", b"[1]", b"{}", b"[" * 100_000, b'{"properties": 1}', json.dumps(bad_body)]
    garbage += [b'{"properties": {}, "headers": 1}', b'{"properties": {}, "headers": {"task": "t", "id": "\\ud800"}}']
    garbage += [b'{"properties": {"a": %b}}' % (b"[" * depth + b"]" * depth) for depth in range(900, 1000)]
    garbage += [json.dumps({"properties": {}, "headers": {"task": "t", "id": "j", "a": "x" * 2**20}})]
    with Redis.from_url(redis_broker.url) as redis:
        redis.lpush(intakes.queue, *garbage)
    odd = [celery.send_task("t", task_id=uuid.UUID(int=1)), celery.send_task("t", task_id=7, argsrepr="\udc80")]
    intakes.start()
    assert [intakes.job(each).state for each in odd] == ["queued", "queued"]
    failed = intakes.jobs()[:-2]
    assert [(job.state, job.reason) for job in failed] == [("failed", "invalid_message")] * len(garbage)
    assert "not the JSON object" in failed[0].message and "base64" in failed[6].message
    assert "1 MiB" in failed[-1].message and failed[-1].labels["celery.task_id"] == "j"


def test_whatever_its_headers_hold_a_message_becomes_a_job(intakes, redis_broker):
    intakes.configure(redis_broker.url)
    intakes.start()
    odd = st.sampled_from(["", "\ud800", "a\0", "x" * 2000, "1Gi", "9" * 30, "2030-01-01", "0001-01-01T00:00+05:00"])
    scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | odd
    keys = odd | st.sampled_from(["__type__", "__value__", "cpu", "memory", "gpus", "timeout", "priority", "labels"])
    values = st.recursive(
        scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=4
    )
    names = st.sampled_from(["task", "id", "eta", "expires", "ebbtide", "stamps", "stamped_headers", "shadow"])
    properties = st.sampled_from(["correlation_id", "delivery_info", "priority", "body_encoding"])
    sent = []

    @settings(max_examples=300)
    @given(st.dictionaries(names, values, max_size=2), st.dictionaries(properties, values, max_size=1))
    def collect(headers, properties):
        tag = str(len(sent))
        envelope = {"headers": {"task": "t", "id": tag} | headers, "properties": properties | {"delivery_tag": tag}}
        sent.append(json.dumps(envelope))

    collect()
    with Redis.from_url(redis_broker.url) as redis:
        redis.lpush(intakes.queue, *sent)
    assert {job.state for job in intakes.jobs(len(sent))} >= {"queued", "failed"}


@pytest.mark.parametrize(
    ("strategy", "order"),
    [("round_robin", [{"a0", "b0"}, {"a1"}, {"b5"}]), ("priority", [{"a0"}, {"b0"}, {"a1"}, {"b5"}])],
)
def test_priorities_are_a_stock_workers_with_a_prefix_and_other_steps(intakes, redis_broker, strategy, order):
    options = {"global_keyprefix": "p:", "sep": ":", "priority_steps": [0, 1, 5], "queue_order_strategy": strategy}
    shared = {"broker_transport_options": options}
    celery = intakes.configure(redis_broker.url, queues=["a", "b"], sender=shared, **shared)
    intakes.start()
    intakes.await_control(celery)
    for name, priority in {"b5": 9, "a1": 4, "b0": 0, "a0": None}.items():
        intakes.job(celery.send_task(name, queue=name[0], priority=priority))
    jobs = intakes.jobs()
    levels = sorted({job.priority for job in jobs}, reverse=True)
    assert [{job.name for job in jobs if job.priority == level} for level in levels] == order
    with Redis.from_url(redis_broker.url) as redis:
        assert redis.keys() == redis.keys("p:*")


def test_an_outage_is_shown_without_the_password_and_ends(intakes, tmp_path):
    broker = RedisServer(tmp_path / "b", "--requirepass", "hunter2", url="redis://:hunter2@127.0.0.1:{port}/0")
    try:
        celery = intakes.configure(broker.url)
        intakes.start()
        intakes.job(celery.send_task("t"))
        broker.kill()
        problem = until(intakes.problem)
        assert f"redis://127.0.0.1:{broker.port}/0" in problem and "hunter2" not in problem
        broker.start()
        intakes.job(celery.send_task("t"))
        intakes.await_control(celery)
        until(lambda: intakes.problem() is None)
        intakes.stop()
    finally:
        broker.kill()


def test_a_full_broker_is_still_emptied(intakes, redis_broker):
    celery = intakes.configure(redis_broker.url, max_queued=1)
    sent = [celery.send_task("t") for _ in range(3)]
    with Redis.from_url(redis_broker.url) as redis:
        redis.config_set("maxmemory", 1)
    intakes.start()
    for each in sent:
        intakes.job(each)
        intakes.store.tasks.revoke(intakes.name, [each.id])


def test_tls_behind_sentinels(intakes, tmp_path):
    files, port = certificates(tmp_path), free_port()
    tls = ["--tls-cert-file", files["cert"], "--tls-key-file", files["key"], "--tls-auth-clients", "no"]
    with ExitStack() as stack:
        primary = RedisServer(tmp_path / "primary", "--tls-port", port, *tls, durable=False)
        stack.callback(primary.kill)
        sentinel = start_sentinel(stack, tmp_path / "sentinel", port, files["ca"])
        options = {"master_name": "main", "sentinel_kwargs": {"password": "hunter2"}}
        shared = {"broker_transport_options": options}
        verified = {"ssl_ca_certs": files["ca"], "ssl_cert_reqs": ssl.CERT_REQUIRED}
        url = f"sentinel://127.0.0.1:{free_port()}/0;sentinel://127.0.0.1:{sentinel}/0"
        shared |= {"broker_use_ssl": verified}
        celery = intakes.configure(url, sender=shared, **shared)
        intakes.start()
        assert intakes.job(celery.send_task("t")).state == "queued"
        intakes.await_control(celery)
        intakes.stop()

        intakes.configure(f"rediss://127.0.0.1:{port}/0?ssl_cert_reqs=required")
        intakes.start()
        assert "CERTIFICATE_VERIFY_FAILED" in until(intakes.problem)
        intakes.stop()
        assert intakes.problem() is None


def start_sentinel(stack, folder, primary_port, ca):
    folder.mkdir()
    port = free_port()
    lines = ["bind 127.0.0.1", f"port {port}", "requirepass hunter2", "tls-replication yes", f"tls-ca-cert-file {ca}"]
    lines += [f"tls-cert-file {folder.parent / 'cert.pem'}", f"tls-key-file {folder.parent / 'key.pem'}"]
    (folder / "conf").write_text("\n".join([*lines, f"sentinel monitor main 127.0.0.1 {primary_port} 1\n"]))
    command = [redis_program(), folder / "conf", "--sentinel"]
    process = stack.enter_context(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL))
    stack.callback(process.kill)
    until(lambda: is_listening(port))
    return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_closing_a_connection_gives_the_process_no_default_timeout(redis_broker, monkeypatch):
    timeouts = []
    monkeypatch.setattr("socket.setdefaulttimeout", timeouts.append)
    with connected(Broker(broker_url=redis_broker.url)) as connection:
        assert connection.connected
    assert not any(timeouts)
