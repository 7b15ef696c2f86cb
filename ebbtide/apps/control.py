"""Listens on the application's control exchange, as one Celery worker however many processes do so."""

import io
import logging
import pickle
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

from kombu import Consumer, Exchange, Producer, Queue
from kombu.matcher import match
from kombu.utils import json
from redis import ResponseError

from ebbtide.apps.application import Application
from ebbtide.apps.brokers.internals import check_subscription, redis_client
from ebbtide.apps.commands import DURABLE, Commands
from ebbtide.apps.events import Events
from ebbtide.apps.problems import Problems
from ebbtide.errors import Unavailable
from ebbtide.store import Store

log = logging.getLogger(__name__)

_SERIALIZERS = {"application/json": "json", "application/x-python-serialize": "pickle"}
#: Seconds for which RabbitMQ keeps commands while no worker runs.
_KEPT_FOR = 3600
_WAIT = 0.5
_REPLY_FIELDS = ("exchange", "routing_key")


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it names {module}.{name}, and only plain data is read")


@dataclass(frozen=True)
class _Command:
    message: Any
    serializer: str
    fields: dict[str, Any]


def _read(message: Any) -> _Command:
    serializer = _SERIALIZERS.get(message.content_type)
    if serializer is None:
        raise ValueError(f"it is {message.content_type}, and only JSON and pickle are read")
    fields = json.loads(message.body) if serializer == "json" else _DataUnpickler(io.BytesIO(message.body)).load()
    if not isinstance(fields, dict) or not isinstance(fields.get("method"), str):
        raise ValueError("it names no command")
    return _Command(message, serializer, fields)


def _is_for(hostname: str, fields: dict[str, Any]) -> bool:
    if fields.get("destination"):
        return hostname in fields["destination"]
    if fields.get("pattern") and fields.get("matcher"):
        return bool(match(hostname, fields["pattern"], fields["matcher"]))  # type: ignore[arg-type]
    return True


class Control:
    def __init__(self, application: Application, store: Store, events: Events, problems: Problems) -> None:
        self._application, self._problems, self._clock = application, problems, events.clock
        self._commands = Commands(application, store, events)
        self._uses_redis = application.settings.uses_redis
        self._received: deque[_Command] = deque()
        #: Revokes that came while the store was away.
        self._postponed: deque[_Command] = deque()

    def serve(self, connection: Any, stopping: threading.Event) -> None:
        if not self._uses_redis:
            # RabbitMQ delivers them again.
            self._received.clear()
            self._postponed.clear()
        consumer = Consumer(connection.default_channel, [self._mailbox()], on_message=self._on_message)
        consumer.consume(no_ack=self._uses_redis)
        self._problems.set("control", None)
        while not stopping.is_set():
            with suppress(TimeoutError):
                connection.drain_events(timeout=_WAIT)
            while self._postponed and self._handle(connection, self._postponed[0]):
                self._postponed.popleft()
            while self._received:
                if not self._handle(connection, command := self._received.popleft()):
                    self._postponed.append(command)
            if self._uses_redis:
                check_subscription(connection)
            else:
                connection.heartbeat_check()

    def _mailbox(self) -> Queue:
        """On RabbitMQ all our workers share it, so one gets each command. On Redis each gets them all."""
        exchange = f"{self._application.settings.control_exchange}.pidbox"
        return Queue(
            f"{self._application.namespace}.{exchange}",
            Exchange(exchange, type="fanout", durable=False),
            expires=_KEPT_FOR,
            message_ttl=_KEPT_FOR,
        )

    def _on_message(self, message: Any) -> None:
        try:
            command = _read(message)
            self._clock.adjust(int(message.headers.get("clock") or 0))
            if _is_for(self._application.hostname, command.fields):
                self._received.append(command)
                return
        except Exception as error:
            log.warning("a control command for %s is ignored: %s", self._application.name, error)
        self._acknowledge(message)

    def _acknowledge(self, message: Any) -> None:
        if not self._uses_redis:
            message.ack()

    def _handle(self, connection: Any, command: _Command) -> bool:
        """False if it must be tried again."""
        has_effect = command.fields["method"] in DURABLE or not command.fields.get("reply_to")
        try:
            reply = self._run(command) if has_effect else None
        except Unavailable:
            return False
        # Before the reply, so that a command which cannot be answered does not come back for ever.
        self._acknowledge(command.message)
        if self._is_ours_to_answer(connection, command):
            self._reply(connection, command, reply if has_effect else self._run(command))
        return True

    def _run(self, command: _Command) -> object:
        method = command.fields["method"]
        try:
            return self._commands.run(method, command.fields.get("arguments") or {})
        except Exception as error:
            if isinstance(error, Unavailable) and method in DURABLE:
                raise
            log.warning("the control command %r for %s failed: %r", method, self._application.name, error)
            return {"error": repr(error)}

    def _is_ours_to_answer(self, connection: Any, command: _Command) -> bool:
        reply_to, expires = command.fields.get("reply_to"), command.message.headers.get("expires")
        if not isinstance(reply_to, dict) or not all(isinstance(reply_to.get(each), str) for each in _REPLY_FIELDS):
            return False
        # Well past its time, even if the sender's clock is off.
        if isinstance(expires, float) and 0 < expires < time.time() - 300:
            return False
        if not self._uses_redis:
            return True
        prefix = self._application.settings.broker_transport_options.global_keyprefix + self._application.namespace
        # Every worker of ours gets the command, and the first to set this key answers.
        key = f"{prefix}.reply.{command.fields.get('ticket')!a}"
        try:
            return bool(redis_client(connection).set(key, 1, ex=60, nx=True))
        except ResponseError:
            return False  # A full broker would refuse the reply too.

    def _reply(self, connection: Any, command: _Command, reply: object) -> None:
        reply_to = command.fields["reply_to"]
        exchange = Exchange(reply_to["exchange"], type="direct", durable=False, delivery_mode="transient")
        Producer(connection.default_channel, exchange).publish(
            {self._application.hostname: reply},
            routing_key=reply_to["routing_key"],
            headers={"ticket": command.fields.get("ticket"), "clock": self._clock.forward()},
            serializer=command.serializer,
        )
