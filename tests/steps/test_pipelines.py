"""Arrays and dependencies."""

import json
from itertools import islice

import pytest

from ebbtide.errors import InvalidJob, KeyConflict
from ebbtide.store.runtime import connection
from tests.support.deployment import LARGE, SMALL
from tests.support.pipelines import check, jobs_of, run_all, running, submit

WAITS, BLOCKED = ("queued", "waiting_for_jobs"), ("cancelled", "dependency_failed")


def test_a_child_launches_nothing_and_starts_in_the_write_that_ends_its_last_parent(rig):
    rig.configure({"instance_types": [SMALL, LARGE]})
    a, b, child, large = submit(
        rig, {"name": "a"}, {"name": "b"}, {"name": "c", "after": ["a", "b"]}, {"after": "c", "cpu": 4}
    )
    [agent] = rig.boot()
    agent.finish(a)
    assert (rig.why(child), rig.why(large), rig.launched_types()) == (WAITS, WAITS, ["small"])
    assert [job["id"] for job in jobs_of(rig).describe(child).as_json()["waits_for"]] == [b]
    assert [order["job"] for order in agent.finish(b)["start"]] == [child]
    assert "waits_for" not in jobs_of(rig).describe(child).as_json()
    agent.finish(child)
    assert rig.launched_types() == ["large", "small"]


def test_a_parent_can_be_in_another_pool_and_be_named_by_its_id(rig):
    pool = {"provider": "cloud", "instance_types": [SMALL]}
    rig.configure(pools={"default": pool, "other": pool}, default_pool="default")
    [parent], [agent] = rig.start()
    child = {"command": "true", "pool": "other", "cpu": 0.5}
    children = [jobs_of(rig).submit(child | {"after": id_}).id for id_ in (parent, parent[:8])]
    assert (rig.why(children[0]), rig.why(children[1]), rig.unbooted()) == (WAITS, WAITS, [])
    agent.finish(parent)
    [other] = rig.boot()
    assert set(other.jobs) == set(children)


def test_a_failure_cancels_all_that_needs_it_and_each_message_names_the_first_cause(rig):
    _, bad, _, slow, join, last, cleanup, always = submit(
        rig,
        {"name": "step", "count": 3},
        {"name": "slow"},
        {"name": "join", "after": ["slow", "step"]},
        {"name": "last", "after": "join"},
        {"after_any": "last"},
        {"after_any": ["step", "slow"]},
    )
    run_all(rig, fail={bad}, leave={slow})
    assert (rig.why(join), rig.why(last), rig.why(always)) == (BLOCKED, BLOCKED, WAITS)
    assert {rig.job(join).message, rig.job(last).message} == {f"It depends on job {bad} (step[1]), which failed."}
    assert rig.states([cleanup]) == ["succeeded"]
    [late] = submit(rig, {"after": last})
    assert (rig.why(late), rig.job(late).message) == (BLOCKED, rig.job(last).message)
    run_all(rig)
    assert rig.states([always]) == ["succeeded"]


def test_a_child_waits_through_retries_and_until_a_cancelled_parent_is_gone(rig):
    parent, child = submit(rig, {"name": "a", "retries": 1}, {"after_any": "a"})
    [agent] = rig.boot()
    agent.finish(parent, 1)
    rig.advance(10)
    agent.obeys_stop = False
    rig.store.jobs.cancel([parent])
    assert (rig.why(parent), rig.why(child)) == (("running", "stopping"), WAITS)
    agent.finish(parent, 143, "stopped")
    assert list(agent.jobs) == [child]


def test_a_child_also_waits_for_its_time(rig):
    parent, child = submit(rig, {"name": "a"}, {"after": "a", "start_at": "2027-01-15T08:01:00Z"})
    run_all(rig)
    assert (rig.states([parent]), rig.why(child)) == (["succeeded"], ("queued", "waiting_for_time"))
    rig.advance(62, step=31)
    assert running(rig) == [child]


def test_members_get_their_item_as_text_in_a_variable(rig):
    items = ["a b", "$(touch x)'\"", "é\n", 7]
    rig.configure({"instance_types": [LARGE]})
    ids = submit(rig, {"name": "n", "command": "echo {}", "each": items, "env": {"A": "1"}})
    [agent] = rig.boot()
    specs = [json.loads(agent.jobs[id_]["spec"]) for id_ in ids]
    assert [spec["env"] for spec in specs] == [
        {"A": "1", "EBBTIDE_INDEX": str(index), "EBBTIDE_COUNT": "4", "EBBTIDE_ITEM": str(item)}
        for index, item in enumerate(items)
    ]
    assert {spec["command"] for spec in specs} == {"echo {}"}
    assert [(job.name, job.index) for job in map(rig.job, ids)] == [("n", index) for index in range(4)]


