"""Builds each Lua script from its file and the shared library.

A file's body runs as a function and returns a value for JSON, or `{raw = ...}` to pass bytes through.
Its first lines can say `-- readonly`, `-- refused when full`, and `-- uses: NAME ...` for files in `parts/`.
"""

import hashlib
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ebbtide.model.queues import PROVIDER_FAMILIES, TASKS
from ebbtide.model.states import TRANSITIONS

#: Raise it when a release stores something that the one before would misread.
FORMAT = 1

_FOLDER = Path(__file__).with_name("lua")

_FRAME = """#!lua flags=no-cluster{flags}
local FORMAT, TRANSITIONS, TASKS, PROVIDER_FAMILIES = {constants}
{library}
local format = tonumber(call('HGET', key('meta'), 'format'))
if format and format > FORMAT then return redis.error_reply('NEWER ' .. format) end
if not format and {writes} then call('HSET', key('meta'), 'format', FORMAT, 'id', random_hex(16)) end
local reply = (function()
{body}
end)()
Record.flush()
Metric.flush()
return type(reply) == 'table' and reply.raw or '[' .. cjson.encode(reply) .. ',' .. cjson.encode(told) .. ']'
"""


class Script(NamedTuple):
    source: str
    sha: str


def _lua(value: object) -> str:
    if isinstance(value, tuple):
        value = dict.fromkeys(value, True)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name} = {_lua(each)}" for name, each in value.items()) + "}"
    return "true" if value is True else repr(value)


@cache
def script(name: str) -> Script:
    body = (_FOLDER / f"{name}.lua").read_text()
    uses = re.search(r"^-- uses: (.*)", body, re.MULTILINE)
    files = sorted((_FOLDER / "lib").glob("*.lua"))
    files += [_FOLDER / "parts" / f"{part}.lua" for part in (uses[1].split() if uses else ())]
    readonly = body.startswith("-- readonly")
    # Work that is already accepted goes on when Redis is full: finishing it is what frees memory.
    flags = "no-writes" if readonly else "" if body.startswith("-- refused when full") else "allow-oom"
    source = _FRAME.format(
        flags=flags and f",{flags}",
        constants=", ".join(map(_lua, (FORMAT, TRANSITIONS, TASKS, PROVIDER_FAMILIES))),
        library="\n".join(file.read_text() for file in files),
        writes="false" if readonly else "true",
        body=body,
    )
    return Script(source, hashlib.sha1(source.encode()).hexdigest())
