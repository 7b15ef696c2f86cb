"""Adds the values of secrets to an order on its way to the agent.

They are looked up in the gateway's own configuration, not in the catalogue, so Redis cannot name a file to read.
"""

import json
import os
from typing import Any

from ebbtide.errors import ConfigError
from ebbtide.model.config import Config

_MAX_BYTES = 65536


def read_secret(config: Config, pool: str, name: str) -> str:
    field = ["pools", pool, "secrets", name]
    secret = config.pools[pool].secrets.get(name) if pool in config.pools else None
    if secret is None:
        raise ConfigError("the gateway's configuration lacks this secret; restart it with the workers' file", field)
    if secret.env:
        if secret.env not in os.environ:
            raise ConfigError(f"{secret.env} is not set in the gateway's environment; set it", field)
        return os.environ[secret.env].encode(errors="replace").decode()
    try:
        with open(secret.file or "", "rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES or b"\0" in data:
            raise ValueError
        return data.decode().removesuffix("\n").removesuffix("\r")
    except OSError as error:
        raise ConfigError(f"the gateway cannot read {secret.file} ({error.strerror}); let it", field) from None
    except ValueError:
        raise ConfigError(f"{secret.file} must hold at most 64 KiB of UTF-8 text; encode it", field) from None


def add_secrets(config: Config, order: dict[str, Any]) -> None:
    if '"secrets":' in order["spec"]:
        try:
            names = json.loads(order["spec"]).get("secrets", {})
            order["secrets"] = {variable: read_secret(config, order["pool"], name) for variable, name in names.items()}
        except ConfigError as error:
            order["error"] = f"A secret is missing: {error}."
