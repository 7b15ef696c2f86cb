"""Runs one service in this process: a worker, beat, the gateway or Flower."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any

from ebbtide.errors import ConfigError, Unreachable
from ebbtide.files.config_file import Loaded
from ebbtide.model.addresses import is_loopback, split_listen
from ebbtide.model.config import Flower
from ebbtide.model.queues import FAMILIES, queue_name
from ebbtide.store import Store
from ebbtide.workers.embedded import using_redis
from ebbtide.workers.ports import bind

#: Set for the children of a supervisor, whose end of their standard input closes when it dies.
SUPERVISED = "EBBTIDE_SUPERVISED"

log = logging.getLogger(__name__)


def log_to_stderr(role: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {role:<7} %(message)s", datefmt="%H:%M:%S", level=logging.WARNING)
    logging.getLogger("ebbtide").setLevel(logging.INFO)


def check_flower(flower: Flower) -> None:
    everywhere = split_listen(flower.listen)[0] in ("0.0.0.0", "::")
    if (everywhere or not is_loopback(f"http://{flower.listen}")) and not os.environ.get("FLOWER_BASIC_AUTH"):
        problem = "off loopback, Flower needs a login; listen on 127.0.0.1, or set FLOWER_BASIC_AUTH=user:password"
        raise ConfigError(problem, ["flower", "listen"])
    bind(flower.listen, "flower.listen").close()


def _end_with_supervisor() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def run_service(role: str, loaded: Loaded, families: Sequence[str] = FAMILIES) -> None:
    if role == "worker":
        loaded.check_gateway()
    log_to_stderr(role)
    # Until the service installs its own handler, and again afterwards, so that Redis is released on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    supervised = bool(os.environ.get(SUPERVISED))
    if supervised:
        threading.Thread(target=_end_with_supervisor, daemon=True).start()
    with using_redis(loaded):
        store = Store.open(loaded.redis_url, loaded.config.deployment)
        try:
            # Refuses a store of a newer format before anything is written beside it.
            store.connection.now()
        except Unreachable:
            if not supervised:
                raise
        if role == "gateway":
            from ebbtide.workers.gateway import serve

            log.info("listening on %s", loaded.config.gateway.listen)
            serve(loaded.config, store)
        else:
            _run_celery(role, loaded, families)


def _run_celery(role: str, loaded: Loaded, families: Sequence[str]) -> None:
    from celery import signals
    from celery.exceptions import SecurityWarning

    from ebbtide.workers.celery_app import EbbtideApp

    def keep_our_logging(**_: Any) -> None:
        """Celery leaves logging alone if this signal has a receiver."""

    signals.setup_logging.connect(keep_our_logging)
    config, app = loaded.config, EbbtideApp(loaded)
    if role == "beat":
        app.Beat(quiet=True, redirect_stdouts=False).run()
    elif role == "flower":
        check_flower(config.flower)
        host, port = split_listen(config.flower.listen)
        log.info("listening on %s", config.flower.listen)
        app.start(["--quiet", "flower", f"--address={host}", f"--port={port}", "--logging=warning"])
    else:
        log.info("serving %s", ", ".join(families))
        if os.geteuid() == 0:
            warnings.simplefilter("ignore", SecurityWarning)
            log.warning("running as root, and so will the jobs of local pools")
        # Mingle and gossip add a second to the start, and the workers share nothing but the store.
        worker = app.Worker(
            hostname=app.presence.process.id,
            queues=[queue_name(config.deployment, family) for family in families],
            pool_cls="threads",
            without_mingle=True,
            without_gossip=True,
            quiet=True,
            redirect_stdouts=False,
        )
        worker.start()
        sys.exit(worker.exitcode)
