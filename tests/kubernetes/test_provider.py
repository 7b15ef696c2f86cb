"""The provider against a real API server and controllers, under the Role in deploy/."""

import threading
from dataclasses import replace

import httpx
import pytest
import yaml

from ebbtide.model.config.pool import InstanceType
from ebbtide.model.launch import Assignment, Launch
from ebbtide.model.resources import Shape
from ebbtide.providers.base import BadCredentials, NotNow, OverQuota, ProviderError, Refused, Teardown, Throttled
from ebbtide.providers.kubernetes import api
from ebbtide.providers.kubernetes.access import PERMISSIONS, missing_permissions
from tests.support.contract import OWNER, Contract, listed, remove, request_for
from tests.support.kubernetes.namespace import ROLE
from tests.support.kubernetes.proxy import status
from tests.support.waiting import until

pytestmark = pytest.mark.xdist_group("kubernetes")


def start(provider, command, key="la-1", **fields):
    attempt = Assignment(key, 1, "in-1", command, **fields)
    launch = Launch(key, key, OWNER, "default", InstanceType.of(Shape(10)), 1, {}, assignment=attempt)
    [name] = provider.launch(provider.prepare(launch))
    return name


def seen(provider, name):
    return provider.observe(OWNER, "default")[name]


def await_running(provider, *names):
    until(lambda: all(seen(provider, name).started_ago is not None for name in names))


def output(provider, name):
    return b"".join(data for data, _ in provider.output(name, None))


def is_create(request):
    return request.method == "POST"


class TestContract(Contract):
    @pytest.fixture(params=[None, "0s"], ids=["no-ttl", "ttl"])
    def provider(self, namespace, request):
        return namespace.provider(ttl_after_finished=request.param)


def test_a_create_whose_reply_is_lost_is_found_even_with_the_quota_full(namespace):
    namespace.set_quota({"count/jobs.batch": "1"})
    provider = namespace.provider(proxied=True)
    request = request_for(provider)
    namespace.proxy.once(is_create, lambda request, send: send(request) and None)
    with pytest.raises(ProviderError) as raised:
        provider.launch(request)
    assert not isinstance(raised.value, Refused | NotNow)
    assert provider.replay(request) == provider.launch(request) == listed(provider)
    with pytest.raises(OverQuota, match="exceeded quota"):
        provider.launch(request_for(provider, key="la-2"))


def test_each_answer_to_a_create_gets_its_response_and_the_sdk_repeats_nothing(namespace):
    provider = namespace.provider(proxied=True)
    request = request_for(provider)
    for answer, kind in [
        (httpx.Response(429, content="Too many requests"), Throttled),
        (status(409, 'Operation cannot be fulfilled on resourcequotas "q"', "Conflict"), Throttled),
        (status(403, "status unknown for quota: q"), Throttled),
        (status(401, "Unauthorized"), BadCredentials),
        (status(403, 'User "system:anonymous" cannot create resource "jobs"'), BadCredentials),
        (status(403, "namespace x is being terminated"), Refused),
    ]:
        namespace.proxy.once(is_create, lambda *_, answer=answer: answer)
        with pytest.raises(kind):
            provider.launch(request)
    namespace.proxy.once(lambda _: True, lambda *_: None)
    with pytest.raises(ProviderError, match="failed"):
        provider.listing("prod")
    assert namespace.jobs() == []


def test_a_missing_permission_or_namespace_is_named(namespace, cluster):
    provider = namespace.provider()
    request = request_for(provider)
    rules = [{"apiGroups": [""], "resources": ["namespaces", "pods", "pods/log", "events"], "verbs": ["*"]}]
    role = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace.name}/roles/ebbtide"
    cluster.call("PATCH", role, {"rules": [*rules, {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["list"]}]})
    until(lambda: "create jobs" in missing_permissions(provider._api, PERMISSIONS))
    with pytest.raises(Refused, match=r"may not: create jobs, get jobs, patch jobs, delete jobs\. .*role\.yaml"):
        provider.check_access("prod")
    with pytest.raises(Refused, match=r"cannot create resource .*role\.yaml"):
        provider.launch(request)
    # An earlier call may have made the Job, and this account cannot find out.
    with pytest.raises(ProviderError) as raised:
        provider.replay(request)
    assert not isinstance(raised.value, Refused)
    nowhere = namespace.provider(kubeconfig=str(cluster.kubeconfig), namespace="nowhere")
    for call in (lambda: nowhere.check_access("prod"), lambda: request_for(nowhere)):
        with pytest.raises(Refused, match=r'"nowhere" not found\. Create it'):
            call()


