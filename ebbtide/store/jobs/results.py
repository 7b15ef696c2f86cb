"""What waiting clients read. It needs no script, since they ask for every job."""

from collections.abc import Iterable, Iterator, Mapping

from pydantic_core import from_json

from ebbtide.model.jobs.record import JobRecord
from ebbtide.store.jobs.records import job_record
from ebbtide.store.runtime.connection import Connection, chunks
from ebbtide.store.schema.keys import Key
from ebbtide.store.timelines import not_found


class Results:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def count(self) -> int:
        """How many jobs have ever finished: the place from which `after` reads on."""
        with self._connection.translated():
            meta = self._connection.execute("HMGET", self._connection.key(Key.meta), "format", "finished")
        self._connection.check_format(int(meta[0] or 0))
        return int(meta[1] or 0)

    def after(self, count: int, wait: float) -> tuple[range, dict[str, bytes]]:
        """The numbers of the next jobs to finish, and their ids, some with their stored record.

        Only the last few thousand are kept, so the numbers can begin later than asked for.
        """
        block, stream = str(max(1, round(wait * 1000))), self._connection.key(Key.results)
        with self._connection.translated():
            reply = self._connection.execute("XREAD", "COUNT", "200", "BLOCK", block, "STREAMS", stream, f"0-{count}")
        entries = reply[0][1] if reply else []
        finished = {id_: text for _, (_, ids, _, text) in entries for id_ in ids.decode().split()}
        last = int(entries[-1][0][2:]) if entries else count
        return range(last - len(finished) + 1, last + 1), finished

    def among(self, ids: Iterable[str], at_hand: Mapping[str, bytes] | None = None) -> Iterator[JobRecord]:
        """Those that have finished. `at_hand` is from `after`."""
        prefix = self._connection.key(Key.job, "")
        for chunk in chunks(ids, 1000):
            texts = [at_hand[id_] for id_ in chunk] if at_hand else []
            if not (texts and all(texts)):
                with self._connection.translated():
                    texts = self._connection.execute("MGET", *(prefix + id_ for id_ in chunk))
            for id_, text in zip(chunk, texts, strict=True):
                if not text:
                    raise not_found("job", id_)
                if b'"finished_at"' in text and "finished_at" in (raw := from_json(text)):
                    yield job_record(raw, raw["reason"], raw["message"])
