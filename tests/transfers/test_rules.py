"""Which files are kept, for how long and for whom, and what a job's outputs do to its end."""

import pytest

from ebbtide.errors import BadInput, InvalidJob, NotFound
from ebbtide.model.config import Config
from ebbtide.model.jobs.admission import admit
from ebbtide.service import OWNER, Service
from ebbtide.service.files import FileService
from ebbtide.service.jobs import JobService
from ebbtide.storage.folder import FolderStorage
from tests.support.deployment import SMALL
from tests.support.puppet import result

HOUR, DAY = 3600, 86400
UNKNOWN = "0" * 64


class Files(FileService):
    def __init__(self, rig, folder, sender=None):
        self.rig, self.folder, self.storage = rig, folder, FolderStorage(folder)
        super().__init__(rig.store, lambda: self.storage, sender)

    def upload(self, content):
        return [{"sha256": self.put_upload([content]).sha256}]

    def kept(self, after=0):
        """The contents of the storage, once that long has passed and a gateway has cleaned up."""
        self.rig.advance(after, step=after)
        self.remove_unneeded()
        return sorted(each.read_bytes() for each in self.folder.rglob("*") if each.is_file())

    def finish(self, agent, job, content, code=0, complete=True):
        """As an agent and its gateway would."""
        name = self.rig.store.files.of_attempt(agent.secret, agent.jobs[job]["id"]).outputs
        stored = self.storage.write(name, [content])._asdict() | {"listing": [{"path": "ü", "size": len(content)}]}
        agent.sync({job: {"result": result(code)["result"] | {"outputs": stored, "outputs_complete": complete}}})

    def outputs(self, job):
        with self.open_outputs(job) as download:
            return b"".join(download.chunks)


@pytest.fixture
def files(rig, tmp_path):
    rig.configure(retention="1h")
    yield (files := Files(rig, tmp_path))
    rig.go_down()
    assert files.kept(after=2 * DAY) == []


def test_a_job_succeeds_only_with_the_outputs_of_the_attempt_that_succeeded(rig, files):
    [job], [agent] = rig.start(outputs="ü", retries=1)
    files.finish(agent, job, b"of a failure", code=1)
    rig.advance(10)
    with pytest.raises(NotFound, match="Wait for it to end"):
        files.outputs(job)
    agent.finish(job, 143, "stopped")
    rig.advance(20)
    files.finish(agent, job, b"good")
    assert (rig.job(job).state, rig.job(job).attempts) == ("succeeded", 3)
    assert (rig.job(job).outputs, files.outputs(job)) == ([{"path": "ü", "size": 4}], b"good")


def test_a_job_that_fails_keeps_what_it_has(rig, files):
    jobs, agents = rig.start(3, outputs="ü")
    agent_of = {job: agent for agent in agents for job in agent.jobs}
    files.finish(agent_of[jobs[0]], jobs[0], b"some", complete=False)
    files.finish(agent_of[jobs[1]], jobs[1], b"log", code=3, complete=False)
    agent_of[jobs[2]].finish(jobs[2])
    assert [rig.why(job) for job in jobs] == [
        ("failed", each) for each in ("output_missing", "exited", "output_missing")
    ]
    assert [files.outputs(job) for job in jobs[:2]] == [b"some", b"log"]
    with pytest.raises(NotFound, match="It kept none"):
        files.outputs(jobs[2])


def test_the_timeout_does_not_end_a_job_whose_outputs_are_on_their_way(rig, files):
    [job], [agent] = rig.start(outputs="ü", timeout="5s")
    rig.advance(30)
    files.finish(agent, job, b"slow")
    assert rig.why(job) == ("succeeded", "exited")


def test_files_go_with_their_last_job(rig, files):
    upload = files.upload(b"code")
    assert files.upload(b"code") == upload
    [first], [agent] = rig.start(upload=upload, outputs="ü")
    files.finish(agent, first, b"result")
    rig.store.pools.pause("default", "test")
    [second] = rig.submit(upload=upload * 2)
    assert files.kept(after=HOUR - 10) == [b"code", b"result"]
    assert files.kept(after=20) == files.kept(after=3 * DAY) == [b"code"]
    rig.store.jobs.cancel([second])
    assert files.kept(after=HOUR + 10) == []
    with pytest.raises(InvalidJob, match="no upload has the hash"):
        Service(rig.store, OWNER).jobs.submit({"command": "true", "upload": upload})


def test_outputs_go_with_a_job_that_was_last_handed_out_early_and_returned(rig, files):
    [job], [agent] = rig.start(outputs="ü", retries=1)
    files.finish(agent, job, b"of a failure", code=1)
    rig.now += 10
    rig.run_step("tick")
    rig.run_step("stages", "default")
    [order] = rig.store.agents.sync(agent.secret, agent.request())["start"]
    rig.store.jobs.cancel([job])
    agent.jobs[job] = order
    agent.sync({job: {"started_ago": None, "result": result(None, "fault")["result"] | {"returned": True}}})
    assert (rig.job(job).state, rig.job(job).attempts) == ("cancelled", 1)
    assert files.kept(after=HOUR + 10) == []


def test_an_upload_waits_a_day_for_its_job_and_an_unfinished_write_goes_too(rig, files):
    files.upload(b"forgotten")
    [asked_for] = files.upload(b"asked for")
    files.storage.write(rig.store.files.begin_upload(), [b"its gateway died"])
    with pytest.raises(BadInput, match="what arrived has the hash"):
        files.put_upload([b"damaged"], UNKNOWN)
    assert files.kept(after=DAY - 10) == [b"asked for", b"forgotten", b"its gateway died"]
    assert files.has_upload(asked_for["sha256"])
    assert files.kept(after=20) == [b"asked for"]


