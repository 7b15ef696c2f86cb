"""Checks the jobs of a batch. Most differ only in their command and name, so the rest is checked once."""

import pickle
from contextlib import suppress

from ebbtide.model.admission import CurrentFolder, admit
from ebbtide.model.config import Catalogue
from ebbtide.model.fields import as_text
from ebbtide.model.job import MAX_JOB_BYTES, as_command
from ebbtide.store.submissions import Mould, Submission

_MAX_MOULDS, _MAX_MOULD_BYTES = 200, 32768


def _likeness(fields: object) -> bytes | None:
    """The same only if the other fields are, down to their types: 1, 1.0 and True are different text."""
    if type(fields) is not dict or "key" in fields or type(fields.get("name", "")) is not str:
        return None
    try:
        return pickle.dumps([item for item in fields.items() if item[0] not in ("command", "name")])
    except Exception:
        return None


class Moulder:
    def __init__(self, catalogue: Catalogue, current_folder: CurrentFolder) -> None:
        self._catalogue, self._current_folder = catalogue, current_folder
        self._moulds: dict[bytes | None, tuple[Mould, int]] = {}

    def make(self, id_: str, fields: object) -> Submission:
        likeness = _likeness(fields)
        if isinstance(fields, dict) and (known := self._moulds.get(likeness)):
            # Whatever is wrong, or near the size limit, gets the whole check and its error.
            with suppress(ValueError):
                name = fields.get("name")
                job = known[0].make(id_, as_command(fields.get("command")), name and as_text(name))
                if 4 * (len(job.record) + len(job.spec)) + known[1] < MAX_JOB_BYTES:
                    return job
        admitted = admit(fields, self._catalogue, self._current_folder)
        mould = Mould(admitted)
        if likeness and len(likeness) < _MAX_MOULD_BYTES and len(self._moulds) < _MAX_MOULDS:
            self._moulds[likeness] = mould, admitted.size
        return mould.make(id_, admitted.spec.command, admitted.spec.name)
