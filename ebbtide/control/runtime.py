"""What the steps of one process share: the store, and each pool's provider."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ebbtide import providers
from ebbtide.errors import Unavailable
from ebbtide.model.config.pool import Pool
from ebbtide.providers.base import BadCredentials, Paced, Provider, ProviderContext, ProviderError
from ebbtide.store import Store
from ebbtide.store.agenda.callbacks import Callback
from ebbtide.store.pools.catalogue import PoolContext


def _cannot_send(callback: Callback) -> None:
    raise RuntimeError("only a worker can send callbacks")


class Runtime:
    def __init__(
        self,
        store: Store,
        host: str,
        *,
        build: Callable[[Pool, ProviderContext], Provider] = providers.build,
        send: Callable[[Callback], None] = _cannot_send,
        secret_variables: frozenset[str] = frozenset(),
    ) -> None:
        self.store = store
        self.site = ProviderContext(host, store.connection.rng, store.sim, store.limits, secret_variables)
        self.send = send
        self._build = build
        self._providers: dict[str, Provider] = {}
        # One for each pool, since building a provider can hang on its credentials.
        self._locks: dict[str, threading.Lock] = {}

    def provider(self, context: PoolContext) -> Provider:
        with self._locks.setdefault(context.name, threading.Lock()):
            provider = self._providers.get(context.name)
            if provider is None or provider.pool != context.pool:
                provider = self._providers[context.name] = self._build(context.pool, self.site)
            return provider

    def note_error(self, context: PoolContext, error: Exception) -> None:
        # An SDK client that was built without credentials stays without them.
        if isinstance(error, BadCredentials):
            self._providers.pop(context.name, None)

    @contextmanager
    def counting(self, context: PoolContext, call: str) -> Iterator[None]:
        """Counts a call to the provider by its outcome."""
        try:
            yield
        except Exception as error:
            self.count(context, call, error)
            raise
        self.count(context, call, None)

    def count(self, context: PoolContext, call: str, error: Exception | None) -> None:
        outcome = error.reason if isinstance(error, ProviderError) else ProviderError.reason if error else "ok"
        # A metric must not hide the call's own outcome.
        with suppress(Unavailable):
            if not isinstance(error, Paced):
                self.store.metrics.count_call(context.name, call, outcome)

    def take(self, step: str, context: PoolContext, limit: int | None = None) -> list[str]:
        """The items that are due: at most a provider's batch, for as long as its call can take."""
        limits: Provider | type[Provider]
        try:
            limits = self.provider(context)
        except Exception:
            # The step meets the same error again, and records it on the items.
            limits = Provider
        return self.store.steps.take(step, context.name, limit or limits.batch_size, limits.call_timeout)
