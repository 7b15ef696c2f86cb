"""Reads what a job wrote to EBBTIDE_RESULT."""

from __future__ import annotations

import json
import os

MAX_BYTES = 4096
MAX_DEPTH = 64


def _depth(value: object) -> int:
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + max(map(_depth, inner), default=0)


def read_result(path: str) -> tuple[str | None, str]:
    """The job's JSON, or a sentence on why it was left out."""
    try:
        # Not blocking, in case the job made it a pipe.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            data = file.read(MAX_BYTES + 1) or b""
        os.unlink(path)
        if len(data) > MAX_BYTES:
            return None, " Its result was left out: EBBTIDE_RESULT holds more than 4 KiB."
        text = data.decode("utf-8-sig").strip()
        if not text:
            return None, ""
        value = json.loads(text)
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        if _depth(value) > MAX_DEPTH:
            raise RecursionError
    except FileNotFoundError:
        return None, ""
    except RecursionError:
        return None, f" Its result was left out: EBBTIDE_RESULT is nested more than {MAX_DEPTH} deep."
    except (OSError, ValueError):
        return None, " Its result was left out: EBBTIDE_RESULT does not hold valid JSON."
    return text, ""
