"""`rm`: nothing of a job stays in Redis or in the storage."""

import base64
import io
import tarfile
from dataclasses import replace

import pytest

from ebbtide.errors import BadInput, NotFound
from ebbtide.model.access import OWNER, Caller
from ebbtide.model.jobs.selection import Selection
from ebbtide.service import Service, removing
from ebbtide.storage.folder import FolderStorage
from ebbtide.store.schema import SUMMARY_BLOCK
from tests.support.deployment import LARGE
from tests.support.dump import keys_with
from tests.support.kubernetes.agentless import Attempts
from tests.support.pipelines import submit
from tests.support.puppet import result
from tests.support.task_messages import SPEC, task_message, traced

SECRET = "hunter2hunter2"
IN_BASE64 = base64.b64encode(SECRET.encode()).decode()
JOB = {"command": "true"}
PLANTED = {
    "command": ["echo", SECRET],
    "env": {"A": SECRET},
    "name": SECRET,
    "labels": {"team": SECRET},
    "key": SECRET,
    "stdin": SECRET,
}


@pytest.fixture
def service(rig, tmp_path, monkeypatch):
    monkeypatch.setattr(removing, "CALL_GRACE", 0)
    rig.configure(
        {"instance_types": [LARGE | {"price": 3600}]},
        cost={"labels": ["team"]},
        webhooks={"ci": {"url": "http://127.0.0.1:9/", "secret": "${HOOK_SECRET}"}},
    )
    return Service(rig.store, OWNER, lambda: FolderStorage(tmp_path))


def holders(rig, *texts):
    """The kinds of key that have the secret."""
    return {key.split(":")[2] for key in keys_with(rig.redis, SECRET, IN_BASE64, *texts)}


def run(rig, job, code=0, seconds=10):
    rig.boot()
    [agent] = [each for each in rig.live_agents() if job in each.jobs]
    agent.write(job, 0, SECRET.encode())
    rig.advance(seconds, step=seconds)
    agent.sync({job: {"result": result(code)["result"] | {"result": f'"{SECRET}"'}}})


def test_nothing_of_a_job_stays_and_its_cost_is_kept_unnamed(rig, service, tmp_path):
    def refuse(callback):
        raise ConnectionError("the application's broker is away")

    rig.send = refuse
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo(SECRET))
    sha256 = service.files.put_upload([archive.getvalue()]).sha256
    fields = PLANTED | {"on_done": "app.done", "retries": 1, "upload": [{"sha256": sha256, "dest": SECRET}]}
    ci = Service(rig.store, Caller("ci", "submit"), lambda: FolderStorage(tmp_path))
    ci.files.put_upload([archive.getvalue()])
    job = ci.jobs.submit(fields).id
    run(rig, job, code=1)
    rig.advance(60, step=30)
    run(rig, job)
    assert ci.jobs.submit(fields).id == job
    rig.store.jobs.cancel(rig.submit(SUMMARY_BLOCK, start_at="2100-01-01T00:00:00Z"))
    rig.advance(2)
    before = service.cost.report(by="name")
    assert holders(rig) == {"job", "spec", "log", "keys", "results", "callbacks", "summaries", "ledger"}

    assert service.jobs.remove([job, job, "f" * 16]) == [job]
    assert holders(rig, job, sha256) == set()
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
    after = service.cost.report(by="name")
    assert (after.total, after.rows) == (before.total, [replace(before.rows[0], key="(other)")])
    rig.advance(2)
    assert (rig.store.indexes.mend("default"), rig.problems(), service.jobs.remove([job])) == ([], {}, [])
    assert ci.jobs.submit(JOB | {"key": SECRET}).is_new


def test_a_name_leaves_the_ledger_with_the_last_job_that_had_it(rig, service):
    jobs = rig.submit(2, name=SECRET * 20)
    for job in jobs:
        run(rig, job)
    service.jobs.remove(jobs[:1])
    assert [(SECRET in row.key, row.jobs) for row in service.cost.report(by="name").rows] == [(True, 2)]
    service.jobs.remove(jobs[1:])
    assert holders(rig) == set()


def test_a_webhooks_call_that_waits_is_dropped(rig, service):
    job = service.jobs.submit(PLANTED | {"on_done": {"webhook": "ci"}}).id
    service.jobs.cancel([job])
    assert "webhook_calls" in holders(rig)
    service.jobs.remove([job])
    assert holders(rig, job) == set()


