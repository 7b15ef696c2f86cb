import time

import httpx

from ebbtide.errors import Unreachable


def until(condition, timeout=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
        except (Unreachable, httpx.TransportError) as error:
            value = error
        assert time.monotonic() < deadline, f"still {value!r} after {timeout}s"
        time.sleep(0.03)
