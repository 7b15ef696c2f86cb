"""A provider whose instances are only files with their boot data, for agents that are played from outside."""

import json
from dataclasses import asdict
from pathlib import Path

from ebbtide.model.launch import Listed, Owner
from ebbtide.providers.base import Provider, Teardown


class PaperProvider(Provider):
    place = "paper"
    batch_size = 1000

    @property
    def _folder(self):
        return Path(self.pool.options["folder"])

    def prepare(self, launch):
        return {"ids": [f"{launch.key}.{n}" for n in range(launch.count)], "owner": asdict(launch.owner), **launch.boot}

    def launch(self, request):
        for id_ in request["ids"]:
            (self._folder / id_).touch()
        written = self._folder.parent / f"{request['launch']}.new"
        written.write_text(json.dumps(request))
        written.rename(written.with_suffix(".launch"))
        return request["ids"]

    def listing(self, deployment):
        launches = [json.loads(file.read_text()) for file in self._folder.parent.glob("*.launch")]
        existing = {file.name for file in self._folder.iterdir()}
        return [
            Listed(id_, Owner(**each["owner"]), "default", each["launch"], 0)
            for each in launches
            for id_ in each["ids"]
            if id_ in existing
        ]

    def terminate(self, owners):
        for id_ in owners:
            (self._folder / id_).unlink(missing_ok=True)
        return dict.fromkeys(owners, Teardown.GONE)
