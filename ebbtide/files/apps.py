"""Completes the configuration's applications, and checks that their pools can run their tasks."""

import os
from typing import Any

from ebbtide.errors import ConfigError, InvalidJob
from ebbtide.model.config import Config
from ebbtide.model.config.apps import DEFAULT_RULE, TaskSettings
from ebbtide.model.jobs.admission import admit
from ebbtide.model.shell import needs_shell


def with_folders(config: Config, folder: str) -> Config:
    """On a `local` pool, an application is looked for from the configuration's folder."""
    apps = {}
    for name, app in config.apps.items():
        settings = {DEFAULT_RULE: app.defaults, **app.tasks}
        placed = {rule: _in_folder(each, app.fields_of(rule), config, folder) for rule, each in settings.items()}
        apps[name] = app.model_copy(update={"defaults": placed.pop(DEFAULT_RULE), "tasks": placed})
    return config.model_copy(update={"apps": apps})


def _in_folder(settings: TaskSettings, fields: dict[str, Any], config: Config, folder: str) -> TaskSettings:
    pool = config.pools.get(fields.get("pool") or config.default_pool or next(iter(config.pools)))
    if pool is None:
        return settings
    if fields.get("scratch"):
        # Marks it as set, even to None, so that the rule does not inherit the defaults' folder.
        return settings.model_copy(update={"workdir": settings.workdir})
    workdir = fields.get("workdir") or pool.defaults.workdir
    if pool.is_local and not fields.get("image", pool.defaults.image) and not needs_shell(workdir or ""):
        workdir = os.path.normpath(os.path.join(folder, workdir or ""))
    # Set for every rule, so that one on another pool, or in an image, does not inherit this host's folder.
    return settings.model_copy(update={"workdir": workdir})


def check_apps(config: Config) -> None:
    for name, app in config.apps.items():
        for rule in app.rules:
            place = ["apps", name, *(["tasks", rule] if rule else ["defaults"])]
            try:
                pool = admit(app.fields_of(rule) | {"command": ["celery"]}, config).pool
            except InvalidJob as error:
                raise ConfigError(error.problem, [*place, *error.field]) from None
            if config.pools[pool].single_use:
                problem = (
                    f"pool {pool!r} ({config.pools[pool].provider}) has no agent, which Celery tasks need; "
                    "give it `instance_types`, like [{name: pod, cpu: 4, memory: 8Gi}], or name another pool"
                )
                raise ConfigError(problem, [*place, "pool"])
