"""What `up -A` and `doctor` learn by importing an application."""

import json
import sys

import pytest

from ebbtide.apps.application import Application
from ebbtide.apps.discovery import discover
from ebbtide.cli.doctor.apps import app_findings
from ebbtide.errors import BadInput
from ebbtide.files.config_file import load_config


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


def test_doctor_warns_of_a_rule_that_no_task_has(tmp_path, monkeypatch, redis_broker):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.py").write_text("import celery\napp = celery.Celery()\n@app.task\ndef heavy(): pass\n")
    rules = {"heavy": {"cpu": 1}, "shop.*": {"cpu": 1}, "shop.heavy": {"cpu": 1}}
    app = {"app": "shop", "broker_url": redis_broker.url, "queues": ["celery"], "python": sys.executable}
    (tmp_path / "ebbtide.yaml").write_text(json.dumps({"apps": {"shop": app | {"tasks": rules}}}))
    findings = app_findings(Application("shop", load_config().config), None)
    short, shadowed = (each.message for each in findings if each.level == "warning")
    assert "rule 'heavy'" in short and "full name, like 'shop.heavy'" in short
    assert "rule 'shop.heavy'" in shadowed
