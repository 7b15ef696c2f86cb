"""YAML as plain text values with line numbers.

No value is guessed to be a number or a boolean, so `no`, `010` and `1.10` reach a job as they were typed.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from ebbtide.errors import BadInput
from ebbtide.model.fields import Blank
from ebbtide.model.units import quoted

MAX_DEPTH = 32
#: Aliases may add this many values, and this many more for each value that the file spells out.
ALIAS_ALLOWANCE, ALIAS_FACTOR = 100_000, 100

_NULLS = ("", "~", "null", "Null", "NULL")
_STRAYS = {"\t": "tab", "\xa0": "no-break space", "```": "Markdown fence"}
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Mapping(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str | int, int]


class Items(list[Any]):
    __slots__ = ("lines",)
    lines: dict[str | int, int]


def line_of(tree: object, field: Sequence[str | int], line: int = 1) -> int:
    """The line of the field or, if it is missing, of the nearest thing that would hold it."""
    node: Any = tree
    for part in field:
        if part not in getattr(node, "lines", ()):
            break
        line, node = node.lines[part], node[part]
    return line


class _Builder:
    def __init__(self, text: str, path: str, error: type[BadInput]) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._path, self._error = path, error
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._spelled = self._expanded = 0

    def _fail(self, event: Any, problem: str) -> BadInput:
        return self._error(problem, source=f"{self._path}:{event.start_mark.line + 1}")

    def document(self) -> Any:
        tree = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 0)
                if type(node) is Blank:
                    continue
                if tree is not None:
                    raise self._fail(event, "a second document starts here; remove the `---` above it")
                tree = node
        return tree

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if depth > MAX_DEPTH:
            raise self._fail(event, f"this is nested more than {MAX_DEPTH} deep; flatten it")
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise self._fail(event, f"{quoted(event.tag)} is read as a tag; put the value in quotes")
        before = self._expanded
        self._spelled += 1
        self._expanded += 1
        node: Any
        if isinstance(event, yaml.ScalarEvent):
            node = Blank(event.value) if not event.style and event.value in _NULLS else event.value
            self._expanded += len(node) // 100
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._items(depth + 1)
        else:
            node = self._mapping(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._expanded - before)
        return node

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._fail(event, f"*{event.anchor} names no earlier anchor; if it is text, put it in quotes")
        node, size = self._anchors[event.anchor]
        self._spelled += 1
        self._expanded += size
        if self._expanded > ALIAS_ALLOWANCE + ALIAS_FACTOR * self._spelled:
            raise self._fail(event, f"aliases make the file over {ALIAS_FACTOR} times larger; use fewer")
        return node

    def _items(self, depth: int) -> Items:
        items = Items()
        items.lines = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self._node(event, depth))
        return items

    def _mapping(self, depth: int) -> Mapping:
        mapping, merged = Mapping(), []
        mapping.lines = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, value = self._node(event, depth), self._node(next(self._events), depth)
            if not isinstance(key, str):
                raise self._fail(event, "a key must be text; if `{` or `[` is part of a value, quote the value")
            if key in mapping:
                raise self._fail(event, f"key {quoted(key)} is repeated from line {mapping.lines[key]}; remove one")
            if key == "<<":
                merged += value if isinstance(value, list) else [value]
                if not all(isinstance(each, Mapping) for each in merged):
                    raise self._fail(event, "`<<` merges mappings; give it an alias of one")
            else:
                mapping[str(key)], mapping.lines[key] = value, event.start_mark.line + 1
        for other in merged:
            for key in other:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = other[key], other.lines[key]
        return mapping


def parse_yaml(text: str, path: str, error: type[BadInput]) -> Any:
    """None for a file with no content."""
    try:
        return _Builder(text, path, error).document()
    except yaml.MarkedYAMLError as cause:
        line = cause.problem_mark.line + 1 if cause.problem_mark else 1
        began = cause.context_mark
        context = f" {cause.context} from line {began.line + 1}" if began and began.line + 1 != line else ""
        problem = f"this is not valid YAML ({cause.problem}{context})"
        nearby = "".join(text.split("\n")[max(0, line - 2) : line])
        stray = next((name for character, name in _STRAYS.items() if character in nearby), None)
        fix = f"remove the {stray} here, and indent with spaces" if stray else "check the quotes and the indentation"
        raise error(f"{problem}; {fix}", source=f"{path}:{line}") from None
    except yaml.YAMLError:
        bad = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, bad.start() if bad else 0) + 1
        raise error("this line has a control character; remove it", source=f"{path}:{line}") from None
