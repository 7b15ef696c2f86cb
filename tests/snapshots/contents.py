"""Fills a store with records in every state, and with every kind of key."""

from dataclasses import replace
from datetime import UTC, datetime

from ebbtide.model.launch import Bucket
from ebbtide.model.tokens import TokenSpec
from ebbtide.service import OWNER, Service
from ebbtide.store.files import StoredArchive
from ebbtide.store.schema import SUMMARY_BLOCK
from ebbtide.store.sweeps import Listing
from ebbtide.store.tokens import Tokens
from tests.support.cloud import failing
from tests.support.deployment import LARGE, SMALL
from tests.support.pipelines import submit
from tests.support.puppet import result
from tests.support.task_messages import SPEC, task_message, traced

UPLOAD = StoredArchive("uploads/" + "1" * 32, "a" * 64, 1024)
#: What a report has if the job's outputs are stored.
OUTPUTS = {
    "outputs": {"sha256": "b" * 64, "size": 2048, "listing": [{"path": "öut", "size": 5}]},
    "outputs_complete": True,
}
POOLS = {
    "default": {"provider": "cloud", "instance_types": [SMALL], "max_instances": 8},
    # Nothing ever boots here.
    "batch": {"provider": "sim", "kubernetes": {"image": "busybox"}, "sim": {"boot_time": "1h"}, "boot_timeout": "2h"},
    "priced": {
        "provider": "cloud",
        "instance_types": [LARGE | {"price": 3.6}],
        "max_instances": 1,
        "budget": {"amount": 100, "per": "day"},
    },
}


def fill(rig):
    rig.configure(
        pools=POOLS,
        default_pool="default",
        stages=[{"name": "page", "match": {"state": "running"}, "delay": "6h", "then": {"task": "page"}}],
        webhooks={"ci": {"url": "https://ci.test/done", "secret": "its secret"}},
        cost={"labels": ["team"]},
    )
    rig.send = lambda callback: 1 / 0
    _pipelines(rig)
    _tasks(rig)
    # A block of jobs is summarised once it is full.
    rig.redis.hincrby(rig.key("meta"), "seq", SUMMARY_BLOCK)
    rig.advance(10)
    _every_state(rig)
    _access(rig)
    _passing_things(rig)


def _pipelines(rig):
    """Leaves two jobs running on the priced pool's instance."""
    rig.store.files.add_upload(UPLOAD, "ci", None)
    common = {"cpu": 1, "pool": "priced", "labels": {"team": "film"}, "upload": [{"sha256": UPLOAD.sha256}]}
    batch = [
        {"name": "split", "outputs": ["öut"], "memory": "1Gi", "memory_up_to": "4Gi", "on_done": {"webhook": "ci"}},
        {"name": "encode", "count": 4, "max_parallel": 2, "inputs": ["split"], "outputs": ["öut"]},
        {"name": "join", "inputs": ["encode"]},
        {"name": "lint", "retries": 1, "retry_on": [75]},
        {"name": "publish", "after": ["lint"]},
        {"name": "tidy", "after_any": ["lint", "join"], "start_at": datetime.fromtimestamp(rig.now + 300, UTC)},
    ]
    ids = submit(rig, *(common | each for each in batch))
    split, lint = ids[0], ids[6]
    [agent] = rig.boot()
    rig.advance(10)
    agent.write(split, 0, b"much output\n" * 2800)
    agent.sync({split: {"result": result()["result"] | OUTPUTS | {"peak_memory": 2**29, "cpu_seconds": 9.5}}})
    agent.finish(lint, 3)


def _tasks(rig):
    tasks, fields = rig.store.tasks, {"pool": "priced"}
    tasks.publish("proj", {"": SPEC})
    tasks.set_events("proj", on=True)
    messages = [task_message(rig.config, id_, fields) for id_ in ("done", "running", "also running", "queued")]
    done, *_ = tasks.accept("proj", messages)
    rig.settle()
    [agent] = rig.live_agents()
    agent.sync({done: traced()})


def _every_state(rig):
    fields = {"name": "näme", "labels": {"a": "b"}, "env": {"A": "1"}, "timeout": "1d", "on_done": "done"}
    rig.submit(key="a key", **fields)
    rig.submit(5, **fields)
    good, bad, _, held, gone, leaving = agents = rig.boot()
    jobs = [next(iter(agent.jobs)) for agent in agents]
    good.write(jobs[0], 0, b"\xff output\n")
    good.sync({jobs[0]: {"result": result()["result"] | {"result": '{"a": 1}'}}})
    bad.finish(jobs[1], 3)
    rig.store.instances.hold(held.instance, 3600)
    rig.store.jobs.cancel([jobs[4]])
    rig.store.instances.operate("terminate", [gone.instance])
    rig.settle()
    rig.cloud.lingering.add(leaving.machine.id)
    rig.store.instances.operate("terminate", [leaving.instance])
    rig.submit(pool="batch")
    good.silent = bad.silent = True
    rig.submit(3)
    rig.settle()
    rig.cloud.after_launch = failing(TimeoutError())
    rig.submit(4, priority=-1)
    rig.settle()
    rig.store.agents.sync(bad.secret, bad.request())
    rig.store.pools.override("default", {"min_idle": 0})


def _access(rig):
    token = Service(rig.store, OWNER).tokens.create(
        TokenSpec(name="ci", scope="submit", pools=["priced"], expires="90d")
    )
    Service(rig.store, token.caller).jobs.submit({"command": "true", "pool": "priced", "key": "a key"})
    Tokens(rig.store.connection).sign_out("a session", rig.now + 3600)
    rig.store.files.new_ticket()
    # The real agent would be most of the snapshot.
    rig.redis.delete(rig.key("bundles"))
    rig.store.bundles.keep(b"an agent")


def _passing_things(rig):
    """What a worker or a gateway would soon deal with."""
    store = rig.store
    store.files.begin_upload()
    store.limits.admit("a region", {Bucket("launch", 5, 1): 1}, "a worker")
    store.limits.note_exhausted(["a zone"], 60)
    rig.cloud.add(rig.owner())
    rig.run_step("reap", "default")
    blocked = [replace(each, blocked="No node has room.") for each in store.sim.read()]
    store.sweeps.apply_listing(Listing("batch", "the simulation", store.connection.now(), blocked), rig.owner(), 0)
    store.tasks.accept("proj", [task_message(rig.config, "revoked", {"pool": "priced"})])
    store.tasks.revoke("proj", ["revoked"])
    store.jobs.cancel(rig.submit(on_done={"webhook": "ci"}))
