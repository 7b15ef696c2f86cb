"""What only a client that goes through the gateway meets: restarts, proxies, certificates and wrong settings."""

import json
import select
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import pytest
import trustme

from ebbtide import Client, ConfigError, Forbidden, InvalidJob, Unavailable
from ebbtide.client.remote import gateway, jobs, submitting, waiting
from ebbtide.errors import BadInput
from ebbtide.model.jobs.selection import Selection
from tests.remote.test_both_ways import CLOSED, command
from tests.support.servers import free_port

pytestmark = pytest.mark.xdist_group("remote")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        if answer := self.server.answer(self, self.rfile.read(int(self.headers["Content-Length"]))):
            status, body, headers = answer
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
        else:
            self.close_connection = True

    def do_CONNECT(self):
        """Every host is the one that the test names."""
        with socket.create_connection(("127.0.0.1", self.server.answer(self))) as onward, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {onward: self.connection, self.connection: onward}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        self.close_connection = True

    def log_message(self, *_):
        pass


@contextmanager
def server(answer, certificate=None):
    """Yields its port. `answer` gives a status, a body and headers, or None to hang up."""
    with ThreadingHTTPServer(("127.0.0.1", free_port()), Handler) as listening:
        listening.answer = answer
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            listening.socket = context.wrap_socket(listening.socket, server_side=True)
        threading.Thread(target=listening.serve_forever, args=[0.02]).start()
        try:
            yield listening.server_port
        finally:
            listening.shutdown()


def passed_on(served, request, body):
    """As by a proxy that serves the gateway under /prefix."""
    headers = {name: request.headers[name] for name in ("Authorization", "Idempotency-Key") if name in request.headers}
    assert request.path.startswith("/prefix/v1/")
    answer = served.api.post(request.path.removeprefix("/prefix"), content=body, headers=headers)
    return answer.status_code, answer.content, {}


def test_a_request_whose_answers_are_lost_queues_its_jobs_once(served, laptop, monkeypatch):
    tries, job = count(), CLOSED | {"name": "lost answers"}

    def lossy(request, body):
        answer = passed_on(served, request, body)
        # So that a resent rerun finds its own reruns finished.
        served.store.jobs.cancel(queued())
        return [None, (504, b"<h1>Gateway Time-out</h1>", {}), answer][next(tries) % 3]

    def queued():
        return served.api.post("/v1/jobs/select", json={"name": "lost *"}).json()["ids"]

    with server(lossy) as port:
        laptop("gateway")
        monkeypatch.setenv("EBBTIDE_TOKEN", command("token", "create", "resender", "--scope", "submit")[1])
        monkeypatch.setenv("EBBTIDE_URL", f"http://127.0.0.1:{port}/prefix/")
        with Client() as client:
            one = client.submit(**job)
            batch = client.submit_many([job | {"count": 250}, CLOSED | {"name": "lost child", "after": job["name"]}])
            ids = [each.id for each in (one, *batch, one.rerun(cpu=0.5))]
            assert (next(tries), queued()) == (12, ids)
            tries = count()
            reruns = client._service.jobs.rerun_matching(Selection(name="lost *"), (), {})
    assert (len(reruns), sorted(queued())) == (252, sorted(ids + reruns))
    served.api.delete("/v1/tokens/resender")


def test_waits_follows_and_submits_outlast_the_gateway(served, laptop):
    (gate, opened), options = served.gate("restart"), laptop("gateway")
    running = served.spawn("run", "--name", "outlasts", "--shell", f"echo before; {gate}; echo after", **options)
    assert running.stdout.readline() == b"before\n"
    with Client() as client, ThreadPoolExecutor() as threads:
        [id_] = served.api.post("/v1/jobs/select", json={"name": "outlasts"}).json()["ids"]
        waited = threads.submit(client.get(id_).wait, 120)
        served.kill("gateway")
        submitted = threads.submit(client.submit, "true")
        opened.touch()
        served.start_gateway()
        assert [waited.result().state, submitted.result().wait(60).state] == ["succeeded"] * 2
    assert (running.stdout.read(), running.wait(60)) == (b"after\n", 0)