def test_an_upload_that_the_storage_has_lost_is_sent_again(rig, files):
    [upload] = files.upload(b"code")
    next(files.folder.rglob("*.tar")).unlink()
    assert not files.has_upload(upload["sha256"])
    files.upload(b"code")
    assert (files.has_upload(upload["sha256"]), files.kept()) == (True, [b"code"])


def test_reconcile_rebuilds_which_jobs_need_an_upload(rig, files):
    rig.store.pools.pause("default", "test")
    [upload] = files.upload(b"code")
    [job], index = rig.submit(upload=upload), rig.key("upload_jobs", upload["sha256"])
    rig.redis.srem(index, job)
    rig.redis.sadd(index, "f" * 16)
    assert "upload_jobs" in rig.store.indexes.mend("default")[0]
    assert (rig.redis.smembers(index), files.kept(after=2 * DAY)) == ({job.encode()}, [b"code"])


def test_an_applications_upload_lasts_until_it_is_replaced(rig, files):
    for content in (b"old", b"new"):
        upload = files.upload(content)
        rig.store.files.share_with_app("shop", [upload[0]["sha256"]])
        rig.store.tasks.publish("shop", {"": {"upload": upload}})
        # Tasks that have begun to download the old one can go on.
        assert b"old" in files.kept()
        assert files.kept(after=2 * DAY) == [content]
    rig.store.tasks.publish("shop", {"": {}})


def test_an_instance_reaches_only_the_files_of_its_own_attempts(rig, files):
    uploads = [files.upload(content) for content in (b"mine", b"theirs")]
    [mine], [agent] = rig.start(upload=uploads[0])
    [theirs], [other] = rig.start(upload=uploads[1], outputs="ü")
    attempt, of_attempt = agent.jobs[mine]["id"], rig.store.files.of_attempt
    (own,), (foreign,) = ([each["sha256"] for each in upload] for upload in uploads)
    assert of_attempt(agent.secret, attempt, own).upload.sha256 == own
    assert of_attempt(agent.secret, attempt, foreign) == (mine, None, None)
    assert of_attempt(agent.secret, other.jobs[theirs]["id"], foreign) == (None, None, None)
    assert of_attempt("a stranger's", attempt, own) is None
    agent.finish(mine)
    assert of_attempt(agent.secret, attempt, own) == (None, None, None)

    ticket = rig.store.files.new_ticket()
    assert (rig.store.files.knows_ticket(ticket), rig.store.files.knows_ticket(agent.secret)) == (True, False)
    rig.now += 301
    assert not rig.store.files.knows_ticket(ticket)


def test_a_sender_can_use_only_what_it_has_sent(rig, files):
    upload, theirs = files.upload(b"secret"), Files(rig, files.folder, "ci")
    jobs, batch = JobService(rig.store, "ci"), [{"command": "true"}] * 300 + [{"command": "true", "upload": upload}]
    assert not theirs.has_upload(upload[0]["sha256"])
    for submit in (lambda: jobs.submit(batch[-1]), lambda: list(jobs.check(batch).send())):
        with pytest.raises(InvalidJob, match="no upload has the hash"):
            submit()
    assert list(rig.store.jobs.find(finished_too=True)) == []
    theirs.upload(b"secret")
    assert (jobs.submit(batch[-1]).is_new, files.kept()) == (True, [b"secret"])


def test_an_agent_that_knows_no_files_gets_no_job_with_them(rig, files):
    [job] = rig.submit(outputs="ü")
    old = rig.join(*rig.unbooted(), abilities=[])
    old.sync()
    rig.advance(10)
    assert (old.started, [agent.started for agent in rig.boot()]) == ([], [[job]])


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"upload": ["/etc/passwd"]}, r"upload\[0\]: only the CLI and the Python clients read paths"),
        ({"upload": {"sha256": "abc"}}, "the 64 digits"),
        ({"upload": {"sha256": UNKNOWN, "dest": "a/../.."}}, "outside the job's folder"),
        ({"outputs": ["ok", "/etc/*"]}, r"outputs\[1\]: '/etc/\*' is outside the job's folder"),
        ({"outputs": "../*"}, "outside the job's folder"),
        ({"outputs": "~/x"}, "outside the job's folder"),
        ({"outputs": ""}, "expected a path"),
        ({"outputs": "out/**.csv"}, "goes between slashes"),
        ({"outputs": ["x"] * 1001}, "too long"),
        ({"outputs": "x", "workdir": "/srv"}, "starts in its own folder"),
        ({"outputs": "x", "pool": "pods"}, "has no agent to move a job's files; give it `instance_types`"),
        ({"upload": {"sha256": UNKNOWN}, "pool": "pods"}, "has no agent to move a job's files"),
        ({"scratch": True, "pool": "pods"}, "scratch: .* has no agent to make a job's folder"),
        ({"outputs": "x", "pool": "simulated"}, "runs no command"),
    ],
)
def test_jobs_that_are_refused(fields, problem):
    pools = {
        "default": {"provider": "local", "instance_types": [SMALL]},
        "simulated": {"provider": "sim", "instance_types": [SMALL]},
        "pods": {"provider": "kubernetes", "kubernetes": {"image": "any"}},
    }
    with pytest.raises(InvalidJob, match=problem):
        admit({"command": "true", "pool": "default"} | fields, Config.parse({"pools": pools}, BadInput))
