"""A line with more shapes than a script looks at."""

from ebbtide.service.submitting import prepare, send
from tests.support.deployment import LARGE, SMALL

GPU = {"name": "gpu", "cpu": 1, "memory": "1Gi", "gpus": 1}


def submit_shapes(rig, count, **fields):
    jobs = [{"command": "true", "memory": f"{2**20 + n}B", **fields} for n in range(count)]
    return [id_ for ids in send(rig.store, prepare(rig.store, jobs)) for id_ in ids]


def finish_all(rig, agents):
    while busy := [agent for agent in agents if agent.jobs]:
        for agent in busy:
            agent.finish(next(iter(agent.jobs)))
        rig.settle()


def test_they_start_in_order_and_say_why_they_wait(rig):
    rig.configure({"max_instances": 1})
    first, second = submit_shapes(rig, 60), submit_shapes(rig, 10)
    [agent] = rig.boot()
    assert {rig.why(id_) for id_ in (first[1], first[-1], second[1])} == {("queued", "over_quota")}
    finish_all(rig, [agent])
    assert agent.started == first + second


def test_a_pass_reads_no_more_of_a_longer_line(rig):
    rig.configure({"max_instances": 2})

    def queues_read(count):
        submit_shapes(rig, count, cpu=0.9 + count / 10_000)
        rig.boot()
        before = rig.redis.info("commandstats")["cmdstat_zrange"]["calls"]
        rig.run_step("schedule", "default")
        rig.pool()
        return rig.redis.info("commandstats")["cmdstat_zrange"]["calls"] - before

    assert queues_read(50) == queues_read(500)
    assert rig.pool()["over_quota"] == 548


def test_jobs_that_follow_each_other_share_a_pass(rig):
    rig.configure({"max_instances": 1})
    ids = submit_shapes(rig, 100)
    [agent] = rig.boot()
    for id_ in ids[:40]:
        agent.finish(id_)
    assert not rig.redis.hexists(rig.key("wakes"), "schedule:default")
    rig.store.steps.tick()
    assert rig.redis.hexists(rig.key("wakes"), "schedule:default")


def test_an_agent_that_needs_a_pass_to_go_on_does_not_wait_for_the_tick(rig):
    rig.configure({"instance_types": [SMALL | {"cpu": 2}, GPU], "max_gpus": 1, "max_instances": 2})
    rig.start(gpus=1)
    first = submit_shapes(rig, 40)
    # No pass has seen it, so none of the later jobs may pass it.
    rig.submit(gpus=1)
    later = submit_shapes(rig, 40, cpu=0.9)
    [agent] = rig.boot()
    for id_ in first[1:]:
        agent.finish(id_)
        rig.settle()
    assert set(agent.jobs) == {first[0], later[0]}


def test_as_many_instances_are_launched_as_they_need(rig):
    rig.configure({"instance_types": [LARGE], "max_instances": 100})
    ids = submit_shapes(rig, 200)
    rig.boot()
    assert rig.launched_types() == ["large"] * 50
    assert set(rig.states(ids)) == {"running"}


def test_the_last_launch_is_sized_for_jobs_that_the_first_look_missed(rig):
    rig.configure({"instance_types": [SMALL, LARGE | {"cpu": 5}], "max_instances": 7})
    submit_shapes(rig, 100)
    assert rig.launched_types() == ["large"] * 7


def test_jobs_far_down_the_line_use_what_cannot_help_those_ahead(rig):
    rig.configure({"instance_types": [SMALL, GPU], "max_gpus": 1, "max_instances": 2})
    submit_shapes(rig, 600, gpus=1)
    rig.boot()
    later = submit_shapes(rig, 3)
    [agent] = rig.boot()
    finish_all(rig, [agent])
    assert agent.started == later