def test_a_private_ca_and_a_proxy(served, tmp_path, monkeypatch):
    ca, tunnels = trustme.CA(), []
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")

    def tunnel(request):
        tunnels.append((request.path, request.headers["Proxy-Authorization"]))
        return port

    certificate = ca.issue_cert("127.0.0.1", "gateway.invalid")
    with server(lambda *asked: passed_on(served, *asked), certificate) as port, server(tunnel) as proxy:
        monkeypatch.setenv("https_proxy", f"http://me:p%40ss@127.0.0.1:{proxy}")
        monkeypatch.setenv("no_proxy", "other.invalid")
        direct = {"url": f"https://127.0.0.1:{port}/prefix", "token": served.token}
        with pytest.raises(Unavailable, match=r"cannot trust the gateway.*EBBTIDE_CA"):
            Client(**direct).submit(**CLOSED)
        with Client(**direct, ca=tmp_path / "ca.pem") as client:
            job = client.submit(**CLOSED)
        monkeypatch.setenv("EBBTIDE_CA", str(tmp_path / "ca.pem"))
        with Client(url="https://gateway.invalid/prefix", token=served.token) as client:
            assert client.get(job.id).cancel()
    assert tunnels == [("gateway.invalid:443", "Basic bWU6cEBzcw==")]


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        ((200, b"<html>", {}), Unavailable, "not in JSON"),
        ((404, b"[]", {}), Unavailable, "not in JSON"),
        ((308, b"", {"Location": "https://127.0.0.1/"}), Unavailable, "redirects to https://127.0.0.1/"),
        ((422, b'{"error": "unknown key", "field": "start_in"}', {}), Unavailable, "Upgrade it"),
        ((413, b"<html>", {}), BadInput, "size"),
        ((403, b"<html>", {}), Forbidden, "403"),
        ((403, b'{"error": {"code": 403}}', {}), Forbidden, "403"),
        (None, Unavailable, "cannot reach the gateway.*may have been queued"),
    ],
)
def test_what_is_not_a_gateway_of_this_release(monkeypatch, answer, kind, message):
    monkeypatch.setattr(gateway, "_PATIENCE_AT_FIRST", 0)
    with server(lambda *_: answer) as port, pytest.raises(kind, match=message):
        Client(url=f"http://127.0.0.1:{port}", token="a").submit("true")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "127.0.0.1:8470", "token": "a"}, "url: expected a gateway's address"),
        ({"url": "http://me:secret@127.0.0.1", "token": "a"}, "url: expected a gateway's address, like [^ ]*$"),
        ({"url": "http://127.0.0.1:port", "token": "a"}, "url: expected"),
        ({"url": "", "token": "a"}, "url: expected"),
        ({"url": "http://127.0.0.1"}, "EBBTIDE_TOKEN: url needs a token"),
        ({"url": "http://127.0.0.1", "token": "a\nb"}, "token: it has characters"),
        ({"url": "https://127.0.0.1", "token": "a", "ca": "no-such.pem"}, "ca: cannot read a certificate"),
        ({"token": "a"}, "EBBTIDE_URL: expected"),
        ({"url": "http://127.0.0.1", "token": "a", "redis_url": "redis://127.0.0.1"}, "not both"),
    ],
)
def test_wrong_settings(settings, message):
    with pytest.raises(ConfigError, match=message):
        Client(**settings)


def test_a_wrong_token_is_refused_and_a_redis_url_that_is_given_wins(served, laptop, monkeypatch):
    laptop("gateway")
    monkeypatch.setenv("EBBTIDE_TOKEN", "wrong")
    with pytest.raises(Forbidden, match="refused the token"):
        Client().submit(**CLOSED)
    assert Client(served.redis.url).submit(**CLOSED).cancel()
    assert Client(token=f"{served.token}\n").submit(**CLOSED).cancel()


def test_a_token_that_only_submits_runs_a_batch(served, laptop, monkeypatch):
    options = laptop("gateway")
    token = command("token", "create", "submitter", "--scope", "submit")[1]
    monkeypatch.setenv("EBBTIDE_TOKEN", token)
    options["env"] |= {"EBBTIDE_TOKEN": token}
    ids = served.cli("run", "--count", "2", "--", "true", **options).stdout.split()
    assert [job["id"] for job in json.loads(command("wait", "--json", "--since", "1h")[1])] == ids
    assert command("status")[0] is Forbidden
    served.api.delete("/v1/tokens/submitter")


@pytest.mark.parametrize("name", ["down", "doctor", "reap"])
def test_a_command_that_needs_redis_says_so(laptop, tmp_path, name):
    laptop("gateway")
    kind, message = command(name)
    assert (kind, f"`ebbtide {name}` needs Redis" in message, list(tmp_path.iterdir())) == (BadInput, True, [])


def test_more_jobs_than_one_request_takes(served, laptop, monkeypatch):
    laptop("gateway")
    for module in (jobs, waiting):
        monkeypatch.setattr(module, "MAX_IDS", 2)
    monkeypatch.setattr(submitting, "MAX_BATCH_BODY_BYTES", 200)
    with Client() as client, ThreadPoolExecutor() as threads:
        with pytest.raises(InvalidJob, match="the first 5 jobs of this one; split it"):
            client.submit_many([CLOSED] * 6)
        ids = [job.id for job in client.submit_many([CLOSED] * 5)]
        ended = threads.submit(lambda: [each.id for each in client.as_completed(ids, 60)])
        assert command("cancel", *ids)[1].split() == ids
        assert sorted(ended.result()) == sorted(ids)
