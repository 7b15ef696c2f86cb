"""Fetches programs from conda-forge into the user's cache folder."""

import asyncio
import shutil
import sys
from pathlib import Path

import platformdirs

from ebbtide.home import Lock, private_folder


async def _install(folder: Path, specs: tuple[str, ...]) -> None:
    import rattler

    machine = rattler.VirtualPackage.detect()
    gateway = rattler.Gateway(cache_dir=folder.with_name("index"))
    packages = await rattler.solve(["conda-forge"], specs, gateway=gateway, virtual_packages=machine)
    await rattler.install(packages, folder, cache_dir=folder.with_name("packages"), show_progress=False)


def fetched(name: str, *specs: str) -> Path:
    """The folder with the programs of these packages. They are fetched once, under `name`."""
    cache = private_folder(Path(platformdirs.user_cache_dir("ebbtide")))
    folder = cache / name
    with Lock(cache / "fetch.lock"):
        if not (folder / "complete").exists():
            print(f"Fetching {name} from conda-forge, this once.", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            asyncio.run(asyncio.wait_for(_install(folder, specs), 300))
            (folder / "complete").touch()
    return folder / "bin"
