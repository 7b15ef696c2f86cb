"""What a named token can see and do through the service."""

import asyncio
import io
import tarfile
from collections import Counter
from itertools import product
from types import SimpleNamespace

import pytest

from ebbtide.errors import BadInput, Forbidden, InvalidJob, KeyConflict, NotFound, Unreachable
from ebbtide.model.access import OWNER, Caller
from ebbtide.model.jobs.selection import Selection
from ebbtide.model.tokens import TokenSpec
from ebbtide.service import Service
from ebbtide.service.jobs import JobService
from ebbtide.service.scoped import METHOD_RIGHTS
from ebbtide.storage.folder import FolderStorage
from ebbtide.store.tokens import Tokens
from ebbtide.workers.gateway.auth.guard import Guard
from ebbtide.workers.gateway.auth.tokens import MAX_AGE
from ebbtide.workers.gateway.http import HttpError
from tests.support.deployment import SMALL
from tests.support.dump import keys_with
from tests.support.task_messages import SPEC, task_message, traced

JOB = {"command": "true"}


@pytest.fixture
def service(rig, tmp_path):
    pool = {"provider": "cloud", "instance_types": [SMALL | {"price": 3600}]}
    rig.configure(pools={"default": pool, "other": pool}, default_pool="default")

    def service(name=None, scope="submit", *pools):
        caller = Caller(name, scope, frozenset(pools) or None) if name else OWNER
        return Service(rig.store, caller, lambda: FolderStorage(tmp_path))

    return service


def create(service, **fields):
    return service.tokens.create(TokenSpec.parse({"name": "ci", "scope": "submit", **fields}, BadInput))


def refusal(call, *args):
    with pytest.raises(BadInput) as caught:
        call(*args)
    return type(caught.value), str(caught.value)


def test_only_a_hash_is_stored_and_a_name_is_free_again_once_revoked_or_expired(rig, service):
    owner = service()
    first = create(owner, pools=["other", "other"], expires="1h")
    assert (keys_with(rig.redis, first.token[4:]), first.pools) == ([], ["other"])
    assert (first.expires_at - first.created_at).total_seconds() == 3600
    with pytest.raises(BadInput, match="there is a token ci"):
        create(owner)
    rig.now += 3600
    assert create(owner).token != first.token
    assert [(each.name, each.pools, each.expires_at) for each in owner.tokens.find()] == [("ci", None, None)]
    owner.tokens.revoke("ci")
    assert owner.tokens.find() == []
    with pytest.raises(NotFound, match="token list"):
        owner.tokens.revoke("ci")


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"name": "Owner"}, "deployment's own token"),
        ({"name": "a b"}, "not a valid name"),
        ({"scope": "owner"}, "unknown scope"),
        ({"scope": "sumbit"}, "did you mean 'submit'"),
        ({"pools": []}, "cannot be empty"),
        ({"pools": ["othr"]}, "did you mean 'other'"),
        ({"expires": "0s"}, "of no use"),
    ],
)
def test_a_wrong_token_is_not_created(service, fields, problem):
    with pytest.raises(BadInput, match=problem):
        create(service(), **fields)
    assert service().tokens.find() == []


def test_what_states_no_right_is_the_owners_alone(service, monkeypatch):
    monkeypatch.setattr(JobService, "added", lambda self: "done", raising=False)
    monkeypatch.setattr(Service, "added", lambda self: "done", raising=False)
    monkeypatch.setattr(Service, "added_part", property(lambda self: "done"), raising=False)
    calls = [lambda each: each.jobs.added(), lambda each: each.added(), lambda each: each.added_part.lower()]
    assert [call(service()) for call in calls] == ["done"] * 3
    for call in [*calls, lambda each: each.pools.shut_down(), lambda each: each.tokens.find()]:
        with pytest.raises(Forbidden, match="deployment's own token"):
            call(service("ops", "operate"))
    with pytest.raises(Forbidden):
        service("new", "a scope of a later release").jobs.get_many([])
    assert [name for name in METHOD_RIGHTS if not hasattr(getattr(service(), name[0]), name[1])] == []


