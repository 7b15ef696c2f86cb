"""The schema and the model's tables as Lua, so that neither is written twice."""

from collections.abc import Mapping
from functools import cache
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

from ebbtide.model.cost import LEDGER_DAYS
from ebbtide.model.limits import MAX_ATTEMPTS
from ebbtide.model.queues import PROVIDER_FAMILIES, TASKS
from ebbtide.model.states import TRANSITIONS
from ebbtide.store.schema import FORMAT, SUMMARY_BLOCK, records
from ebbtide.store.schema.keys import Key

_LUA_TYPES = {str: "string", int: "number", float: "number", bool: "boolean"}


def _literal(value: object) -> str:
    """A tuple becomes a set."""
    if isinstance(value, tuple):
        value = dict.fromkeys(value, True)
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{name} = {_literal(each)}" for name, each in value.items()) + " }"
    return "true" if value is True else repr(value)


def _keys_module() -> str:
    """Each function is made when it is first used. The annotations refuse a name that is no key's."""
    words = {key.name: key.word for key in Key if key.word != key.name}
    return f"""local PREFIX, WORDS = 'ebbtide:' .. ARGV[1] .. ':', {_literal(words)}
---@type Keys
local keys = setmetatable({{}}, {{ __index = function(made, name)
  local start = PREFIX .. (WORDS[name] or name)
  made[name] = function(first, second)
    if second then return start .. ':' .. first .. ':' .. second end
    return first and start .. ':' .. first or start
  end
  return made[name]
end }})
return keys
"""


@cache
def generated_modules() -> dict[str, str]:
    constants = {
        "FORMAT": FORMAT,
        "NEVER": -1,
        "MAX_ATTEMPTS": MAX_ATTEMPTS,
        "LEDGER_DAYS": LEDGER_DAYS,
        "SUMMARY_BLOCK": SUMMARY_BLOCK,
    }
    tasks = {"TASKS": TASKS, "PROVIDER_FAMILIES": PROVIDER_FAMILIES}
    return {
        "schema.keys": _keys_module(),
        "schema.constants": f"---@class Constants\nlocal constants = {_literal(constants | tasks)}\nreturn constants\n",
        "schema.transitions": f"return {_literal(TRANSITIONS)}\n",
    }


def _lua_type(hint: Any) -> str:
    arguments = [_lua_type(each) for each in get_args(hint)]
    if get_origin(hint) is list:
        return f"{arguments[0]}[]"
    if get_origin(hint) is dict:
        return f"table<{', '.join(arguments)}>"
    return _LUA_TYPES.get(hint) or str(hint.__name__)


def annotations() -> str:
    lines = ["---@meta", "\n---@class (exact) Keys"]
    for key in Key:
        parameters = ", ".join(f"{name.lower()}: string|number" for name in key.parameters)
        lines.append(f"---@field {key.name} fun({parameters}): string")
    for name, record in vars(records).items():
        if is_typeddict(record):
            lines.append(f"\n---@class (exact) {name}")
            for field, hint in get_type_hints(record).items():
                lines.append(f"---@field {field}{'?' * (field in record.__optional_keys__)} {_lua_type(hint)}")
    return "\n".join(lines) + "\n"
