"""Finds a Redis server to embed, or fetches conda-forge's."""

import asyncio
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs

from ebbtide.errors import Unavailable
from ebbtide.home import Lock, private_folder


def _is_usable(program: str | Path) -> bool:
    with suppress(OSError, subprocess.SubprocessError):
        banner = subprocess.run([program, "--version"], capture_output=True, timeout=10).stdout
        version = re.search(rb"v=(\d+)", banner)
        return bool(version and int(version[1]) >= 7)
    return False


async def _fetch(folder: Path) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    gateway = rattler.Gateway(cache_dir=folder.with_name("index"))
    packages = await rattler.solve(["conda-forge"], ["redis-server>=7"], gateway=gateway, virtual_packages=machine)
    await rattler.install(packages, folder, cache_dir=folder.with_name("packages"), show_progress=False)


def redis_program() -> str:
    for name in ("redis-server", "valkey-server"):
        if (found := shutil.which(name)) and _is_usable(found):
            return found
    cache = private_folder(Path(platformdirs.user_cache_dir("ebbtide")))
    program, complete = cache / "redis" / "bin" / "redis-server", cache / "redis" / "complete"
    with Lock(cache / "fetch.lock"):
        if not complete.exists():
            print("Fetching redis-server from conda-forge, this once.", file=sys.stderr)
            shutil.rmtree(cache / "redis", ignore_errors=True)
            try:
                asyncio.run(asyncio.wait_for(_fetch(cache / "redis"), 300))
            except Exception as error:
                raise Unavailable(
                    f"no redis-server 7 or later is on the PATH, and fetching one failed ({str(error).strip()[:200]}). "
                    "Install it with `apt install redis-server` or `brew install redis`, or set redis_url."
                ) from None
            complete.touch()
    return str(program)
