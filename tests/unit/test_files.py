"""Configuration and batch files."""

import json
import os
from pathlib import Path

import pytest

from ebbtide.errors import ConfigError, InvalidJob
from ebbtide.files import batch_file
from ebbtide.files.batch_file import load_batch
from ebbtide.files.config_file import load_config
from ebbtide.model.jobs.admission import admit

POOL = "pools:\n  a:\n    provider: local\n"
EC2 = "pools:\n  a:\n    provider: ec2\n    instance_types: [{name: t3.small, cpu: 2, memory: 2Gi}]\n"
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "comments and blank lines": lambda text: ("# note\n\n" + text + "\n  # end\n\n").encode(),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config(text):
    Path("ebbtide.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config().config


def jobs(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    batch, catalogue, specs = load_batch(name), load_config().config, []
    for index, job in enumerate(batch.jobs):
        try:
            specs.append(admit(job, catalogue).spec)
        except InvalidJob as error:
            error.index = index
            raise batch.locate(error) from None
    return specs


def test_with_no_file_one_local_pool_fits_this_machine():
    pool = load_config().config.pools["default"]
    [type_] = pool.instance_types
    assert (pool.provider, pool.max_instances) == ("local", 1)
    assert 1000 <= type_.cpu <= os.cpu_count() * 1000
    assert config("# nothing yet\n").pools["default"] == pool


def test_the_flag_beats_the_environment_which_beats_the_file(monkeypatch):
    for name in ("ebbtide", "variable", "flag"):
        Path(f"{name}.yaml").write_text(f"deployment: {name}")
    assert load_config().config.deployment == "ebbtide"
    monkeypatch.setenv("EBBTIDE_CONFIG", "variable.yaml")
    assert [load_config(path).config.deployment for path in (None, "flag.yaml")] == ["variable", "flag"]
    monkeypatch.setenv("EBBTIDE_DEPLOYMENT", "override")
    assert load_config("flag.yaml").config.deployment == "override"
    monkeypatch.setenv("EBBTIDE_REDIS_URL", "http://:hunter2@host")
    with pytest.raises(ConfigError, match=r"^EBBTIDE_REDIS_URL: redis_url: ") as refusal:
        load_config()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_how_a_configuration_is_saved_changes_nothing(save):
    text = POOL + "    setup: |\n      one\n      twö\n    idle_timeout: 90s\nflower: false\n"
    loaded = config(save(text))
    assert (loaded.pools["a"].setup, loaded.pools["a"].idle_timeout, loaded.flower.enabled) == ("one\ntwö\n", 90, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (POOL + "    idle_timout: 5s", ":4: pools.a.idle_timout: unknown key .* did you mean 'idle_timeout'"),
        (POOL + "    idle_timeout: 60", ":4: pools.a.idle_timeout: .*60s for seconds or 60m for minutes"),
        (POOL + "    min_idle: 1\n    min_idle: 2", ":5: key 'min_idle' is repeated from line 4"),
        (POOL + "    max_instances: many", ":4: pools.a.max_instances: expected a whole number, not 'many'"),
        (POOL + "    min_idle: 5", ":4: pools.a.min_idle: this exceeds max_instances"),
        (POOL + "    instance_types:\n    - {name: x, cpu: 1, memory: 512m}", r":5: .*types\[0\].memory: .*512Mi"),
        (POOL + "    instance_types:\n    - {name: x, cpu: 1}", r":5: .*types\[0\].memory: this is required"),
        (POOL + "    defaults: {comand: x}", ":4: pools.a.defaults.comand: unknown key"),
        (POOL + "    defaults: {gpus: 1}", ":4: pools.a.defaults: no instance type fits"),
        (POOL + "    max_cpu: 1m", ":2: pools.a.instance_types: no type fits within"),
        (POOL + "    local: {a: b}", ":4: pools.a.local: the local provider has no settings"),
        (POOL + "default_pool: b", ":4: default_pool: unknown pool 'b'"),
        (POOL + "\tmin_idle: 1", ":4: this is not valid YAML .*remove the tab"),
        ("pools:\n  a:\n    provider: locl", ":3: pools.a.provider: .*did you mean 'local'"),
        ("pools:\n  a b: {provider: local}", ":2: pools.a b: .*not a valid name"),
        ("pools: [a]", ":1: pools: expected keys with values"),
        ("\ngateway: {listen: 8470}", ":2: gateway.listen: .*like 127.0.0.1:8470"),
        ("teardown: {backoff: 1h}", ":1: teardown.backoff: this exceeds backoff_max"),
        ("redis_url: redis://host/0?foo=1", ":1: redis_url: option 'foo' cannot be used"),
        (EC2, ":2: pools.a.ec2: this is required"),
        (EC2 + "    ec2: {region: eu-west-1}", ":5: pools.a.ec2.image_id: this is required unless"),
        (EC2 + "    ec2: {region: eu-west-1a, image_id: ami-1}", ":5: pools.a.ec2.region: .*like eu-west-1"),
        (EC2 + "    ec2: {region: eu-west-1, launch_template: t, public_ip: true}", ":5: .*public_ip: .*set it there"),
        (EC2 + "    ec2:\n      subnet: x", ":6: pools.a.ec2.subnet: .*did you mean 'subnets'"),
        (EC2 + "    ec2: {region: eu-west-1, tags: {'ebbtide:store': x}}", ":5: .*cannot start with aws: or ebbtide:"),
        (POOL + "    ec2: {region: eu-west-1, image_id: ami-1}", ":4: pools.a.ec2: the local provider would ignore"),
        ("- a", ":1: expected keys with values"),
        ("deployment: a\n---\ndeployment: b", ":3: a second document"),
        ("\ndeployment: \x01", ":2: .*control character"),
        (b"\n\ndeployment: caf\xe9", ":3: this is not UTF-8"),
        ("a: " + "[" * 99 + "]" * 99, ":1: this is nested more than 32 deep"),
        ("a: " + "[" * 100_000, ":1: .*nest"),
        ("a: &a [*a]", r":1: \*a names no earlier anchor"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), ":7: aliases"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_configuration_names_the_file_line_field_and_fix(text, message):
    with pytest.raises(ConfigError, match="^ebbtide.yaml" + message):
        config(text)


def test_the_catalogue_reads_back_as_it_was_published():
    loaded = config(POOL + "    defaults: {timeout: never, env: {A: null}}\nteardown: {backoff: 1s}\nretention: never")
    stored = type(loaded).from_store(json.loads(loaded.published) | {"from_a_later_release": 1})
    assert (stored.pools, stored.teardown.backoff_max, stored.fingerprint) == (loaded.pools, 300, loaded.fingerprint)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".yaml", "- command: 'echo é # 1'\n- '[ -d . ]'\n"),
        (".json", '[\n {"command": "echo é # 1"},\n "[ -d . ]"\n]\n'),
        (".jsonl", '{"command": "echo é # 1"}\n// note\n{"command": "[ -d . ]"}\n'),
        (".txt", "echo é # 1\n\n[ -d . ]\n"),
    ],
)
def test_every_batch_format_reads_the_same(suffix, text, named, save):
    assert [job.command for job in jobs("jobs" + suffix * named, save(text))] == ["echo é # 1", "[ -d . ]"]


