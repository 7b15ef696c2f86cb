"""The steps of a launch, each stored before or after the provider is called."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from ebbtide.model.launch import Assignment
from ebbtide.model.resources import Shape
from ebbtide.store.runtime.connection import Connection, present
from ebbtide.store.schema.records import StoredLaunch


@dataclass(frozen=True)
class OpenLaunch:
    id: str
    type: str
    count: int
    #: Goes up whenever its request must change.
    revision: int
    calls: int
    token: str
    #: The provider's request, once a worker has stored it.
    request: dict[str, Any] | None
    #: For a single-use instance: its attempt and its size.
    assignment: Assignment | None = None
    shape: Shape | None = None
    #: The job's fields that an assignment cannot carry. Its pool had agents when it was accepted.
    needs_agent_for: list[str] = field(default_factory=list)
    #: In a `local` pool: each instance's GPUs.
    devices: list[list[int]] = field(default_factory=list)
    #: Those that have no machine yet, each with the job that called for it.
    instances: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class QuotaUse:
    """What a provider had launched for a pool when it refused more."""

    instances: int
    cpu: int
    #: Of one instance of the refused type.
    refused_cpu: int
    #: What the refusals before it have shown.
    learnt: "QuotaLimit"


@dataclass(frozen=True)
class QuotaLimit:
    #: The number of instances below which the type is worth trying again.
    ceiling: int | None = None
    #: Once the pool is down to this many CPUs and is still refused, freeing instances is `futile`.
    futile_at: int | None = None
    futile: bool = False


@dataclass(frozen=True)
class Call:
    """One call of the provider for a launch."""

    launch: str
    number: int
    request: dict[str, Any]
    place: str
    #: The store's time of this call, and of the last one before it that may have launched instances.
    at: int
    unknown_at: int | None

    @property
    def after_unknown(self) -> bool:
        return self.unknown_at is not None

    def follows_unknown_within(self, seconds: float) -> bool:
        return self.unknown_at is not None and self.at - self.unknown_at < seconds * 1000


class Launches:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def read(self, id_: str) -> OpenLaunch | None:
        reply = self._connection.run("launches/read", id=id_)
        if reply is None:
            return None
        raw: StoredLaunch = reply["launch"]
        count = min(len(raw["awaited"]), raw.get("at_most", len(raw["awaited"])))
        request = json.loads(raw["request"]) if "request" in raw else None
        launch = OpenLaunch(id_, raw["type"], count, raw["revision"], raw.get("calls", 0), raw["token"], request)
        launch = replace(launch, instances={each["id"]: each.get("for_job") for each in reply["instances"]})
        if attempt := reply.get("assignment"):
            shape, spec = Shape.from_key(attempt.pop("shape")), json.loads(attempt.pop("spec"))
            carried = {each.name: spec.pop(each.name) for each in fields(Assignment) if each.name in spec}
            return replace(launch, assignment=Assignment(**attempt, **carried), shape=shape, needs_agent_for=list(spec))
        return replace(launch, devices=[list(each) for each in reply["devices"]][:count])

    def quota_use(self, launch: OpenLaunch) -> QuotaUse | None:
        reply = self._connection.run("launches/read_quota_use", id=launch.id)
        if reply is None:
            return None
        last = reply.pop("backoff", {})
        learnt = QuotaLimit(last.get("ceiling"), last.get("futile_at"), last.get("futile", False))
        return QuotaUse(**reply, learnt=learnt if last.get("reason") == "provider_quota" else QuotaLimit())

    def begin(self, launch: OpenLaunch, request: dict[str, Any], place: str) -> Call | None:
        """The call to make: always with the first request that was stored. None if the launch has changed."""
        raw = self._connection.run(
            "launches/begin", id=launch.id, revision=launch.revision, request=json.dumps(request), place=place
        )
        return raw and Call(
            launch.id, raw["call"], json.loads(raw["request"]), raw["place"], raw["now"], raw.get("unknown_since")
        )

    def launched(self, call: Call, provider_ids: list[str]) -> None:
        self._connection.run("launches/finish", id=call.launch, provider_ids=provider_ids)

    def refused(self, launch: OpenLaunch, call: Call | None, reason: str, message: str, quota: QuotaLimit) -> None:
        """Nothing exists for this launch. Its capacity is released, and its type backs off."""
        number, refusal = call.number if call else launch.calls, {"reason": reason, "message": message}
        self._connection.run(
            "launches/finish", id=launch.id, call=number, refusal=refusal, quota=present(**asdict(quota))
        )

    def revise(self, launch: OpenLaunch, call: Call | None, at_most: int | None) -> None:
        """Nothing exists for this request. The launch is prepared again at once, under a new key."""
        number = call.number if call else launch.calls
        self._connection.run("launches/finish", id=launch.id, call=number, revise=True, at_most=at_most)

    def postponed(self, call: Call) -> None:
        """This call did nothing. Unless an earlier one may have, the launch can change until it is tried again."""
        self._connection.run("launches/finish", id=call.launch, call=call.number, unknown_since=call.unknown_at)
