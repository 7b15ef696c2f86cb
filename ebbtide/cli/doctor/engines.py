"""What `doctor` checks of a pool's container engine."""

import subprocess
from collections.abc import Iterator

from ebbtide.agent.engines import find_engine
from ebbtide.cli.doctor.finding import Finding
from ebbtide.model.config import Config
from ebbtide.model.config.pool import Pool

_TIMEOUT = 20


def engine_findings(name: str, pool: Pool, config: Config) -> Iterator[Finding]:
    """Only if the configuration says that the pool's jobs use images."""
    rules = [app.fields_of(rule) for app in config.apps.values() for rule in app.rules]
    has_tasks = any(each.get("image") and (each.get("pool") or config.default_pool or name) == name for each in rules)
    if not pool.runs_containers or not (pool.container_engine or pool.defaults.image or has_tasks):
        return
    subject = f"pool {name}"
    if not pool.is_local:
        needed = pool.container_engine or "docker or podman"
        yield Finding(subject, "ok", f"Its instances need {needed}, which cannot be checked from here.")
        return
    try:
        engine = find_engine(pool.container_engine)
        subprocess.run([engine, "ps"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT, check=True)
    except LookupError as error:
        problem = str(error)
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()[-500:] or str(error)
        problem = (
            f"`{engine} ps` fails: {said.rstrip('.')}. Start it and let this user use it, or set container_engine."
        )
    else:
        yield Finding(subject, "ok", f"{engine} answers, and runs its jobs' images.")
        return
    # `setup` may be what installs or starts it.
    yield Finding(subject, "warning" if pool.setup else "problem", problem)
