"""What `doctor` checks of the storage, and of applications' uploads."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

from ebbtide.apps.application import Application
from ebbtide.apps.uploads import AppUploads
from ebbtide.cli.doctor.finding import Finding
from ebbtide.errors import ConfigError, EbbtideError, Unavailable
from ebbtide.files.config_file import LoadedConfig
from ebbtide.model.status import Status
from ebbtide.service.storage_access import reach_storage
from ebbtide.storage import storage_folder
from ebbtide.store import Store


def storage_findings(loaded: LoadedConfig, store: Store, status: Status, gateway: Finding) -> Iterator[Finding]:
    gateways = defaultdict[str, list[str]](list)
    for each in status.processes:
        if each.storage:
            gateways[each.storage].append(each.id)
    if len(gateways) > 1:
        groups = "; ".join(sorted(", ".join(sorted(ids)) for ids in gateways.values()))
        message = (
            f"The gateways share no folder or bucket ({groups}), so jobs with uploads or outputs will miss files. "
            "Set storage.url to a bucket, or to a folder that all of them mount, or run one gateway."
        )
        # A deployment whose jobs have no files is not troubled.
        yield Finding("storage", "warning", message)
    elif gateway.level == "ok" or (loaded.embedded and not status.has("gateway")):
        yield _round_trip(loaded, store, next(iter(gateways), None))
    for name in loaded.config.apps:
        try:
            AppUploads(Application(name, loaded.config), loaded, store).check()
        except ConfigError as error:
            yield Finding(f"app {name}", "problem", str(loaded.located(error) if loaded.path else error))


def _round_trip(loaded: LoadedConfig, store: Store, identity: str | None) -> Finding:
    content = os.urandom(32)
    try:
        storage, name = reach_storage(store, loaded), f"uploads/{content[:16].hex()}"
        storage.write(name, [content])
        with closing(storage.read(name)) as chunks:
            if b"".join(chunks) != content:
                raise Unavailable("what was written comes back changed. Check any proxy before the gateway.")
        storage.remove(name)
        # S3 says that an object is missing, and not that it is forbidden, only to those who may list the bucket.
        if storage.size(name) is not None:
            raise Unavailable("what was removed is still there. Check the storage's rules.")
    except EbbtideError as error:
        return Finding("storage", "problem", str(error))
    own = loaded.config.storage.url if loaded.config.storage.bucket else storage_folder(loaded.config)
    place = own if not identity else identity if "://" in identity else "the gateway's folder"
    return Finding("storage", "ok", f"Files can be written to {place}, read and removed.")
