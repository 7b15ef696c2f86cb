"""The configuration, and the catalogue: the part of it that workers publish to Redis."""

import hashlib
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, model_validator

from ebbtide.errors import BadInput
from ebbtide.model.backoff import Backoff, TeardownBackoff
from ebbtide.model.fields import Count, Duration, Name, Period, Section, Size, Text, unknown
from ebbtide.model.pool import Pool
from ebbtide.model.stages import DeclaredStage, check_delays, check_stages
from ebbtide.model.units import quoted


def split_listen(listen: str) -> tuple[str, int]:
    match = re.fullmatch(r"([\w.-]+|\[[0-9a-fA-F:]+\]):([0-9]{1,5})", listen)
    if not match or not 0 < int(match[2]) < 65536:
        raise ValueError(f"{quoted(listen)} is not an address to listen on; write it like 127.0.0.1:8470")
    return match[1].strip("[]"), int(match[2])


def _listen(listen: str) -> str:
    split_listen(listen)
    return listen


def _has_host(url: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _http_url(url: str) -> str:
    if not _has_host(url, ("http", "https")):
        raise ValueError(f"{quoted(url)} is not an HTTP URL; write it like https://ebbtide.internal")
    return url.rstrip("/")


def _redis_url(url: str) -> str:
    # The value stays out of the message, since it may hold a password.
    on_network = _has_host(url, ("redis", "rediss")) and re.fullmatch("/?[0-9]*", urlsplit(url).path)
    if not on_network and not url.startswith("unix:///"):
        raise ValueError(
            "this is not a Redis URL; write it like redis://:password@host:6379/0 or unix:///path/redis.sock, "
            "and percent-encode special characters in the password"
        )
    for name, value in parse_qsl(urlsplit(url).query):
        if not (name.startswith("ssl_") and url.startswith("rediss:")) and not (name == "db" and value.isdecimal()):
            raise ValueError(f"option {quoted(name)} cannot be used here; keep only db=N and, with rediss://, ssl_*")
    return url


def _broker_url(url: str) -> str:
    if not re.match(r"[a-z0-9+]+://", url):
        raise ValueError("this is not a broker's URL; write it like amqp://user:password@host// or redis://host/0")
    return url


Listen = Annotated[Text, AfterValidator(_listen)]


class Gateway(Section):
    listen: Listen = "127.0.0.1:8470"
    url: Annotated[Text, AfterValidator(_http_url)] | None = None

    @property
    def agent_url(self) -> str:
        return self.url or "http://" + re.sub(r"^0\.0\.0\.0:", "127.0.0.1:", self.listen).replace("[::]", "[::1]")


class Flower(Section):
    listen: Listen = "127.0.0.1:5555"
    enabled: bool = True


class Sweeps(Section):
    reconcile: Period = 10
    reap: Period = 60
    orphan_grace: Duration = 120
    brake_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    large_pool: Count = 10


class Logs(Section):
    max_per_attempt: Size = 8 * 2**20
    max_total: Size = 256 * 2**20


class Callbacks(Section):
    """Where the application's tasks go. It stays out of the catalogue, since the URL may hold a password."""

    broker_url: Annotated[Text, AfterValidator(_broker_url)] | None = Field(default=None, repr=False)
    queue: Annotated[Text, Field(min_length=1)] = "celery"


class Catalogue(Section):
    """What every process of a deployment must agree on."""

    gateway: Gateway = Field(default_factory=Gateway)
    sweeps: Sweeps = Field(default_factory=Sweeps)
    provision: Backoff = Field(default_factory=Backoff)
    teardown: TeardownBackoff = Field(default_factory=TeardownBackoff)
    reruns: Backoff = Field(default_factory=Backoff)
    retention: Duration = 7 * 86400
    logs: Logs = Field(default_factory=Logs)
    default_pool: Name | None = None
    pools: Annotated[dict[Name, Pool], Field(min_length=1)]
    stages: Annotated[list[DeclaredStage], Field(max_length=200)] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.default_pool and self.default_pool not in self.pools:
            raise BadInput(unknown("pool", self.default_pool, self.pools), ["default_pool"])
        if self.retention < 1:
            raise BadInput("results would be gone before anyone read them; use 1s or more", ["retention"])
        check_stages(self.stages, self.pools)
        for name, pool in self.pools.items():
            try:
                check_delays(pool.defaults.delays, pool, self.stages)
            except BadInput as error:
                raise BadInput(error.problem, ["pools", name, "defaults", *error.field]) from None
        return self

    @cached_property
    def published(self) -> str:
        return self.model_dump_json(include=set(Catalogue.model_fields), exclude_unset=True)

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.published.encode()).hexdigest()[:12]


class Config(Catalogue):
    deployment: Name = "default"
    redis_url: Annotated[Text, AfterValidator(_redis_url)] | None = Field(default=None, repr=False)
    flower: Flower = Field(default_factory=Flower)
    callbacks: Callbacks = Field(default_factory=Callbacks)

    @classmethod
    def rearrange(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        if isinstance(data.get("flower"), str | bool) and data["flower"] != "":
            return {**data, "flower": {"enabled": data["flower"]}}
        return data
