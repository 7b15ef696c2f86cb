import json
from pathlib import Path
from types import SimpleNamespace

from ebbtide.model.states import INSTANCE_STATES, JOB_STATES
from ebbtide.service import OWNER, Service
from ebbtide.service.files import FileService
from ebbtide.store.schema import FORMAT
from tests.chaos.files import MemoryStorage
from tests.snapshots.contents import OUTPUTS
from tests.snapshots.make import readings
from tests.support.puppet import Puppet, result
from tests.support.task_messages import traced


def contains(now, then):
    """Later releases may add fields, and reword messages."""
    if isinstance(then, dict):
        return all(key == "message" or contains(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(contains, now, then)) if isinstance(then, list) else now == then


def opened(rig, name):
    """Loads a snapshot, and checks that it reads as it did then."""
    snapshot = json.loads(Path(__file__).with_name(name).read_text())
    rig.redis.flushall()
    for command in snapshot["commands"]:
        rig.redis.execute_command(*(str(word).encode("latin-1") for word in command))
    rig.now, then = snapshot["now"], snapshot["readings"]
    assert {job["state"] for job in then["jobs"].values()} == set(JOB_STATES)
    assert {each["state"] for each in then["instances"].values()} == set(INSTANCE_STATES)
    assert contains(json.loads(json.dumps(readings(rig.store))), then)
    rig.config = rig.store.catalogue.read()
    return snapshot, then


def agent_of(rig, saved):
    """The cloud has forgotten every machine, but an agent of that release still reports."""
    agent = Puppet(rig.store, SimpleNamespace(id=""))
    vars(agent).update(saved | {"seq": saved["seq"] + 1})
    return agent


def finish_all(agent):
    plain = {"result": result()["result"] | OUTPUTS}
    agent.sync({job: traced() if "message" in order else plain for job, order in agent.jobs.items()})


def test_each_format_has_a_snapshot():
    assert {int(path.stem.split("-")[1]) for path in Path(__file__).parent.glob("*.json")} == {*range(1, FORMAT + 1)}


def test_the_first_releases_store_opens_whole_and_its_work_goes_on(rig):
    snapshot, then = opened(rig, "format-1.json")
    saved = next(
        each for each in snapshot["agents"] if any(then["jobs"][job]["state"] == "running" for job in each["jobs"])
    )
    agent = agent_of(rig, saved)
    [job] = agent.jobs
    agent.finish(job)
    assert (rig.job(job).state, rig.job(job).attempts) == ("succeeded", 1)
    rig.store.jobs.cancel([id_ for id_, job in then["jobs"].items() if job["pool"] == "batch"])
    for _ in range(20):
        rig.advance(30, step=10)
        for agent in rig.boot() + rig.live_agents():
            for job in list(agent.jobs):
                agent.finish(job)
    assert {
        job.state
        for job in rig.store.jobs.find(finished_too=True)
        if job.pool == "default" and not then["jobs"][job.id]["finished_at"]
    } == {"succeeded"}
    assert {each.kwargs["job"]["id"] for each in rig.sent} == {id_ for id_, job in then["jobs"].items() if job["name"]}


def test_the_second_releases_store_opens_whole_and_its_work_goes_on(rig):
    snapshot, then = opened(rig, "format-1-second.json")
    assert [rig.store.indexes.mend(pool) + rig.store.sweeps.repair(pool) for pool in then["pools"]] == [[], [], []]
    unfinished = {id_: job for id_, job in then["jobs"].items() if not job["finished_at"]}
    assert {"encode", "join", "tidy", "add", "ebbtide.record_outcome"} <= {job["name"] for job in unfinished.values()}

    [saved] = [each for each in snapshot["agents"] if then["instances"][each["instance"]]["pool"] == "priced"]
    finish_all(agent_of(rig, saved))
    assert {(job.state, job.attempts) for job in rig.store.jobs.get_many(saved["jobs"])} == {("succeeded", 1)}
    rig.store.jobs.cancel([id_ for id_, job in unfinished.items() if job["pool"] == "batch"])
    for _ in range(30):
        rig.advance(30, step=10)
        for agent in rig.boot() + rig.live_agents():
            finish_all(agent)
    assert {job.state for job in rig.store.jobs.get_many(unfinished) if job.pool != "batch"} == {"succeeded"}

    service = Service(rig.store, OWNER)
    assert service.cost.report().total > then["cost"]["pool"]["total"] > 0
    calls = {id_: service.describe(id_).deliveries for id_, job in then["jobs"].items() if job["deliveries"]}
    assert [delivery.state for [delivery] in calls.values()] == ["delivered"] * 2
    # The rig ends by checking that nothing outlasts its retention. Files and tickets are a gateway's to remove.
    rig.go_down()
    rig.advance(16 * 86400, step=8 * 86400)
    FileService(rig.store, MemoryStorage, None).remove_unneeded()
