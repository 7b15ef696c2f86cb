"""The script that turns a stock image into an instance."""

import json
from collections.abc import Mapping
from pathlib import Path

from ebbtide.providers.bundle import fetch_script


def user_data(boot: Mapping[str, object], folder: str) -> str:
    """JSON has no line break, so nothing in `boot` can end its here-document."""
    script = Path(__file__).with_name("user_data.sh").read_text()
    return script.replace("@FOLDER@", folder).replace("@FETCH@", fetch_script()).replace("@BOOT@", json.dumps(boot))