def test_doctor_checks_exactly_the_permissions_of_the_role():
    [role] = [each for each in yaml.safe_load_all(ROLE.read_text()) if each["kind"] == "Role"]
    assert [(*r["apiGroups"], *r["resources"], tuple(r["verbs"])) for r in role["rules"]] == list(PERMISSIONS)


def test_the_cluster_judges_the_template_before_any_job_needs_it(namespace):
    with pytest.raises(Refused, match="dnsPolicy"):
        namespace.provider(pod={"dnsPolicy": "Sometimes"}).check_access("prod")
    assert namespace.jobs() == []


def test_the_place_is_the_namespace_by_whatever_address(namespace, cluster):
    other = namespace.provider(kubeconfig=str(cluster.kubeconfig), namespace="default")
    assert namespace.provider().place == namespace.provider(proxied=True).place != other.place


def test_a_cluster_that_cannot_be_reached_has_certainly_launched_nothing(namespace):
    provider = namespace.provider(proxied=True)
    request = request_for(provider)
    namespace.proxy.close()
    with pytest.raises(NotNow, match="Cannot connect"):
        provider.launch(request)
    with pytest.raises(BadCredentials, match="no kubeconfig at"):
        namespace.provider(kubeconfig=f"{namespace.kubeconfig}-typo")


