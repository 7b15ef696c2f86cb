"""Starts the agent: `python3 agent.pyz BOOT_FILE`. It keeps its own files beside the boot file."""

from __future__ import annotations

import json
import math
import os
import sys
import time
from typing import Any

from .ec2 import instance_id
from .link import Link, Reply
from .loop import Loop, log, retry_wait
from .processes import adopt_orphans, keep_files_from_children


def _save_secret(state_file: str) -> str:
    """Saved before its first use, so that the agent can join again after a restart."""
    try:
        with open(state_file) as file:
            secret: str = json.load(file)["secret"]
    except (OSError, ValueError, KeyError):
        secret = os.urandom(32).hex()
    with open(os.open(state_file + ".new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump({"secret": secret, "pid": os.getpid()}, file)
    os.replace(state_file + ".new", state_file)
    return secret


def _join(boot: dict[str, Any], secret: str, run: str, folder: str) -> dict[str, Any] | None:
    link, failures = Link(boot, secret), 0
    request = {"launch": boot["launch"], "token": boot["token"], "run": run, "workdir": folder}
    deadline = time.monotonic() + (boot["abandon_after"] or math.inf)
    while time.monotonic() < deadline:
        try:
            provider_id = boot.get("provider_id") or instance_id(boot["ec2_metadata"])
            reply = link.post("join", {**request, "provider_id": provider_id, "address": link.own_address()})
        except OSError as error:
            reply = Reply(0, {"error": repr(error)})
        if reply.status == 200:
            return None if reply.body.get("leave") else reply.body
        if reply.status == 401:
            log(f"ending: the gateway at {boot['gateway']} does not know this launch")
            return None
        if not failures:
            log(f"cannot join at {boot['gateway']}, and will keep trying: {reply.status} {reply.body.get('error')}")
        failures += 1
        time.sleep(retry_wait(failures // 4, 2))
    log("ending: could not join within abandon_after")
    return None


def main() -> None:
    boot_file = os.path.abspath(sys.argv[1])
    with open(boot_file) as file:
        boot = json.load(file)
    folder = os.path.dirname(boot_file)
    state_file = os.path.join(folder, "agent.json")
    secret, run = _save_secret(state_file), os.urandom(8).hex()
    keep_files_from_children()
    joined = _join(boot, secret, run, folder)
    if joined:
        adopt_orphans()
        Loop(boot, joined, state_file, secret, run).run()
