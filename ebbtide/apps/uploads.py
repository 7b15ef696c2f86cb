"""An application's `upload`: its code, as it was when the worker started."""

import os
from functools import cached_property
from typing import Any

from ebbtide.apps.application import Application
from ebbtide.client.transfers.uploads import Uploads
from ebbtide.errors import ConfigError, InvalidJob
from ebbtide.files.config_file import LoadedConfig
from ebbtide.service import Service
from ebbtide.store import Store


class AppUploads:
    def __init__(self, application: Application, loaded: LoadedConfig, store: Store) -> None:
        self._application, self._store = application, store
        self._files, self._folder = Service.for_owner(store, loaded).files, os.path.dirname(loaded.path or "")

    @cached_property
    def _read(self) -> tuple[Uploads, dict[str, list[dict[str, str]]]]:
        settings, uploads = self._application.settings, Uploads(self._files, base=self._folder)
        references = {}
        for rule in filter(settings.uploads_of, settings.rules):
            try:
                references[rule] = uploads.resolve({"upload": settings.uploads_of(rule)})["upload"]
            except InvalidJob as error:
                place = ["tasks", rule] if rule and settings.tasks[rule].upload else ["defaults"]
                raise ConfigError(error.problem, ["apps", self._application.name, *place, *error.field]) from None
        return uploads, references

    def check(self) -> None:
        """Raises ConfigError unless they can be read."""
        _ = self._read

    def send(self) -> dict[str, dict[str, Any]]:
        """Returns the application's specs, with their uploads."""
        uploads, references = self._read
        try:
            uploads.send()
        except InvalidJob:
            # The files have changed since they were read.
            del self._read
            raise
        hashes = {each["sha256"] for of_rule in references.values() for each in of_rule}
        self._store.files.share_with_app(self._application.name, hashes)
        specs = self._application.specs
        return specs | {rule: specs[rule] | {"upload": upload} for rule, upload in references.items()}