@pytest.mark.parametrize("size", [0, 1, 33])
def test_an_array_of_any_size_stands_between_its_neighbours(rig, size):
    split, *members, join = submit(
        rig, {"name": "split"}, {"name": "map", "count": size, "inputs": "split"}, {"inputs": ["map"]}
    )
    expected = [(id_, f"inputs/map/{index}") for index, id_ in enumerate(members)] or [(None, "inputs/map")]
    assert rig.store.pipelines.inputs(join, 0, 100) == expected
    assert run_all(rig, leave={split}) == []
    assert run_all(rig) == [split, *members, join]


def test_inputs_are_read_by_position_among_any_number_of_parents(rig):
    rig.store.pools.pause("default", "operator")
    singles = [{"name": f"n{number}"} for number in range(70)]
    names = [each["name"] for each in singles]
    ids = submit(
        rig, *singles, {"name": "all", "count": 40}, {"count": 2, "after": names, "inputs": ["all", *names[5:]]}
    )
    expected = [(id_, f"inputs/all/{index}") for index, id_ in enumerate(ids[70:110])]
    expected += [(id_, f"inputs/{name}") for id_, name in zip(ids[5:70], names[5:], strict=True)]
    assert [each for start in range(0, 120, 7) for each in rig.store.pipelines.inputs(ids[-1], start, 7)] == expected
    description = jobs_of(rig).describe(ids[-1])
    assert (len(description.waits_for), description.waits_for_more) == (100, True)


def test_max_parallel_keeps_so_many_going_and_launches_for_no_more(rig):
    ids = submit(rig, {"count": 7, "max_parallel": 2, "cpu": 0.5})
    [agent] = rig.boot()
    assert (running(rig), rig.why(ids[2])) == (ids[:2], WAITS)
    assert "2 at a time" in rig.job(ids[2]).message
    rig.store.jobs.cancel([ids[2], ids[5]])
    agent.finish(ids[1], 1)
    assert running(rig) == [ids[0], ids[3]]
    assert run_all(rig, leave={ids[0]}) == [ids[3], ids[4], ids[6]]
    assert len(rig.cloud.launched) == 1


def test_an_array_after_an_array_costs_one_link_a_job(rig):
    rig.store.pools.pause("default", "operator")
    submit(rig, {"name": "a", "count": 200}, {"name": "b", "count": 200}, {"count": 200, "after": ["a", "b"]})
    assert 600 < rig.redis.zcard(rig.key("children")) < 630


@pytest.mark.parametrize("shape", ["chain", "fan"])
def test_a_long_cascade_goes_on_in_further_steps(rig, shape):
    rig.store.pools.pause("default", "operator")
    chain = [{"name": str(number + 1), "after": str(number)} for number in range(600)]
    first, *rest = submit(rig, {"name": "0"}, *(chain if shape == "chain" else [{"count": 600, "after": "0"}]))
    rig.store.jobs.cancel([first])
    assert 0 < rig.states(rest).count("cancelled") < 300
    rig.settle()
    ends = {(job.reason, job.message) for job in rig.store.jobs.get_many(rest)}
    assert ends == {("dependency_failed", f"It depends on job {first} (0), which was cancelled.")}


def test_a_parent_outlives_retention_while_a_child_needs_it(rig):
    rig.configure(retention="1h")
    ids = submit(rig, {"name": "a"}, {"name": "b", "count": 40}, {"name": "c", "inputs": ["a", "b"]}, {"name": "d"})
    run_all(rig, leave={ids[-2]})
    rig.advance(3 * 3600, step=3600)
    assert [job.id for job in rig.store.jobs.get_many(ids)] == ids[:-1]
    with pytest.raises(InvalidJob, match=r"after\[0\]: no job has the id .* expire after `retention`"):
        submit(rig, {"after": ids[-1]})
    run_all(rig)
    rig.advance(3700, step=3700)
    assert rig.redis.keys(rig.key("job", "*")) + rig.redis.keys(rig.key("group", "*")) == []


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(connection, "CHUNK", 8)


def test_ids_come_in_the_order_written_though_parents_are_sent_first(rig, small_chunks):
    rig.store.pools.pause("default", "operator")
    batch = check(rig, {"name": "last", "after": "many"}, {"name": "many", "count": 20}, {"count": 20})
    ids = []
    for chunk in batch.send():
        ids += chunk
        assert rig.pool()["queued"] == len(ids)
    assert ids == batch.ids
    assert [job.name for job in rig.store.jobs.get_many(ids[:2])] == ["last", "many"]