@pytest.mark.parametrize("line", ["[ -d . ] && ls", "{ ls; } > out", '[ "$a" = b ]', "A=1 ls", ": > out"])
def test_shell_syntax_is_not_taken_for_json_or_yaml(line):
    assert [job.command for job in jobs("jobs", line)] == [line]


def test_values_reach_a_job_as_they_were_typed():
    [job] = jobs("a.yaml", "- command: [echo, 010, 1.10, no, null, ~]\n  env: {A: 1e3, B: , C: 12:30}\n  name:")
    assert (job.command[1:], job.name) == (["010", "1.10", "no", "null", "~"], None)
    assert job.env == {"A": "1e3", "B": "", "C": "12:30"}
    [job] = jobs("a.json", '[{"command": ["echo", 1.10, true], "env": {"A": 1e3}, "retries": 2}]')
    assert (job.command[1:], job.env, job.retries) == (["1.10", "true"], {"A": "1e3"}, 2)


def test_anchors_and_merges_work():
    first, second = jobs("a.yaml", "- &base {command: one, retries: 2}\n- {<<: *base, command: two}")
    assert (first.command, second.command, second.retries) == ("one", "two", 2)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "- command: a\n- command: b\n  timout: 5s", ":3: timout: .*did you mean 'timeout'"),
        ("a.yaml", "- command: a\n- name: b", ":2: command: this is required"),
        ("a.yaml", "- command: a\n  pool: defualt", ":2: pool: .*did you mean 'default'"),
        ("a.yaml", "- command: a\n  cpu: 9999", ":2: cpu: no instance type .* fits 9999 CPU"),
        ("a.yaml", "- command: a\n  env: {A=B: c}", ":2: env.A=B: "),
        ("a.yaml", "- command: []", ":1: command: the command is empty"),
        ("a.yaml", "\ncommand: a", ":2: expected a list of jobs"),
        ("a.yaml", "- command: " + "x" * 300_000, ":1: the job takes .* 256 KiB"),
        ("a.yaml", "# empty", ": it holds no jobs"),
        ("a.jsonl", '{"command": "a"}\n\n{"command": "b", "cpu": "x"}', ":3: cpu: "),
        ("a.jsonl", '{"command": "a"}\n{"command": "b",}', ":2: this is not valid JSON"),
        ("a.jsonl", '{"command": "a", "command": "b"}', ":1: key 'command' is repeated"),
        ("a.jsonl", '{"command": "a\\u0000"}', ":1: command: .*NUL"),
        ("a.jsonl", '{"command": "a", "name": "\\ud800"}', ":1: name: .*UTF-8"),
        ("a.jsonl", '["echo", "hi"]\n["echo", "ho"]', ":2: text follows the list"),
        ("a.json", '[{"command": "a"},\n{"command": "b"}', ":2: this is not valid JSON"),
        ("a.json", "[" * 100_000, ":1: this is nested too deeply"),
        ("a.txt", "one\ntwo \\\n  three", ":2: a command cannot go on"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_batch_names_the_file_line_field_and_fix(name, text, message):
    with pytest.raises(InvalidJob, match=f"^{name}{message}"):
        jobs(name, text)


def test_a_batch_over_the_limit_is_refused_at_its_first_extra_job():
    with pytest.raises(InvalidJob, match=r"a\.txt:1000001: .*a million"):
        jobs("a.txt", "true\n" * (batch_file.MAX_BATCH + 5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"match": "{kind: job, state: runing}"},
            "7: .*match.state: unknown job state 'runing'; did you mean 'running'",
        ),
        ({"match": "{kind: job, state: idle}"}, "7: .*match.state: unknown job state 'idle'"),
        ({"match": "{state: idel}"}, "7: .*did you mean 'idle'"),
        ({"match": "{state: queued, pool: b}"}, "7: .*match.pool: unknown pool"),
        ({"match": "{state: queued, type: machine}"}, "7: .*only instances have a type"),
        ({"match": "{state: idle}"}, "9: .*then: 'cancel' does not suit instances; use drain, hold, terminate"),
        ({"match": "{state: failed}"}, "9: .*does not suit the state failed"),
        ({"then": "drain"}, "9: .*'drain' does not suit jobs"),
        ({"then": "succeed", "match": "{state: running}"}, "9: .*only jobs on a sim pool"),
        ({"then": "{tsak: x}"}, "9: .*then.tsak: .*did you mean 'task'"),
        ({"delay": "-5s"}, "8: .*delay: a duration cannot be negative"),
        ({"delay": "5"}, "8: .*delay: 5 has no unit"),
        ({"name": "idle_timeout"}, "6: .*a built-in stage has this name"),
        ({"weight": "2"}, "10: .*add `group`"),
    ],
)
def test_a_bad_stage_is_refused_with_its_line(change, message):
    fields = {"name": "rule", "match": "{state: queued}", "delay": "1h", "then": "cancel"} | change
    with pytest.raises(ConfigError, match="^ebbtide.yaml:" + message):
        config(POOL + "stages:\n  -\n" + "".join(f"    {key}: {value}\n" for key, value in fields.items()))
