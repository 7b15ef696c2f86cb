"""The task's command, run by any Python from 3.9 on: writes boot.json, fetches the agent, and becomes it."""

import base64
import json
import os
import signal
import sys


def start() -> None:
    # As a container's first process, it would otherwise ignore the signal.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    # Jobs inherit the agent's environment, so both tokens leave it.
    payload = json.loads(base64.b64decode(os.environ.pop("EBBTIDE_PAYLOAD")))
    os.environ.pop("NOMAD_TOKEN", None)
    # Outside a container, only this keeps jobs to the GPUs that Nomad reserved.
    devices = os.environ.get("NVIDIA_VISIBLE_DEVICES", "")
    if devices.startswith(("GPU-", "MIG-")):
        os.environ["CUDA_VISIBLE_DEVICES"] = devices
    os.chdir(os.environ["NOMAD_TASK_DIR"])
    with open(os.open("boot.json", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        json.dump({**payload["boot"], "provider_id": os.environ["NOMAD_JOB_ID"]}, file)
    exec(payload["fetch"], {"__name__": "__main__"})
    os.execv(sys.executable, [sys.executable, "-I", "agent.pyz", "boot.json"])


if __name__ == "__main__":
    start()
