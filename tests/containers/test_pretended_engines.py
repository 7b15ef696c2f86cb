"""What no real engine does on a test's machine: cgroups, Docker's GPUs, and failing for good."""

import json

import pytest

from ebbtide.cli.doctor.engines import engine_findings
from ebbtide.errors import ConfigError
from ebbtide.model.config import Config
from ebbtide.providers.base import ProviderError
from ebbtide.providers.local import containers
from tests.support.deployment import SMALL
from tests.support.lone_agent import LoneAgent
from tests.support.waiting import until

INFO = {"MemoryLimit": True, "DockerRootDir": "/", "SecurityOptions": ["name=rootless"]}
KILLED = {"Running": False, "OOMKilled": True, "ExitCode": 137, "Error": "", "StartedAt": "2026-01-01T00:00:00Z"}


def add_docker(folder, script):
    (folder / "docker").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "docker").chmod(0o755)


def test_the_engines_word_on_memory_counts(tmp_path):
    answers = {"info": INFO, "image": [{"Id": "1"}], "create": 2, "container": KILLED}
    cases = "".join(f"{command}) echo '{json.dumps(answer)}';; " for command, answer in answers.items())
    add_docker(tmp_path, f'echo "$*" >> {tmp_path}/calls; case $1 in {cases} esac')
    agent = LoneAgent(tmp_path).start(env={"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)})
    try:
        result = agent.result(agent.give("true", {"shape": f"1000:{2**30}:2", "devices": [1, 3]}, image="any"))
    finally:
        agent.close()
    assert (result.out_of_memory, result.message) == (True, "It ran out of memory at its limit of 1Gi.")
    assert {f"--memory={2**30}", '--gpus="device=1,3"', "--user=0:0"} <= set((tmp_path / "calls").read_text().split())


@pytest.mark.parametrize(("script", "words"), [("echo no daemon >&2; exit 1", "no daemon"), ("sleep 600", "no answer")])
def test_a_local_instance_is_not_gone_until_its_engine_has_removed_its_containers(tmp_path, monkeypatch, script, words):
    if "sleep" in script:
        monkeypatch.setattr(containers, "_TIMEOUT", 0.1)
    (tmp_path / "remove-containers.sh").write_text(script)
    with pytest.raises(ProviderError, match=f"may still run: .*{words}"):
        until(lambda: containers.containers_are_gone(tmp_path))
    monkeypatch.undo()
    (tmp_path / "remove-containers.sh").write_text("true")
    until(lambda: containers.containers_are_gone(tmp_path))


def test_doctor_checks_the_engine_of_a_pool_that_needs_one(tmp_path, monkeypatch):
    def findings(**settings):
        config = Config.parse(
            {"pools": {"a": {"provider": "local", "instance_types": [SMALL], **settings}}}, ConfigError
        )
        return [(each.level, each.message) for each in engine_findings("a", config.pools["a"], config)]

    monkeypatch.setenv("PATH", str(tmp_path))
    add_docker(tmp_path, "echo permission denied >&2; exit 1")
    assert findings() == []
    [(level, message)] = findings(defaults={"image": "app"})
    assert (level, "permission denied" in message) == ("problem", True)
    [(level, message)] = findings(container_engine="podman", setup="install it")
    assert (level, "has no `podman`" in message) == ("warning", True)
