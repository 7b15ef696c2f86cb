"""The manual against the code."""

import re
from pathlib import Path
from typing import get_args

import pytest
import typer.main
from pydantic import BaseModel

from ebbtide.cli.app import app
from ebbtide.files.config_file import load_config
from ebbtide.model.config import Config
from ebbtide.model.jobs.record import JobRecord
from ebbtide.model.jobs.spec import JobSpec
from ebbtide.model.states import INSTANCE_STATES, JOB_STATES

ROOT = Path(__file__).parents[2]
PAGES = {page: page.read_text() for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md"))}
MANUAL = "\n".join(PAGES.values())


def words_in_code(text):
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))


def commands(command, path=()):
    yield path, command
    for name, each in getattr(command, "commands", {}).items():
        if not each.hidden:
            yield from commands(each, (*path, name))


COMMANDS = dict(commands(typer.main.get_command(app)))


def flags(command):
    options = (each for each in command.params if not getattr(each, "hidden", False))
    return [names for each in options if (names := {*each.opts, *each.secondary_opts}) and each.opts[0][0] == "-"]


def settings(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            if not field.exclude:
                yield field.alias or name
                yield from settings(field.annotation)
    for each in get_args(annotation):
        yield from settings(each)


def test_every_command_is_in_the_reference():
    listed = words_in_code(PAGES[ROOT / "docs/cli.md"])
    assert [path for path in COMMANDS if not listed.issuperset(path)] == []


def test_every_flag_is_documented():
    known = words_in_code(MANUAL)
    assert [(path, names) for path, each in COMMANDS.items() for names in flags(each) if not names & known] == []


def test_every_flag_in_an_example_exists():
    wrong = []
    for line in re.findall(r"(?:^|[`(| ])ebbtide ([a-z][^`#|)>&;\n]*)", MANUAL.replace("\\\n", " "), re.MULTILINE):
        words = re.sub(r"'.*?'|\".*?\"", "", line).split(" -- ")[0].split()
        command = COMMANDS.get(tuple(words[:2])) or COMMANDS.get(tuple(words[:1]))
        known = set().union({"--help"}, *flags(command)) if command else set()
        wrong += [(line, word) for word in words if command and re.fullmatch(r"--[\w-]+", word) and word not in known]
    assert wrong == []


def test_every_setting_is_documented():
    assert set(settings(Config)) - words_in_code(MANUAL) == {"stated_capabilities"}


@pytest.mark.parametrize(("page", "fields"), [("jobs", JobSpec.model_fields), ("cli", JobRecord.__dataclass_fields__)])
def test_every_field_of_a_job_is_in_the_reference(page, fields):
    assert set(fields) - words_in_code(PAGES[ROOT / f"docs/{page}.md"]) == set()


def test_every_state_and_every_reason_that_a_script_spells_out_is_in_the_reference():
    lua = "\n".join(file.read_text() for file in ROOT.glob("ebbtide/store/**/*.lua"))
    calls = r"(?:Reruns|Teardown|Timeline|Working)\.\w+|Instance\.move"
    arguments = re.findall(rf"(?:{calls})\((.*)|reason = ('\w+')", lua)
    reasons = set(re.findall(r"'([a-z_]+[a-z])'", " ".join(map("".join, arguments)))) - {"job", "instance"}
    assert {"returned", "used_up", "dependency_failed"} <= reasons
    assert {*JOB_STATES, *INSTANCE_STATES, *reasons} - words_in_code(PAGES[ROOT / "docs/states.md"]) == set()


def test_every_example_of_a_configuration_loads(tmp_path, monkeypatch):
    examples = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    examples = [each for each in examples if set(re.findall(r"^(\w+):", each, re.MULTILINE)) & set(Config.model_fields)]
    assert examples
    for example in examples:
        for name in re.findall(r"\$\{(\w+)}", example):
            monkeypatch.setenv(name, "redis://localhost" if name.endswith(("URL", "REDIS")) else "secret")
        (tmp_path / "ebbtide.yaml").write_text(example)
        load_config(str(tmp_path / "ebbtide.yaml"))


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_every_file_that_contributors_are_sent_to_exists(page):
    folders = ("ebbtide", "workers", "tasks", "tests", "docs")
    paths = [*ROOT.iterdir(), *(path for folder in folders for path in (ROOT / folder).rglob("*"))]
    listing = "".join(f"{path}{'/' * path.is_dir()}\n" for path in paths)
    named = set(re.findall(r"`([a-z_][a-z\d_/]*(?:/|\.py|\.lua|\.md))`", PAGES[ROOT / page]))
    made_up = {"jobs/rename.lua", "tasks.py"}
    assert named
    assert [name for name in named - made_up if f"/{name}\n" not in listing] == []


def test_every_link_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", PAGES.get(page, ""), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)}

    broken = []
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or anchor not in anchors(target):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name}" not in PAGES[ROOT / "README.md"]] == []


def test_every_slow_test_exists():
    listed = re.findall(r"^(tests/.*?)::(\w+)", (ROOT / "tests/slow.txt").read_text(), re.MULTILINE)
    assert listed
    assert [name for file, name in listed if f"def {name}(" not in (ROOT / file).read_text()] == []
