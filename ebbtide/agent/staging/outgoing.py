"""Stores an attempt's outputs, once its processes are gone."""

from __future__ import annotations

import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from ..archives import ArchiveError
from ..archives.packing import pack
from ..archives.streams import Hashed
from ..transport.files import TransferError
from .outputs import Outputs
from .step import Step


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return ", ".join(repr(name[-200:]) for name in sorted(names)[:3]) + more


class Outgoing:
    def __init__(self, attempt: str, folder: str, patterns: list[str]) -> None:
        self._attempt, self._folder, self._patterns = attempt, folder, patterns
        # Each try sends the same bytes, since the write of one that we gave up on can still land last.
        self._time = int(time.time())
        #: For the attempt's result, once the step is done: fields, and the end of its message.
        self.fields: dict[str, Any] = {}
        self.remark = ""

    def store(self, step: Step) -> None:
        try:
            found = Outputs(self._folder, self._patterns)
            is_empty = bool(found.missing) and not any(Path(self._folder).glob("*"))
            if found.entries:
                stored = step.retrying("store the outputs", lambda: self._send(step, found))
                self.fields["outputs"] = {**stored, "listing": found.listing()}
        except (ArchiveError, TransferError, OSError) as error:
            self.remark = f" Its outputs could not be stored: {str(error).rstrip('.')}."
            return
        self.fields["outputs_complete"] = not found.missing
        if found.missing:
            self.remark += f" Nothing in its folder matches the output {_some(found.missing)}."
        if is_empty:
            self.remark += " That folder is empty: a job with outputs starts with only its `upload` and `inputs`."
        if found.left_out:
            self.remark += f" Left out of its outputs, as no file within its folder: {_some(found.left_out)}."

    def _send(self, step: Step, found: Outputs) -> dict[str, Any]:
        chunks = Hashed(step.checked(pack(self._folder, found.entries.values(), self._time)))
        stored: dict[str, Any] = step.routes.call("PUT", "outputs", chunks, attempt=self._attempt)
        if stored != {"sha256": chunks.sha256, "size": chunks.size}:
            raise TransferError(0, "they were damaged on their way to the gateway")
        return stored
