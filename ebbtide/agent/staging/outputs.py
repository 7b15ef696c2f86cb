"""Finds what a job's `outputs` name in the attempt's folder."""

from __future__ import annotations

import json
import os
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ..archives import check_limits, link_stays_inside
from ..archives.packing import Entry, walk

#: For the list in the job's record.
_MAX_LISTED, _MAX_LISTING_BYTES = 1000, 65536


class Outputs:
    def __init__(self, folder: str, patterns: list[str]) -> None:
        self._root, self._size = os.path.realpath(folder), 0
        self.entries: dict[str, Entry] = {}
        #: Links that lead out of the folder or nowhere, sockets and the like.
        self.left_out: set[str] = set()
        matches = {pattern: list(self._matches(pattern)) for pattern in patterns}
        #: The patterns that match nothing.
        self.missing = [pattern for pattern, found in matches.items() if not found]
        links = [link for found in matches.values() for match in found for link in self._add(*match)]
        self._add_links(links)

    def _matches(self, pattern: str) -> Iterator[tuple[str, str]]:
        """The source and the name of each."""
        root = Path(self._root)
        # A name may well hold brackets.
        for path in [root / pattern] if os.path.lexists(root / pattern) else sorted(root.glob(pattern)):
            name, source = "/".join(path.relative_to(root).parts), self._resolved(str(path))
            if source is None:
                self.left_out.add(name)
            else:
                yield source, name

    def _resolved(self, path: str) -> str | None:
        """The file or folder that it leads to, if that is in the attempt's folder."""
        real = os.path.realpath(os.path.join(self._root, path))
        is_inside = (real + "/").startswith(self._root + "/")
        return real[len(self._root) + 1 :] if is_inside and (os.path.isfile(real) or os.path.isdir(real)) else None

    def _add(self, source: str, name: str) -> list[Entry]:
        """Returns the links below it, which it leaves for later."""
        links = []
        for entry in () if name in self.entries else walk(self._root, source, name):
            if entry.link:
                links.append(entry)
            elif entry.is_special:
                self.left_out.add(entry.name)
            elif entry.name not in self.entries:
                self.entries[entry.name] = entry
                self._size += entry.size
                check_limits(len(self.entries), self._size)
        return links

    def _add_links(self, links: list[Entry]) -> None:
        """A link stays one if what it leads to is kept too. Otherwise it would lead nowhere, so it becomes a copy."""
        parents = {str(parent) for name in self.entries for parent in Path(name).parents} if links else set()
        while links:
            link = links.pop()
            if link.name in self.entries or link.name in parents:
                continue
            source = self._resolved(link.source)
            if source is None:
                self.left_out.add(link.name)
            elif source in self.entries or f"/{link.source}".startswith(f"/{source}/" if source else "/"):
                target = os.path.relpath(f"/{source}", os.path.dirname(f"/{link.name}"))
                assert link_stays_inside(link.name, target)
                self.entries[link.name] = link._replace(link=target)
            else:
                self.left_out.update(each.name for each in self._add(source, link.name))

    def listing(self) -> list[dict[str, object]]:
        """For the job's record. While there are too many files, those of the deepest level count as their folder."""
        filled = {name.rpartition("/")[0] for name in self.entries}
        sizes: Counter[str] = Counter()
        for name, entry in self.entries.items():
            if name not in filled:
                sizes[os.fsencode(name).decode(errors="replace") + "/" * stat.S_ISDIR(entry.mode)] += entry.size
        while True:
            if len(sizes) <= _MAX_LISTED:
                listing = [{"path": path, "size": size} for path, size in sorted(sizes.items())]
                if len(json.dumps(listing)) <= _MAX_LISTING_BYTES:
                    return listing
            deepest = max(path.rstrip("/").count("/") for path in sizes)
            folded: Counter[str] = Counter()
            for path, size in sizes.items():
                folder = ("/".join(path.split("/")[:deepest]) or ".") + "/"
                folded[folder if path.count("/") >= deepest else path] += size
            sizes = folded
