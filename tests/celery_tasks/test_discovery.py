"""What `up -A` and `doctor` learn by importing an application."""

import sys

import pytest

from ebbtide.apps.discovery import discover
from ebbtide.errors import BadInput


@pytest.mark.parametrize(
    ("app", "cause", "frames"),
    [
        ("shopp", "No module named 'shopp'", 0),
        ("empty:app", "has no attribute 'app'", 0),
        ("broken", "ZeroDivisionError", 1),
    ],
)
def test_a_failed_import_shows_only_the_applications_own_frames(tmp_path, app, cause, frames):
    (tmp_path / "empty.py").touch()
    (tmp_path / "broken.py").write_text("1 / 0\n")
    with pytest.raises(BadInput, match=cause) as raised:
        discover(app, sys.executable, str(tmp_path))
    assert str(raised.value).count('File "') == frames
