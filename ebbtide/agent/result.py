"""Reads what a job wrote to EBBTIDE_RESULT."""

from __future__ import annotations

import json
import os

MAX_BYTES = 4096
MAX_DEPTH = 64
_INVALID = " Its result was left out: EBBTIDE_RESULT does not hold valid JSON."


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


def parse_result(data: bytes) -> tuple[str | None, str]:
    """The job's JSON, or a sentence on why it was left out."""
    if len(data) > MAX_BYTES:
        return None, " Its result was left out: EBBTIDE_RESULT holds more than 4 KiB."
    try:
        text = data.decode("utf-8-sig").strip()
        if not text:
            return None, ""
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        if _depth(value) > MAX_DEPTH:
            raise RecursionError
    except RecursionError:
        return None, f" Its result was left out: EBBTIDE_RESULT is nested more than {MAX_DEPTH} deep."
    except ValueError:
        return None, _INVALID
    return text, ""


def read_result(path: str) -> tuple[str | None, str]:
    if not os.access(path, os.F_OK):
        return None, ""
    try:
        # Not blocking, in case the job made it a pipe.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            data = file.read(MAX_BYTES + 1) or b""
        os.unlink(path)
    except OSError:
        return None, _INVALID
    return parse_result(data)
