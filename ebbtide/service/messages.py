"""A job that arrives as a message, with nobody waiting for an answer."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ebbtide.errors import BadInput, InvalidJob
from ebbtide.model.jobs.spec import JobSpec
from ebbtide.service.submitting import submit_one
from ebbtide.store import Store


def _with_key(message_id: str, fields: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**fields, "key": message_id} if fields.get("key") is None else fields


def submit_message(store: Store, message_id: str, fields: Mapping[str, Any]) -> str:
    try:
        return submit_one(store, _with_key(message_id, fields)).id
    except InvalidJob as error:
        reject_message(store, message_id, fields, error)
        raise


def _valid_part(fields: Mapping[str, Any]) -> JobSpec:
    valid: dict[str, Any] = {"command": "true"}
    for name in ("name", "pool", "labels", "key", "on_done"):
        with suppress(InvalidJob):
            JobSpec.parse({"command": "true", name: fields.get(name)}, InvalidJob)
            valid[name] = fields.get(name)
    return JobSpec.parse(valid, InvalidJob)


def reject_message(store: Store, message_id: str, fields: Mapping[str, Any], error: InvalidJob) -> None:
    spec, catalogue = _valid_part(_with_key(message_id, fields)), store.catalogue.read()
    name = spec.pool or catalogue.default_pool or next(iter(catalogue.pools))
    pool = catalogue.pools.get(name)
    if on_done := spec.on_done or (pool and pool.defaults.on_done):
        try:
            on_done.check(catalogue.webhooks)
        except BadInput:
            # The refusal is still logged with the task's failure.
            return
        id_ = hashlib.sha256(message_id.encode(errors="replace")).hexdigest()[:16]
        job = {"id": id_, "name": spec.name, "pool": name, "labels": spec.labels, "key": spec.key}
        store.callbacks.reject(name if pool else min(catalogue.pools), on_done, job | {"message": str(error)})
