"""What passes between the control steps and a provider."""

from dataclasses import dataclass

from ebbtide.model.pool import InstanceType


@dataclass(frozen=True)
class Owner:
    """The two tags that make an instance ours. Both must match exactly before anything is destroyed."""

    deployment: str
    store_id: str


@dataclass(frozen=True)
class Launch:
    """A batch of instances of one type."""

    id: str
    #: The provider's idempotency key.
    key: str
    owner: Owner
    pool: str
    type: InstanceType
    count: int
    #: What each agent needs in order to join. It holds the launch's token.
    boot: dict[str, str | float | None]
    #: Whether the configuration lets instances dial the gateway with no TLS.
    allow_http: bool = False


@dataclass(frozen=True)
class Listed:
    """An instance that the provider has, as its tags describe it."""

    provider_id: str
    owner: Owner
    pool: str
    launch: str
    #: Seconds since the launch, by the provider's own clock.
    age: float
    #: If it no longer works but is not yet cleaned up: what is known of the cause.
    ended: str | None = None
    #: The provider confirms that nothing is left of it.
    gone: bool = False


@dataclass(frozen=True)
class Bucket:
    """A provider's rate limit: it holds `size` tokens, and gains `rate` a second."""

    name: str
    size: float
    rate: float
