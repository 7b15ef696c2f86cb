"""Files of items, and where a batch's outputs are fetched to."""

import json
from types import SimpleNamespace

import pytest

from ebbtide.cli.batch_outputs import folders
from ebbtide.errors import InvalidJob
from ebbtide.files.batch_file import load_batch
from ebbtide.files.item_file import load_items
from ebbtide.simulator.workload import from_file

ITEMS = ["a b.wav", "#1", "007", "é, 'x'"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("separator", ["\n", "\r\n", "\r", " \t\n\n  "])
@pytest.mark.parametrize("ends", [0, 2])
def test_items_are_the_same_however_the_file_was_saved(tmp_path, encoding, separator, ends):
    (tmp_path / "items").write_bytes((separator.join(ITEMS) + separator * ends).encode(encoding))
    assert load_items(str(tmp_path / "items")) == ITEMS


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"a\nb\0c\0", "items:2: .*NUL"), (b"a\n\xe9", "items:2: .*UTF-8"), (b"x" * 70_000, "items:1: .*64 KiB")],
    ids=["nul", "latin-1", "long"],
)
def test_a_bad_item_is_refused_with_its_line_and_the_batchs(tmp_path, monkeypatch, data, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items").write_bytes(data)
    (tmp_path / "batch.yaml").write_text("- command: x\n  each: items\n")
    with pytest.raises(InvalidJob, match=f"^batch.yaml:2: each: {message}"):
        load_batch("batch.yaml").read_item_files()


@pytest.mark.parametrize("field", ["after", "after_any", "inputs", "count", "each", "max_parallel"])
def test_simulate_refuses_what_it_cannot_play(tmp_path, field):
    (tmp_path / "load.yaml").write_text(f"- {{duration: 1m}}\n- {{duration: 1m, {field}: 2}}\n")
    with pytest.raises(InvalidJob, match=f"load.yaml:2: {field}: a simulation plays no"):
        from_file(str(tmp_path / "load.yaml"))


def test_a_replay_leaves_out_recorders_which_take_no_room(tmp_path):
    times = dict.fromkeys(("submitted_at", "started_at", "finished_at"), "2027-01-31T09:00:00Z")
    records = [{"name": "proj.add", "cpu": 1.0, **times}, {"name": "ebbtide.record_outcome", "cpu": 0.0, **times}]
    (tmp_path / "history.json").write_text(json.dumps(records))
    workload = from_file(str(tmp_path / "history.json"))
    assert ([job["name"] for job in workload.jobs], workload.skipped) == (["proj.add"], 0)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        (("a", 0, "out/0"), ("a", 1, "out/1"), [".", "."]),
        (("a", 0, "out"), ("a", 1, "OUT"), ["outputs/a/0", "outputs/a/1"]),
        (("a", None, "out/"), ("../b", None, "out/1"), ["outputs/a", "outputs/id1"]),
        (("a", None, "out"), ("a", None, "out"), ["outputs/id0", "outputs/id1"]),
    ],
)
def test_no_job_of_a_batch_overwrites_anothers_outputs(one, other, expected):
    jobs = [
        SimpleNamespace(id=f"id{number}", name=name, index=index, outputs=[{"path": path}])
        for number, (name, index, path) in enumerate([one, other])
    ]
    assert list(folders(jobs).values()) == expected
