"""Celery settings for our Redis as a broker, and sending callbacks to the application's."""

import os
import ssl
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from celery import Celery

from ebbtide.files.config_file import Loaded
from ebbtide.store.callbacks import Callback
from ebbtide.store.connection import TIMEOUT

TIMEOUTS = {"socket_timeout": TIMEOUT, "socket_connect_timeout": TIMEOUT}


def ignore_celery_variables() -> None:
    """They are meant for the user's own application, and Celery would let them override our settings."""
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND", "CONFIG_MODULE"):
        os.environ.pop(f"CELERY_{name}", None)


def redis_broker(url: str) -> dict[str, Any]:
    """The same Redis as the store's, in kombu's spelling."""
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    database = query.get("db") or (parts.path.strip("/") if parts.scheme != "unix" else "") or "0"
    if parts.scheme == "unix":
        return {"broker_url": f"redis+socket://{parts.netloc}{parts.path}?virtual_host={database}"}
    tls = {"ssl_cert_reqs": ssl.CERT_REQUIRED} | {key: value for key, value in query.items() if key.startswith("ssl_")}
    return {"broker_url": f"redis://{parts.netloc}/{database}", "broker_use_ssl": parts.scheme == "rediss" and tls}


class CallbackSender:
    """A Celery application with stock settings, so that the application's workers need none for us."""

    def __init__(self, loaded: Loaded) -> None:
        callbacks = loaded.config.callbacks
        self._queue = callbacks.queue
        self._app = Celery("ebbtide-callbacks", set_as_current=False)
        self._app.conf.update(
            {"broker_url": callbacks.broker_url} if callbacks.broker_url else redis_broker(loaded.redis_url),
            # The step's own backoff is the only retry. AMQP confirms nothing unless it is asked to.
            broker_transport_options={**TIMEOUTS, "max_retries": 0, "confirm_publish": True},
        )

    def __call__(self, callback: Callback) -> None:
        queue = callback.queue or self._queue
        self._app.send_task(
            callback.task, kwargs=callback.kwargs, task_id=callback.id, queue=queue, retry=False, ignore_result=True
        )