def test_inside_a_pod_it_uses_the_service_account(namespace, cluster, tmp_path, monkeypatch):
    files = {"token": namespace.token() + "\n", "namespace": namespace.name, "ca.crt": cluster.authority.read_text()}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    server = httpx.URL(cluster.server)
    monkeypatch.setattr(api, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", server.host)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port or 443))
    assert namespace.provider(kubeconfig=None).place == namespace.provider().place


def test_a_listing_that_expires_starts_again_and_observing_costs_the_same_for_any_number(namespace, monkeypatch):
    provider = namespace.provider(proxied=True)
    names = sorted(start(provider, "sleep 120", f"la-{n}") for n in range(5))
    await_running(provider, *names)
    namespace.proxy.requests.clear()
    provider.observe(OWNER, "default")
    assert len(namespace.proxy.requests) == 2

    monkeypatch.setattr(api, "PAGE_SIZE", 2)
    expired = status(410, "The provided continue parameter is too old", "Expired")
    namespace.proxy.once(lambda request: "continue" in request.url.params, lambda *_: expired)
    assert sorted(provider.observe(OWNER, "default")) == names
    namespace.proxy.handle = lambda request, send: expired if "continue" in request.url.params else send(request)
    with pytest.raises(ProviderError, match="kept expiring"):
        provider.listing("prod")


def test_a_finished_job_waits_for_its_ttl_and_lists_as_gone(namespace):
    provider = namespace.provider(ttl_after_finished="10m", proxied=True)
    name = start(provider, "exit 3")
    assert until(lambda: seen(provider, name).ending).exit_code == 3
    assert namespace.jobs()[0]["spec"]["ttlSecondsAfterFinished"] >= 86400
    for _ in range(2):
        remove(provider, {name: OWNER})
    assert namespace.jobs()[0]["spec"]["ttlSecondsAfterFinished"] == 600
    assert [each.gone for each in provider.listing("prod")] == [True]
    assert provider.observe(OWNER, "default") == {}
    assert [each.method for each in namespace.proxy.requests if each.method != "GET"] == ["POST", "PATCH"]


def test_how_an_attempt_ended_outlasts_its_pod(namespace, cluster):
    provider = namespace.provider()
    commands = {"good": "true", "bad": "exit 4", "evicted": "sleep 120", "deleted": "sleep 120"}
    names = {key: start(provider, command, key) for key, command in commands.items()}
    await_running(provider, *names.values())
    until(lambda: sum(bool(job["status"].get("conditions")) for job in namespace.jobs()) == 2)
    namespace.evict(*namespace.pods("evicted"))
    for key in ("good", "bad", "deleted"):
        cluster.call("DELETE", f"{namespace.path}/pods/{namespace.pods(key)[0]['metadata']['name']}")
    until(lambda: not namespace.pods())
    endings = [until(lambda name=name: seen(provider, name).ending) for name in names.values()]
    assert [each.kind for each in endings] == ["exited", "exited", "stopped", "stopped"]
    assert [each.exit_code for each in endings[:2]] == [0, 4]
    assert output(provider, names["good"]) == b""
    assert namespace.pods() == []


def test_the_kubelet_enforces_the_timeout_alone_and_keeps_the_log(namespace):
    provider = namespace.provider(pool={"boot_timeout": "2s"})
    name = start(provider, "echo begun; sleep 120", timeout=1)
    assert until(lambda: seen(provider, name).ending).kind == "timed_out"
    assert output(provider, name) == b"begun\n"


def test_a_partitioned_node_confirms_nothing(namespace, cluster):
    if not cluster.kubelet:
        pytest.skip("only the stand-in can be cut off")
    provider = namespace.provider(ttl_after_finished="0s")
    name = start(provider, "echo begun; sleep 120")
    until(lambda: output(provider, name))
    cluster.kubelet.partitioned.add(namespace.name)
    namespace.evict(*namespace.pods())
    assert seen(provider, name).ending is None
    for _ in range(2):
        assert provider.terminate({name: OWNER}) == {name: Teardown.GOING}
    until(lambda: not output(provider, name))
    assert listed(provider) == [name]
    cluster.kubelet.partitioned.clear()
    remove(provider, {name: OWNER})
    assert namespace.pods() == []


def test_pods_that_a_careless_delete_left_running_are_listed_and_removed(namespace):
    provider = namespace.provider()
    name = start(provider, "sleep 120")
    await_running(provider, name)
    namespace.delete_job(name, "Orphan")
    until(lambda: not namespace.jobs())
    assert [bool(each.ended) for each in provider.listing("prod")] == [True]
    remove(provider, {name: replace(OWNER, store_id="store-2")})
    assert len(namespace.pods()) == 1
    remove(provider, {name: OWNER})
    assert namespace.pods() == []


def test_a_job_that_someone_is_deleting_is_not_taken_as_interrupted(namespace, cluster):
    provider = namespace.provider()
    name = start(provider, "sleep 120")
    await_running(provider, name)
    pod = f"{namespace.path}/pods/{namespace.pods()[0]['metadata']['name']}"
    cluster.call("PATCH", pod, {"metadata": {"finalizers": ["example.com/slow"]}})
    try:
        namespace.delete_job(name, "Foreground")
        assert until(lambda: seen(provider, name).ending).kind == "result_unknown"
    finally:
        cluster.call("PATCH", pod, {"metadata": {"finalizers": None}})


def test_a_slow_delete_is_sent_once_and_holds_up_no_other(namespace):
    provider, go_on = namespace.provider(proxied=True), threading.Event()
    slow, quick = (start(provider, "sleep 120", key) for key in ("la-1", "la-2"))

    def is_slow(request):
        return request.method == "DELETE" and slow in request.url.path

    namespace.proxy.once(is_slow, lambda request, send: go_on.wait() and send(request))
    try:
        owners = dict.fromkeys((slow, quick), OWNER)
        until(lambda: provider.terminate(owners) == {slow: Teardown.GOING, quick: Teardown.GONE})
    finally:
        go_on.set()
    # A listing from just before the delete arrives would rightly be followed by another delete.
    namespace.await_empty()
    remove(provider, owners)
    assert len(list(filter(is_slow, namespace.proxy.requests))) == 1


@pytest.mark.parametrize("cleanly", [True, False])
def test_a_log_stream_that_is_cut_resumes_where_it_stopped(namespace, cleanly):
    provider = namespace.provider(proxied=True)
    # containerd 1.6 drops the end of a burst that is written just before the exit.
    name = start(provider, "seq 30000; printf 'caf\\351\\n'" + ("" if namespace.cluster.kubelet else "; sleep 2"))
    until(lambda: seen(provider, name).ending)

    def cut(request, send):
        whole = send(request).content
        extensions = {} if cleanly else {"promised": len(whole)}
        return httpx.Response(200, content=whole[: len(whole) * 2 // 3], extensions=extensions)

    namespace.proxy.once(lambda request: request.url.path.endswith("/log"), cut)
    pieces = []
    if not cleanly:
        with pytest.raises(ProviderError):
            pieces.extend(provider.output(name, None))
    pieces.extend(provider.output(name, None if cleanly else pieces[-1][1]))
    assert b"".join(data for data, _ in pieces) == b"".join(b"%d\n" % n for n in range(1, 30001)) + b"caf\xe9\n"