@pytest.mark.parametrize("stranger", [("bob",), ("ops", "operate", "other")], ids=["submit", "another pool"])
def test_a_job_that_it_may_not_see_is_like_one_that_never_was(rig, service, stranger):
    alice, bob = service("alice"), service(*stranger)
    rig.store.tasks.publish("proj", {"": SPEC})
    [task] = rig.store.tasks.accept("proj", [task_message(rig.config, "task-1")])
    theirs = [alice.jobs.submit(JOB | {"name": "private"}).id, service().jobs.submit(JOB).id, task]
    own = bob.jobs.submit(JOB | {"pool": "other"}).id
    unknown = "f" * 16

    def outputs(id_):
        with bob.files.open_outputs(id_):
            pass

    for call in (
        bob.jobs.resolve,
        bob.jobs.get,
        bob.describe,
        outputs,
        lambda id_: bob.jobs.finished([own, id_]),
        lambda id_: bob.jobs.log_page(id_, None, 0),
        lambda id_: bob.jobs.select(Selection(), [id_], finished_too=True),
    ):
        kind, message = refusal(call, unknown)
        assert [refusal(call, id_) for id_ in theirs] == [(kind, message.replace(unknown, id_)) for id_ in theirs]
    assert [refusal(bob.jobs.resolve, name)[0] for name in ("task-1", theirs[0][:8])] == [NotFound] * 2
    assert (bob.jobs.get_many(theirs), bob.jobs.cancel(theirs), rig.states(theirs)) == ([], [], ["queued"] * 3)
    assert bob.jobs.select(Selection(), [], finished_too=True) == [own]
    assert [job.id for job in bob.jobs.page(Selection(), 10, None, newest_first=True)[0]] == [own]
    assert bob.jobs.page(Selection(text="private"), 10, None, newest_first=True)[0] == []
    assert [job.submitted_by for job in service("all", "read").jobs.get_many(theirs)] == ["alice", None, None]
    for agent in rig.boot():
        agent.sync({task: traced()})


def test_a_prefix_is_unique_among_the_jobs_that_it_may_see(rig, service):
    theirs, bob = rig.submit(100), service("bob")
    own = bob.jobs.submit(JOB).id
    assert any(id_[0] == own[0] for id_ in theirs)
    assert bob.jobs.resolve(own[0]) == own


def test_each_token_has_its_own_keys_also_after_a_rebuild(rig, service):
    callers = [service(), service("alice"), service("ops", "operate")]
    jobs = [{"command": f"echo {number}", "key": "k"} for number in range(3)]
    ids = [each.jobs.submit(job).id for each, job in zip(callers, jobs, strict=True)]
    assert len(set(ids)) == 3
    rig.redis.delete(rig.key("keys"))
    assert rig.store.indexes.mend("default")
    for each, job, id_ in zip(callers, jobs, ids, strict=True):
        assert each.jobs.submit(job) == (id_, False)
        assert list(each.jobs.check([job, job]).send()) == [[id_, id_]]
        with pytest.raises(KeyConflict, match=id_):
            each.jobs.check([JOB, JOB | {"key": "k"}])
        assert each.jobs.get(id_).key == "k"
    with pytest.raises(InvalidJob, match="NUL"):
        service().jobs.submit(JOB | {"key": "alice\0k"})


def test_an_upload_is_known_only_to_those_who_have_sent_it(rig, service):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("private"))
    sha256 = service("alice").files.put_upload([archive.getvalue()]).sha256
    unknown = "0" * 64

    def job(sha256):
        return JOB | {"pool": "other", "upload": [{"sha256": sha256, "dest": "."}]}

    for bob in (service("bob"), service("ops", "operate", "other")):
        assert bob.files.find_upload(sha256) is None
        for submit in (bob.jobs.submit, lambda fields, bob=bob: list(bob.jobs.check([fields]).send())):
            kind, message = refusal(submit, job(unknown))
            assert refusal(submit, job(sha256)) == (kind, message.replace(unknown, sha256))
        bob.files.put_upload([archive.getvalue()])
        assert bob.jobs.submit(job(sha256)).is_new
    rig.go_down()
    rig.advance(16 * 86400, step=8 * 86400)
    service().files.remove_unneeded()


@pytest.mark.parametrize("states", [(), ("terminated",)], ids=str)
def test_a_token_with_pools_finds_their_terminated_instances(rig, service, states):
    jobs = rig.submit() + rig.submit(pool="other")
    instances = {rig.instance(agent).pool: agent.instance for agent in rig.boot()}
    rig.store.jobs.cancel(jobs)
    rig.store.instances.operate("terminate", instances.values())
    rig.advance(10)
    found, _ = service("ops", "read", "other").instances.page(Selection(states=frozenset(states)), 10, "")
    assert [(each.id, each.state) for each in found] == [(instances["other"], "terminated")]


def test_a_token_with_pools_sees_and_changes_no_other(rig, service):
    rig.submit(2)
    rig.submit(pool="other")
    agents = {rig.instance(agent).pool: agent.instance for agent in rig.boot()}
    rig.advance(20)
    ops, theirs = service("ops", "operate", "other"), agents["default"]
    assert list(ops.pools.status().pools) == list(ops.pools.metrics()) == ["other"]
    assert {stage["pool"] for stage in ops.pools.stages()} == {"other"}
    assert [(each.running, each.instances) for each in (ops.pools.history()[-1], service().pools.history()[-1])] == [
        (1, 1),
        (3, 3),
    ]
    assert [(row.key, row.cost) for row in ops.cost.report().rows] == [("other", 20)]
    assert [each.id for each in ops.instances.page(Selection(), 10, "")[0]] == [agents["other"]]
    assert ops.instances.describe("in-").record.id == agents["other"]
    for call in (
        ops.describe,
        lambda id_: ops.instances.operate("drain", [id_]),
        lambda id_: ops.instances.hold([id_], 9),
    ):
        assert refusal(call, theirs)[0] is NotFound
    for call in (
        ops.pools.pause,
        ops.pools.resume,
        ops.pools.reset,
        ops.pools.timeline,
        ops.instances.find,
        lambda pool: ops.pools.override(pool, {"min_idle": 1}),
        lambda pool: ops.jobs.select(Selection(pool=pool), [], finished_too=True),
        lambda pool: ops.jobs.submit(JOB | {"pool": pool, "cpu": 100}),
        lambda pool: ops.jobs.check([JOB | {"pool": "other"}, JOB | {"pool": pool}]),
    ):
        for pool in ("default", "no-such-pool"):
            with pytest.raises(Forbidden, match=r"name one of its own: other$"):
                call(pool)
    for submit in (ops.jobs.submit, lambda job: ops.jobs.check([job])):
        with pytest.raises(Forbidden, match="pool 'default'"):
            submit(JOB)


