"""An application's Celery tasks: each message is a job, and its caller always hears how it ended."""

import base64
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from ebbtide.errors import Unavailable
from ebbtide.model.jobs.admission import Admitted
from ebbtide.model.jobs.record import JobRecord
from ebbtide.store.jobs import Jobs
from ebbtide.store.jobs.submissions import record_fields
from ebbtide.store.runtime.connection import FULL, Connection, chunks_by_size, encode, present
from ebbtide.store.schema.keys import Key

#: Unless its settings say otherwise, the interpreter decides whether an interrupted task runs again.
_UNLIMITED = 1_000_000
_MOST_LISTED = 1000


@dataclass(frozen=True)
class TaskMessage:
    admitted: Admitted
    #: The key of the application's `tasks` that its name matched, or "" for the defaults alone.
    rule: str
    task_id: str | None
    #: The same for a redelivery. Only a message that `may_be_repeat` is dropped for it.
    identity: str
    may_be_repeat: bool
    #: JSON: all of the message but its body.
    head: dict[str, Any]
    body: bytes
    expires_at: datetime | None = None
    stamps: dict[str, list[str]] = field(default_factory=dict)
    #: Why it cannot run. Its job then fails at once.
    refusal: str | None = None


class Unpublished(Exception):
    """The store lacks a message's pool, or the spec of its rule."""


def _stamps(headers: Mapping[str, Iterable[str]]) -> list[str]:
    """As digests, since a stamp can be of any length."""
    pairs = (json.dumps([header, value]) for header, values in headers.items() for value in values)
    return [f"stamp:{hashlib.sha256(pair.encode()).hexdigest()[:16]}" for pair in pairs]


class Tasks:
    def __init__(self, connection: Connection, jobs: Jobs) -> None:
        self._connection, self._jobs = connection, jobs

    def publish(self, app: str, specs: Mapping[str, Mapping[str, Any]]) -> None:
        """What the agent needs for the tasks of each rule. Queued tasks get these too, so they may be the fix."""
        self._connection.run("tasks/publish", app=app, specs={rule: encode(spec) for rule, spec in specs.items()})

    def room(self, app: str, max_queued: int) -> int:
        """How many more messages may be taken from the broker now."""
        return int(self._connection.run("tasks/read_room", app=app, max_queued=max_queued))

    def accept(self, app: str, messages: Sequence[TaskMessage]) -> list[str | None]:
        """Each one's job, or None for a redelivery. After an error, repeat the call with `may_be_repeat`."""
        ids: list[str | None] = []
        encoded = (self._encoded(app, message) for message in messages)
        for chunk in chunks_by_size(encoded, lambda each: len(each[1])):
            arrivals = [arrival for arrival, _ in chunk]
            reply = self._connection.run("tasks/accept", *(text for _, text in chunk), app=app, arrivals=arrivals)
            if "unpublished" in reply:
                raise Unpublished(reply["unpublished"])
            if "refused" in reply:
                raise Unavailable(FULL if reply["refused"] == "full" else "Redis may evict jobs; see `ebbtide doctor`.")
            ids += [id_ or None for id_ in reply["ids"]]
        return ids

    def _encoded(self, app: str, message: TaskMessage) -> tuple[dict[str, Any], bytes]:
        head, spec = json.dumps(message.head).encode(), message.admitted.spec
        text = b"%b\n%b" % (head, base64.b64encode(message.body))
        task = present(
            app=app,
            rule=message.rule,
            id=message.task_id or None,
            head_size=len(head),
            stamps=_stamps(message.stamps) or None,
            expires_at=message.expires_at and round(message.expires_at.timestamp() * 1000),
            rerun_anyway="max_interruptions" in spec.model_fields_set or None,
        )
        id_ = hashlib.sha256(f"{app}\0{message.identity}".encode(errors="replace")).hexdigest()[:16]
        job = record_fields(id_, message.admitted)
        job |= {"task": task, "needs": ["celery", *job.get("needs", ())], "size": len(text)}
        if "rerun_anyway" not in task:
            job["max_interruptions"] = _UNLIMITED
        arrival = present(
            job=job,
            spec=encode({"command": spec.command}),
            # An application may well send the very same message twice.
            other_id=None if message.may_be_repeat else self._jobs.new_id(),
            refusal=message.refusal,
        )
        return arrival, text

    def revoke(self, app: str, task_ids: Iterable[str], terminate: bool = False) -> None:
        """Also tasks that arrive within a week. One that has started is stopped only with `terminate`."""
        list(self._connection.run_on_each("tasks/revoke", task_ids, app=app, terminate=terminate))

    def revoke_stamped(self, app: str, headers: Mapping[str, Iterable[str]], terminate: bool = False) -> list[str]:
        """As `revoke`, for the tasks that carry any of these stamps. Returns the ids of those that it found."""
        stamps = _stamps(headers)
        self._connection.run("tasks/revoke_stamped", app=app, stamps=stamps, ids=[])
        with self._connection.translated():
            index = self._connection.redis.zscan_iter(self._connection.key(Key.tasks, app), count=1000)
            ids = sorted({id_.decode() for id_, _ in index})
        found = self._connection.run_on_each("tasks/revoke_stamped", ids, app=app, stamps=stamps, terminate=terminate)
        return list(found)

    def set_events(self, app: str, on: bool) -> None:
        self._connection.run("tasks/set_events", app=app, on=on)

    def sends_events(self, app: str) -> bool:
        with self._connection.translated():
            text: Any = self._connection.redis.get(self._connection.key(Key.app, app))
        return bool(text and json.loads(text).get("events"))

    def unfinished(
        self, app: str, which: Literal["active", "reserved", "scheduled"]
    ) -> list[tuple[JobRecord, dict[str, Any]]]:
        """Each with the head of its message. `reserved` ones are queued, and `scheduled` ones wait for their time."""
        ids = self._connection.run("tasks/read_unfinished", app=app, which=which, limit=_MOST_LISTED)
        found = self._connection.run_on_each("tasks/read_heads", ids)
        heads = {each["id"]: json.loads(each["head"]) for each in found}
        return [(job, heads[job.id]) for job in self._jobs.get_many(heads)]

    def report(self, app: str, pool: str, problem: str | None) -> None:
        """Shows intake's trouble in the pool's status. None takes it away."""
        self._connection.run("pools/report", pool=pool, reason=f"intake_failing:{app}", message=problem)
