"""The long-running processes. `celery -A ebbtide.workers` finds `app` here."""

from functools import cache


@cache
def _app() -> object:
    from ebbtide.files.config_file import load_config
    from ebbtide.workers.celery_app import EbbtideApp

    return EbbtideApp(load_config())


def __getattr__(name: str) -> object:
    # Built on first use, so that importing the gateway or the supervisor reads no configuration.
    if name == "app":
        return _app()
    raise AttributeError(f"module 'ebbtide.workers' has no attribute {name!r}")
