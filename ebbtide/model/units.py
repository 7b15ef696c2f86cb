"""Durations, sizes and CPU counts, as users type and read them."""

import math
import re
from datetime import timedelta
from decimal import Decimal

NEVER = math.inf
MAX_DURATION = 100 * 365 * 86400
# Lua prints 14 digits, and a size in bytes must survive that.
MAX_SIZE = 64 * 2**40
MAX_CPU = 100_000

_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{1,20})?|\.[0-9]{1,20})"
_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_DURATION_PART = re.compile(rf"({_NUMBER}) ?(ms|d|h|m|s) ?")
_BINARY = {"Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL = {"T": 10**12, "G": 10**9, "M": 10**6, "K": 10**3, "k": 10**3}


def quoted(value: object) -> str:
    """A user's value, cut short enough for an error message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def parse_duration(value: object) -> float:
    """Seconds, to the millisecond, or NEVER."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else _seconds(str(value).strip())
    if seconds < 0:
        raise ValueError("a duration cannot be negative; use 0s or more")
    if MAX_DURATION < seconds < NEVER:
        raise ValueError("a duration can be at most 36500d; for no limit, write never")
    return round(seconds, 3)


def _seconds(text: str) -> float:
    if text == "never":
        return NEVER
    if text.startswith("-"):
        return -1
    if re.fullmatch(_NUMBER, text):
        if Decimal(text):
            raise ValueError(f"{text} has no unit; write {text}s for seconds or {text}m for minutes")
        return 0
    if not text or _DURATION_PART.sub("", text):
        raise ValueError(f"{quoted(text)} is not a duration; write it like 250ms, 90s, 1h30m, 365d or never")
    parts = _DURATION_PART.findall(text)
    return math.ceil(sum(Decimal(number) * _MILLISECONDS[unit] for number, unit in parts)) / 1000


def format_duration(seconds: float) -> str:
    if seconds == NEVER:
        return "never"
    rest, text = round(seconds * 1000), ""
    for unit, length in _MILLISECONDS.items():
        count, rest = divmod(rest, length)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def to_millis(seconds: float) -> int:
    """A duration as the store's scripts take it: -1 is never."""
    return -1 if seconds == NEVER else round(seconds * 1000)


def parse_size(value: object) -> int:
    """Bytes."""
    text = str(value).strip()
    match = re.fullmatch(rf"({_NUMBER}) ?([A-Za-z]*)", text)
    if not match:
        raise ValueError(f"{quoted(text)} is not a size; write it like 512Mi, 4Gi or 4GB")
    number, unit = match.groups()
    if not unit and Decimal(number):
        raise ValueError(f"{number} has no unit; write {number}Mi, {number}Gi or, for bytes, {number}B")
    factor = {"": 1, **_BINARY, **_DECIMAL}.get(unit.removesuffix("B"))
    if factor is None:
        meant = next((name for name in _BINARY if name[0] == unit[0].upper()), "Mi")
        raise ValueError(f"{quoted(unit)} is not a unit of size; did you mean {number}{meant}?")
    size = math.ceil(Decimal(number) * factor)
    if size > MAX_SIZE:
        raise ValueError("a size can be at most 64Ti")
    return size


def format_size(size: int) -> str:
    for unit, factor in (_BINARY | _DECIMAL).items():
        if size and size % factor == 0:
            return f"{size // factor}{unit}"
    return f"{size}B"


def parse_cpu(value: object) -> int:
    """Thousandths of a CPU."""
    text = str(value).strip()
    match = re.fullmatch(rf"({_NUMBER}(?:[eE][-+]?[0-9]{{1,2}})?)(m?)", text)
    if not match:
        raise ValueError(f"{quoted(text)} is not a CPU count; write it like 2, 0.5 or 500m")
    millis = math.ceil(Decimal(match[1]) * (1 if match[2] else 1000))
    if not 0 < millis <= MAX_CPU * 1000:
        raise ValueError(f"a CPU count must be between 1m and {MAX_CPU}")
    return millis


def format_cpu(millis: int) -> str:
    return str(Decimal(millis) / 1000)