KEYED = [
    {"name": "split", "key": "s"},
    {"name": "map", "key": "m", "count": 12, "max_parallel": 3, "after": "split"},
    {"name": "join", "key": "j", "after": "map"},
]


def test_a_repeat_with_keys_completes_what_a_dead_submitter_began(rig, small_chunks):
    [begun] = islice(check(rig, *KEYED).send(), 1)
    assert len(begun) < 12
    assert run_all(rig, leave=begun[2:]) == begun[:2]
    ids = submit(rig, *KEYED)
    assert (ids[: len(begun)], len(ids), len(running(rig))) == (begun, 14, 3)
    keys = rig.redis.dbsize()
    assert (submit(rig, *KEYED), rig.redis.dbsize()) == (ids, keys)
    assert run_all(rig) == ids[2:]


def test_two_submitters_with_the_same_keys_make_one_pipeline(rig, small_chunks):
    one, other = check(rig, *KEYED).send(), check(rig, *KEYED).send()
    begun = next(one)
    ids = [id_ for chunk in other for id_ in chunk]
    assert begun + [id_ for chunk in one for id_ in chunk] == ids
    run_all(rig, leave=ids[1:])
    assert running(rig) == ids[1:4]
    assert run_all(rig) == ids[1:]


@pytest.mark.parametrize("changed", [{"count": 3}, {"count": 0}, {}, {"count": 2, "max_parallel": 1}])
def test_a_key_covers_the_whole_array(rig, changed):
    ids = submit(rig, {"key": "k", "count": 2})
    assert submit(rig, {"key": "k", "count": 2}, {"key": "k", "count": 2}) == ids * 2
    with pytest.raises(KeyConflict, match=ids[0]):
        submit(rig, {}, {"key": "k", **changed})
    assert rig.pool()["queued"] == 2


@pytest.mark.parametrize(
    ("jobs", "index", "message"),
    [
        ([{"name": "a", "after": "a"}], 0, r"after\[0\]: 'a' waits for 'a', so it could never start"),
        (
            [{"name": "a", "inputs": "b"}, {"name": "b", "count": 0, "after_any": ["c", "a"]}, {"name": "c"}],
            1,
            r"after_any\[1\]: 'b' waits for 'a', which waits for 'b', so",
        ),
        ([{"name": "split"}, {"after": "spilt"}], 1, "no job of this batch is named 'spilt'; did you mean 'split'"),
        ([{"after": "a"}], 0, "no job of this batch is named 'a'; for a job that was submitted before, give its id"),
        ([{"inputs": "data.csv"}], 0, "named 'data.csv'; .* to send a file, use `upload`"),
        ([{"after": "0123456789abcdef"}], 0, "no job has the id"),
        ([{"name": "a"}, {"name": "a"}, {"inputs": "a"}], 2, "2 jobs of this batch are named 'a'"),
        ([{"name": "../a"}, {"inputs": "../a"}], 1, "cannot be the name of a folder"),
        ([{"after": [["a"]]}], 0, "expected the id or the name of a job"),
        ([{"after": ""}], 0, "expected the id or the name of a job"),
        ([{"count": 1, "each": ["a"]}], 0, "either `count` or `each`"),
        ([{"count": -1}], 0, "greater than or equal to 0"),
        ([{"each": "items.txt"}], 0, "expected a list of items"),
        ([{"each": ["a", {"b": 1}]}], 0, r"each\[1\]: expected text"),
        ([{"each": ["x" * 70_000]}], 0, "at most 64 KiB"),
        ([{"max_parallel": 2}], 0, "add `count` or `each`"),
        ([{"count": 2, "max_parallel": 0}], 0, "greater than or equal to 1"),
        ([{"count": 600_000}, {"count": 400_000}], 1, "at most a million jobs"),
        ([{"key": "k[1]"}, {"key": "k", "count": 2}], 1, "belongs to an earlier job"),
    ],
)
def test_a_bad_pipeline_is_refused_whole(rig, jobs, index, message):
    with pytest.raises(InvalidJob, match=message) as refusal:
        submit(rig, {}, *jobs)
    assert (refusal.value.index, rig.pool()["queued"]) == (index + 1, 0)


def test_one_job_cannot_be_an_array(rig):
    with pytest.raises(InvalidJob, match=r"count: .*submit_many"):
        jobs_of(rig).submit({"command": "true", "count": 1})
