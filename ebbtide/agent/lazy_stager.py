"""Loads `staging/` for the first job that has files. An agent that gets none starts sooner without it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from .output import Output
from .transport.http import Gateway
from .workspace import Workspace

if TYPE_CHECKING:
    from .staging import Stager, Staging


class LazyStager:
    def __init__(self, gateway: Gateway, workspace: Workspace, wake: Callable[[], None], min_free: int | None) -> None:
        self._arguments = gateway, workspace, wake, min_free
        self._stager: Stager | None = None

    def for_attempt(self, log: Output) -> Staging:
        try:
            from .staging import Stager, Staging
        except ImportError as error:
            raise OSError(f"the agent's own file has been removed or changed ({error})") from None
        self._stager = self._stager or Stager(*self._arguments)
        return Staging(self._stager, log)

    def empty_cache(self) -> None:
        if self._stager:
            self._stager.cache.shrink(0)