def test_a_callback_that_is_on_its_way_is_sent_first(rig, service, monkeypatch):
    monkeypatch.setattr(removing, "CALL_GRACE", 60)
    monkeypatch.setattr(removing.time, "sleep", lambda _: rig.settle())
    jobs = rig.submit(on_done="app.done")
    service.jobs.cancel(jobs)
    service.jobs.remove(jobs)
    assert [callback.kwargs["job"]["id"] for callback in rig.sent] == jobs


def test_an_instance_without_an_agent_forgets_how_its_job_ended(rig, service, monkeypatch):
    attempts = Attempts(rig)
    observed = attempts.observation

    def with_secret(id_):
        seen = observed(id_)
        return replace(seen, ending=replace(seen.ending, message=SECRET, result=f'"{SECRET}"')) if seen.ending else seen

    monkeypatch.setattr(attempts, "observation", with_secret)
    [job] = rig.submit(env={"A": SECRET}, retries=1)
    for code in (1, 0):
        attempts.end(job, code)
        rig.advance(60, step=10)
    assert (rig.job(job).attempts, {"instance", "timeline"} <= holders(rig)) == (2, True)
    service.jobs.remove([job])
    assert holders(rig) == set()


def test_a_task_goes_with_its_recorder_once_its_caller_has_heard(rig, service):
    rig.store.tasks.publish("proj", {"": SPEC})
    [task] = rig.store.tasks.accept("proj", [task_message(rig.config, SECRET, body=SECRET.encode())])
    service.jobs.cancel([task])
    with pytest.raises(BadInput, match="yet to hear"):
        service.jobs.remove([task])
    [agent] = rig.boot()
    agent.sync({recorder: traced(reason="recorded") for recorder in agent.jobs})
    assert service.jobs.remove([task]) == [task]
    assert (holders(rig, task), list(service.jobs.find(Selection(), finished_too=True))) == (set(), [])


def test_one_that_must_stay_keeps_all_from_being_removed(rig, service):
    other, parent = rig.submit(2)
    child = service.jobs.submit(JOB | {"after": [parent], "start_at": "2100-01-01T00:00:00Z"}).id
    for job in (other, parent):
        run(rig, job)
    for job, problem in ((parent, "still needed"), (child, "has not finished")):
        with pytest.raises(BadInput, match=f"job {job} .*{problem}"):
            service.jobs.remove([other, job])
    assert service.jobs.logs(other) == SECRET.encode()
    service.jobs.cancel([child])
    assert service.jobs.remove([other, parent, child]) == [other, parent, child]


def test_the_jobs_that_it_blocked_no_longer_give_its_name(rig, service):
    [parent] = rig.submit(name=SECRET)
    batch = [JOB | {"name": "array", "count": 60, "after": [parent]}, JOB | {"after": ["array"]}]
    children = submit(rig, *batch)
    service.jobs.cancel([parent])
    rig.advance(4)
    assert SECRET in rig.job(children[-1]).message
    service.jobs.remove([parent])
    assert (holders(rig), rig.why(children[-1])) == (set(), ("cancelled", "dependency_failed"))


def test_a_waiting_client_misses_no_end_that_shared_an_entry_with_a_removed_job(rig, service):
    removed, kept, awaited = rig.submit(3)
    watch, other = service.jobs.watch(), service.jobs.watch()
    assert watch.poll(0, [kept]) == other.poll(0, [awaited]) == []
    service.jobs.cancel([removed, kept, awaited])
    service.jobs.remove([removed, awaited])
    assert [job.id for _ in range(2) for job in watch.poll(0)] == [kept]
    with pytest.raises(NotFound):
        other.poll(0), other.poll(0)


def test_an_operator_removes_only_in_its_pools(rig, service):
    jobs = rig.submit()
    service.jobs.cancel(jobs)
    assert Service(rig.store, Caller("ops", "operate", frozenset(["other"]))).jobs.remove(jobs) == []
    assert Service(rig.store, Caller("ops", "operate")).jobs.remove(jobs) == jobs


@pytest.mark.parametrize("retention", ["7d", "36500d", "never"])
def test_a_removed_pipeline_leaves_no_group(rig, service, retention):
    rig.configure(retention=retention)
    names = [f"{SECRET}-{number}" for number in range(60)]
    jobs = submit(rig, *({"name": name} for name in names), {"inputs": names})
    service.jobs.cancel(jobs)
    rig.advance(2)
    assert "group" in holders(rig)
    service.jobs.remove(jobs)
    rig.advance(2)
    assert holders(rig) == set()
