"""Programs that only Debian packages. `.ci/run` installs them, and there no test may be skipped for one."""

import os
import shutil

import pytest


def program(name, package):
    found = shutil.which(name)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is missing: `apt install {package}`")
    return found
