"""Writes an application's broker settings to a file descriptor, as JSON.

It runs in the application's own Python, which has no Ebbtide and can be as old as 3.8.
"""

import json
import os
import sys
import traceback
from typing import Any

_IMPORTERS = ("__main__", "celery", "kombu", "importlib")


def _unsupported(app: Any, source: str) -> object:
    """By the check that interpreters make, whose module is given as text."""
    module: dict[str, Any] = {}
    exec(source, module)
    return module["unsupported"](app)


def _describe(name: str) -> "dict[str, object]":
    from celery.app.utils import find_app

    app = find_app(name)
    # As a worker does, so that a broken module of tasks is found now.
    app.loader.import_default_modules()
    conf, url = app.conf, app.conf.broker_read_url or "amqp://guest:guest@localhost//"
    if conf.broker_user or conf.broker_password or conf.broker_vhost or conf.broker_port:
        url = app.connection_for_read().as_uri(include_password=True)
    queues: Any = app.amqp.queues.values()
    return {
        "settings": {
            "broker_url": url if isinstance(url, str) else ";".join(url),
            "broker_transport_options": conf.broker_transport_options,
            "broker_use_ssl": conf.broker_use_ssl or None,
            "control_exchange": conf.control_exchange,
            "event_exchange": conf.event_exchange,
            "task_events": bool(conf.worker_send_task_events),
        },
        "queues": [queue.name for queue in queues if not queue.alias],
        "broadcast_queues": [queue.alias for queue in queues if queue.alias],
        "tasks": sorted(app.tasks),
        "unsupported": _unsupported(app, sys.argv[3]),
        "task_serializer": conf.task_serializer,
        "task_protocol": conf.task_protocol,
    }


def _from_own_code(error: BaseException) -> str:
    """The traceback without the frames that only lead to the application, which would bury its own."""
    each: Any = error
    while each is not None:
        while each.__traceback__ and _package(each.__traceback__.tb_frame) in _IMPORTERS:
            each.__traceback__ = each.__traceback__.tb_next
        each = each.__context__
    return "".join(traceback.format_exception(type(error), error, error.__traceback__))


def _package(frame: Any) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def main() -> None:
    sys.path.insert(0, os.getcwd())
    try:
        found = _describe(sys.argv[1])
    except BaseException as error:
        found = {"error": _from_own_code(error)}
    with os.fdopen(int(sys.argv[2]), "w") as file:
        json.dump(found, file, default=str, skipkeys=True)
    # The application may have started threads that would never end.
    os._exit(0)


if __name__ == "__main__":
    main()
