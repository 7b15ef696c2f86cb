"""The only code that knows Redis keys. Each folder has a subject's methods, their scripts, and its Lua in `lib/`."""

from functools import cached_property
from importlib import import_module
from random import Random
from typing import TYPE_CHECKING, Any

from ebbtide.store.agenda import Steps
from ebbtide.store.agents import Agents
from ebbtide.store.agents.bundles import Bundles
from ebbtide.store.cost import Ledger
from ebbtide.store.files import Files
from ebbtide.store.instances import Instances
from ebbtide.store.jobs import Jobs
from ebbtide.store.jobs.logs import Logs
from ebbtide.store.jobs.results import Results
from ebbtide.store.pools import Pools
from ebbtide.store.pools.catalogue import Catalogues
from ebbtide.store.pools.processes import Processes
from ebbtide.store.runtime.connection import Connection
from ebbtide.store.tasks import Tasks

if TYPE_CHECKING:
    from ebbtide.store.agenda.callbacks import Callbacks
    from ebbtide.store.instances.single_use import SingleUse
    from ebbtide.store.launches import Launches
    from ebbtide.store.launches.limits import Limits
    from ebbtide.store.pipelines import Pipelines
    from ebbtide.store.pools.metrics import Metrics
    from ebbtide.store.scheduling import Plans
    from ebbtide.store.sim import SimLedger
    from ebbtide.store.sweeps import Sweeps
    from ebbtide.store.sweeps.rebuild import Indexes
    from ebbtide.store.webhooks import Webhooks


def _on_first_use(module: str, name: str) -> Any:
    """For a subject that `ebbtide submit` does not need. Most of that command's time goes on imports."""
    return cached_property(lambda store: getattr(import_module(f"{__name__}.{module}"), name)(store.connection))


class Store:
    """One deployment's data, by subject. Safe to share between threads and across a fork."""

    plans: "Plans" = _on_first_use("scheduling", "Plans")
    launches: "Launches" = _on_first_use("launches", "Launches")
    limits: "Limits" = _on_first_use("launches.limits", "Limits")
    sweeps: "Sweeps" = _on_first_use("sweeps", "Sweeps")
    indexes: "Indexes" = _on_first_use("sweeps.rebuild", "Indexes")
    metrics: "Metrics" = _on_first_use("pools.metrics", "Metrics")
    single_use: "SingleUse" = _on_first_use("instances.single_use", "SingleUse")
    sim: "SimLedger" = _on_first_use("sim", "SimLedger")
    webhooks: "Webhooks" = _on_first_use("webhooks", "Webhooks")
    callbacks: "Callbacks" = _on_first_use("agenda.callbacks", "Callbacks")
    pipelines: "Pipelines" = _on_first_use("pipelines", "Pipelines")

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.catalogue = Catalogues(connection)
        self.processes = Processes(connection)
        self.pools = Pools(connection)
        self.jobs = Jobs(connection, self.pools)
        self.tasks = Tasks(connection, self.jobs)
        self.results = Results(connection)
        self.logs = Logs(connection)
        self.files = Files(connection)
        self.instances = Instances(connection)
        self.steps = Steps(connection)
        self.agents = Agents(lambda *args, **kwargs: connection.run(*args, **kwargs))
        self.bundles = Bundles(connection)
        self.ledger = Ledger(connection)

    def with_repeatable_ids(self, seed: bytes) -> "Store":
        """The same store, for one request that may be resent. Its new jobs get the same ids each time."""
        store = Store(self.connection)
        # What it has read spares each submit a round trip.
        store.catalogue = self.catalogue
        store.jobs.id_source = Random(seed)
        return store

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.connection,)

    @classmethod
    def open(cls, url: str, deployment: str) -> "Store":
        return cls(Connection(url, deployment))
