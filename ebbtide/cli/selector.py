"""Chooses jobs by id, label, state and pool."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ebbtide.cli.session import pairs
from ebbtide.errors import BadInput
from ebbtide.model.states import FINAL_JOB_STATES, JOB_STATES

if TYPE_CHECKING:
    from ebbtide.model.records import JobRecord
    from ebbtide.store import Store

Labels = Annotated[list[str] | None, typer.Option("--label", "-l", metavar="K=V", help="Only jobs with every label.")]
States = Annotated[list[str] | None, typer.Option("--state", metavar="STATE", help="Only jobs in one of these.")]
Pool = Annotated[str | None, typer.Option("--pool", metavar="NAME", help="Only this pool.")]


class Selector:
    def __init__(self, labels: list[str] | None, states: list[str] | None, pool: str | None) -> None:
        from ebbtide.model.fields import unknown

        self._labels = pairs(labels, "--label")
        self._states = {state for given in states or () for state in given.split(",")}
        self._pool = pool
        for state in self._states - set(JOB_STATES):
            raise BadInput(unknown("state", state, JOB_STATES), source="--state")

    def _matches(self, job: "JobRecord") -> bool:
        in_state = not self._states or job.state in self._states
        return in_state and self._pool in (None, job.pool) and self._labels.items() <= job.labels.items()

    def find(self, store: "Store", *, finished_too: bool) -> Iterator["JobRecord"]:
        if self._pool is not None:
            store.pools.check(self._pool)
        finished_too = finished_too and not (self._states and self._states.isdisjoint(FINAL_JOB_STATES))
        return filter(self._matches, store.jobs.find(finished_too=finished_too, pool=self._pool))

    def choose(self, store: "Store", prefixes: list[str] | None, *, finished_too: bool) -> list[str]:
        """With both ids and selectors, those of the ids that match."""
        if prefixes:
            ids = dict.fromkeys(map(store.jobs.resolve, prefixes))
            return [job.id for job in store.jobs.get_many(ids) if self._matches(job)]
        if not self._labels and not self._states and self._pool is None:
            raise BadInput("say which jobs: give ids, --label, --state or --pool")
        return [job.id for job in self.find(store, finished_too=finished_too)]
