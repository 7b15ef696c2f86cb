"""Builds each Redis script from its Lua file and the modules that it requires.

A script is a file under `store/` that starts with Redis's own `#!lua flags=...` line. What it returns goes to the
caller as JSON or, from `{ raw = ... }`, as it is. `require('jobs.lib.job')` includes `jobs/lib/job.lua`.
"""

import hashlib
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from ebbtide.store.schema.lua import generated_modules

_STORE = Path(__file__).parents[1]
_MAIN = "runtime.lib.main"
_REQUIRE = re.compile(r"\brequire\('([\w.]+)'\)")

# Redis has no `require`, and builds a script's functions anew on each call. A module that ends in `return Name` is
# built only when a field of it is first read, which halves the cost of a call that has little to do.
_NAMED_MODULE = re.compile(r"\nreturn [A-Z]\w*\n$")
_LOADER = """local required, at_once, on_first_use = {}, nil, nil
local unbuilt = { __index = function(stand_in, field)
  local module = on_first_use[stand_in[1]]()
  required[stand_in[1]] = module
  setmetatable(stand_in, { __index = module, __newindex = module })
  return module[field]
end }
setmetatable(required, { __index = function(_, name)
  local module = on_first_use[name] and setmetatable({ name }, unbuilt) or at_once[name]()
  required[name] = module
  return module
end })
"""


@dataclass(frozen=True)
class Script:
    source: str
    #: Each file, after the number of the source's line above its first.
    files: list[tuple[int, str]]

    @cached_property
    def sha(self) -> str:
        return hashlib.sha1(self.source.encode()).hexdigest()

    def locate(self, line: int) -> str:
        """FILE:LINE for a line of `source`."""
        above, file = self.files[max(0, bisect_right(self.files, (line,)) - 1)]
        return f"{file}:{line - above}"


def _file(module: str) -> str:
    return module.replace(".", "/") + ".lua"


@cache
def _text(module: str) -> str:
    return generated_modules().get(module) or (_STORE / _file(module)).read_text(encoding="utf-8")


def _required(text: str, importers: tuple[str, ...], seen: set[str]) -> Iterator[str]:
    for module in _REQUIRE.findall(text):
        if module in importers:
            raise ImportError(f"Lua modules require each other: {' > '.join((*importers, module))}")
        if module not in seen:
            seen.add(module)
            yield from _required(_text(module), (*importers, module), seen)
            yield module


def build(name: str, text: str) -> Script:
    flags, _, body = text.partition("\n")
    # The blank line keeps the file's line numbers.
    texts = {name: f"\n{body}"}
    texts |= {module: _text(module) for module in _required(f"require('{_MAIN}') {body}", (), set())}
    source, files = f"{flags}\n{_LOADER}", []
    for table, is_named in (("at_once", False), ("on_first_use", True)):
        source += f"{table} = {{\n"
        for module, module_text in texts.items():
            if bool(_NAMED_MODULE.search(module_text)) == is_named:
                source += f"['{module}'] = function()\n"
                files.append((source.count("\n"), _file(module)))
                source += _REQUIRE.sub(r"required['\1']", module_text) + "\nend,\n"
        source += "}\n"
    writes = "false" if "no-writes" in flags else "true"
    return Script(f"{source}return required['{_MAIN}']('{name}', at_once['{name}'], {writes})\n", files)


@cache
def script(name: str) -> Script:
    """`name` is the file's path under `store/`, such as `jobs/submit`."""
    return build(name, _text(name))