def test_timelines_say_who(rig, service):
    ci, ops = service("ci"), service("ops", "operate")
    job = ci.jobs.submit(JOB).id
    [agent] = rig.boot()
    ops.instances.hold([agent.instance], 60)
    ops.jobs.cancel([job])
    ops.pools.override("default", {"max_instances": 3})
    service().pools.pause("default")
    ops.pools.resume("default")
    rig.settle()
    timeline = ci.describe(job).timeline
    assert (timeline[0].message, timeline[-1].message) == (
        "Token ci submitted the job.",
        "By token ops: The job was cancelled.",
    )
    assert "Token ops holds it." in [event.message for event in ops.describe(agent.instance).timeline]
    assert [(event.state, event.message) for event in ops.pools.timeline("default")] == [
        ("open", "Token ops set max_instances to 3."),
        ("paused", "An operator paused it."),
        ("open", "Token ops resumed it."),
    ]


def test_a_gateways_callers_share_its_reads_and_a_named_token_fails_closed(rig, service, monkeypatch):
    token, guard, reads = create(service()).token, Guard("the deployment's", rig.store), []
    read = Tokens.read
    monkeypatch.setattr(Tokens, "read", lambda *args: reads.append(args) or read(*args))
    hung_up = {"client": ("192.0.2.1", 1), "state": {"connection": SimpleNamespace(is_closed=True)}}

    async def names(*tokens):
        results = await asyncio.gather(*(guard.admit_token(hung_up, each) for each in tokens), return_exceptions=True)
        return Counter(each.status if isinstance(each, HttpError) else each and each.caller.name for each in results)

    def outage(*_):
        raise Unreachable("Redis is away")

    async def main():
        assert await names(token) == {"ci": 1}
        await asyncio.sleep(MAX_AGE)
        assert await names(*(f"ebt_{n}" for n in range(600)), token) == {None: 500, 503: 100, "ci": 1}
        assert len(reads) == 2
        monkeypatch.setattr(Tokens, "read", outage)
        await asyncio.sleep(MAX_AGE)
        assert await names(token, "the deployment's") == {503: 1, "owner": 1}

    asyncio.run(main())


@pytest.mark.parametrize("stranger", [("bob",), ("ops", "operate", "other")], ids=["submit", "another pool"])
def test_it_neither_depends_on_nor_reruns_a_job_that_it_may_not_see(rig, service, stranger):
    alice, bob, unknown = service("alice"), service(*stranger), "f" * 16
    theirs = alice.jobs.submit(JOB | {"outputs": ["out"]}).id
    alice.jobs.cancel([theirs])
    calls = [lambda id_: bob.jobs.rerun([id_], {}), lambda id_: bob.jobs.rerun_matching(Selection(), [id_], {})]
    for field in ("after", "after_any", "inputs"):
        calls.append(lambda id_, field=field: bob.jobs.submit(JOB | {"pool": "other", field: [id_]}))
        calls.append(lambda id_, field=field: bob.jobs.check([JOB | {"pool": "other", "count": 2, field: [id_]}]))
    for call, length in product(calls, (16, 8)):
        kind, message = refusal(call, unknown[:length])
        assert refusal(call, theirs[:length]) == (kind, message.replace(unknown[:length], theirs[:length]))
    assert bob.jobs.rerun_matching(Selection(states=frozenset(["cancelled"])), [], {}) == []
    assert [job.submitted_by for job in alice.jobs.get_many(alice.jobs.rerun([theirs], {}))] == ["alice"]


def test_a_rerun_leads_to_none_of_anothers_jobs(rig, service):
    alice, owner = service("alice"), service()
    parent = alice.jobs.submit(JOB).id
    child = owner.jobs.submit(JOB | {"after": [parent], "pool": "other"}).id
    assert service("reader", "read", "other").describe(child).waits_for == []
    alice.jobs.cancel([parent])
    [second] = alice.jobs.rerun([parent], {})
    assert rig.job(child).rerun_as is None
    alice.jobs.cancel([second])
    owner.jobs.cancel(owner.jobs.rerun([second], {}))
    with pytest.raises(Forbidden, match=f"somebody else has rerun job {second}"):
        alice.jobs.rerun([parent], {})
