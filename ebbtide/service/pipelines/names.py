"""What the names and ids in `after`, `after_any` and `inputs` mean."""

import difflib
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ebbtide.errors import InvalidJob, NotFound
from ebbtide.model.jobs.references import ID_OR_PREFIX
from ebbtide.model.units import quoted
from ebbtide.store import Store
from ebbtide.store.jobs.submissions import Submission

#: Looking for the nearest among more takes too long.
_MOST_NAMES_TO_COMPARE = 2000


class Reference(NamedTuple):
    field: str
    position: int
    text: str


def at_entry(index: int, error: InvalidJob) -> InvalidJob:
    error.index = index
    return error


def references_of(entry: Submission) -> Iterator[Reference]:
    for field in ("inputs", "after", "after_any") if entry.unlinked else ():
        for position, text in enumerate(getattr(entry.unlinked and entry.unlinked.spec, field) or ()):
            yield Reference(field, position, text)


class Names:
    """A name of the batch comes before an id."""

    def __init__(self, store: Store, entries: list[Submission]) -> None:
        #: The position of the entry with each name, and the whole id for each other reference.
        self.entries: dict[str, int] = {}
        self.ids: dict[str, str] = {}
        self._store = store
        # Entries that repeat a key have one id, and are one job.
        self._named: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for index, entry in enumerate(entries):
            if entry.name is not None:
                self._named[entry.name].setdefault(entry.id, index)
        texts = {each.text for entry in entries for each in references_of(entry)} - self._named.keys()
        self._whole_ids = set(store.pipelines.jobs(filter(ID_OR_PREFIX.fullmatch, texts)))
        for index, entry in enumerate(entries):
            for field, position, text in references_of(entry):
                try:
                    self._resolve(field, text)
                except (InvalidJob, NotFound) as error:
                    raise at_entry(index, InvalidJob(error.problem, [field, position])) from None

    def _resolve(self, field: str, text: str) -> None:
        if named := self._named.get(text):
            if len(named) > 1:
                problem = f"{len(named)} jobs of this batch are named {quoted(text)}"
                raise InvalidJob(f"{problem}; give each its own name, or make them one array with `each`")
            [self.entries[text]] = named.values()
        elif text in self._whole_ids:
            self.ids[text] = text
        elif not ID_OR_PREFIX.fullmatch(text):
            for_files = ". This takes jobs: to send a file, use `upload`" if field == "inputs" else ""
            raise InvalidJob(self._unknown(text) + for_files)
        elif text not in self.ids:
            self.ids[text] = self._store.jobs.resolve(text)

    def _unknown(self, text: str) -> str:
        names = [name[:100] for name in self._named] if len(self._named) <= _MOST_NAMES_TO_COMPARE else []
        nearest = difflib.get_close_matches(text[:100], names, n=1)
        fix = "for a job that was submitted before, give its id or at least its first 6 characters"
        hint = f"did you mean {quoted(nearest[0])}?" if nearest else fix
        return f"no job of this batch is named {quoted(text)}; {hint}"
