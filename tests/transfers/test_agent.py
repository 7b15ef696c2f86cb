"""The real agent on its oldest Python, with a gateway whose files the test gives."""

import hashlib
import io
import json
import os
import tarfile
import threading
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.disks import fill, small_disk
from tests.support.lone_agent import LoneAgent, python
from tests.support.waiting import until
from tests.transfers.trees import tar


def sha256(data):
    return hashlib.sha256(data).hexdigest()


class FileAgent(LoneAgent):
    def __init__(self, folder):
        super().__init__(folder)
        #: By hash: the answer to each download in turn. The last one stays.
        self.uploads = {}
        self.inputs, self.outputs = [], {}
        #: What is added to each archive that arrives, in turn.
        self.damage = []
        self.write_takes = 0
        #: Downloads wait for it.
        self.lock = threading.Lock()
        files = {"do_GET": lambda request: self._get(request), "do_PUT": lambda request: self._put(request)}
        self._server.RequestHandlerClass = type("Handler", (self._server.RequestHandlerClass,), files)

    def upload(self, *answers):
        self.uploads[sha256(answers[-1])] = list(answers)
        return [{"sha256": sha256(answers[-1]), "dest": "in"}]

    def _get(self, request):
        query = dict(parse_qsl(urlsplit(request.path).query))
        self.downloads.append(query)
        with self.lock:
            pass
        if "start" in query:
            page = self.inputs[int(query["start"]) :][:2]
            items = [{"folder": folder, "sha256": data and sha256(data)} for folder, data in page]
            request._answer(200, json.dumps({"items": items}).encode())
        elif "position" in query:
            request._answer(200, self.inputs[int(query["position"])][1])
        elif answers := self.uploads.get(query["sha256"]):
            request._answer(200, answers.pop(0) if len(answers) > 1 else answers[0])
        else:
            request._answer(404, b'{"error": "it is gone"}')

    def _put(self, request):
        data = b""
        while size := int(request.rfile.readline(), 16):
            data += request.rfile.read(size + 2)[:-2]
        request.rfile.readline()
        if self.damage:
            time.sleep(self.write_takes)
            data += self.damage.pop()
        self.outputs[sha256(data)] = data
        request._answer(200, json.dumps({"sha256": sha256(data), "size": len(data)}).encode())

    def kept(self, id_):
        assert self.result(id_).outputs_complete, self.result(id_)
        with tarfile.open(fileobj=io.BytesIO(self.outputs[self.result(id_).outputs.sha256])) as archive:
            return {each.name: archive.extractfile(each).read() for each in archive if each.isreg()}


@pytest.fixture
def agent(tmp_path):
    yield (agent := FileAgent(tmp_path))
    agent.close()


def test_what_is_damaged_on_its_way_is_sent_again_and_never_used(agent):
    good = tar(("file", b"good"))
    bad = good.replace(b"good", b"evil")
    agent.start([python("3.9")]).damage = [b"noise"]
    id_ = agent.give("cp in/file out", upload=agent.upload(bad, good), outputs=["out"])
    assert (agent.kept(id_), len(agent.outputs)) == ({"out": b"good"}, 2)

    agent.uploads["1" * 64] = [bad]
    for name, problem in (("1" * 64, "does not match its hash"), ("2" * 64, "it is gone")):
        result = agent.result(agent.give("true", upload=[{"sha256": name, "dest": "."}]))
        assert (result.kind, problem in result.message) == ("start_failed", True)


def test_a_job_that_expected_the_submitters_files_hears_that_its_folder_is_empty(agent):
    agent.start([python("3.9")])
    messages = [agent.result(agent.give(command, outputs=["out"])).message for command in ("./mine.sh", "touch other")]
    assert ["starts with only its `upload`" in message for message in messages] == [True, False]


def test_outputs_that_are_sent_again_are_the_same_bytes_since_the_first_write_can_land_last(agent):
    agent.start().damage, agent.write_takes = [b"noise"], 1
    assert agent.kept(agent.give("echo good > out", outputs=["out"])) == {"out": b"good\n"}
    first, second = agent.outputs.values()
    assert first == second + b"noise"


def test_inputs_come_page_by_page_and_the_same_content_once(agent):
    same = tar(("part", b"same"))
    agent.inputs = [("inputs/a/0", same), ("inputs/a/1", tar(("part", b"1"))), ("inputs/b", None), ("inputs/c", same)]
    listing = agent.start([python("3.9")]).run("cd inputs; cat a/0/part a/1/part c/part; ls b", inputs=True)
    assert (listing, [each["position"] for each in agent.downloads if "position" in each]) == ("same1same", ["0", "1"])


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its user")
def test_with_run_as_the_files_are_the_users_and_no_link_brings_out_the_agents(agent):
    command = f"touch in/a/b/file in/a/new in/new && id -un > out && ln -s {agent.folder}/agent.json secret"
    agent.start([python("3.9")], run_as="nobody")
    id_ = agent.give(command, upload=agent.upload(tar(("a/b/file", b""))), outputs=["[os]*"])
    assert agent.kept(id_) == {"out": b"nobody\n"}
    assert "Left out of its outputs, as no file within its folder: 'secret'" in agent.result(id_).message


def test_files_are_moved_while_the_agent_has_more_open_than_its_jobs_may(agent):
    agent.start(["sh", "-c", 'ulimit -Sn 32; exec "$@"', "-", python("3.9")])
    crowd = [agent.give(["sleep", "600"]) for _ in range(10)]
    until(lambda: agent.started >= set(crowd))
    upload = agent.upload(tar(*((f"{number}/file", b"x") for number in range(50))))
    ids = [agent.give("ulimit -Sn > limit", upload=upload, outputs=["."]) for _ in range(12)]
    assert {(len(kept), kept["limit"]) for kept in map(agent.kept, ids)} == {(51, b"32\n")}


@pytest.mark.parametrize("mebibytes", [30, 22], ids=["the archive", "its files"])
def test_an_upload_that_cannot_fit_fails_its_job(agent, mebibytes):
    small_disk(agent.folder, "23m")
    result = agent.start().result(agent.give("true", upload=agent.upload(tar(("big", bytes(mebibytes * 2**20))))))
    assert (result.kind, "disk is too small" in result.message) == ("start_failed", True)


def test_a_disk_that_others_fill_during_a_download_is_the_instances_fault(agent):
    small_disk(agent.folder)
    with agent.start().lock:
        id_ = agent.give("true", upload=agent.upload(tar(("file", b"small"))))
        until(lambda: agent.downloads)
        fill(agent.folder)
    result = agent.result(id_)
    assert (result.kind, "No space left" in result.message) == ("fault", True)
