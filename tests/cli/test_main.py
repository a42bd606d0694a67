"""What every command shares: finding the project, bad input, imports and pipes."""

import os
import subprocess

import pytest

from tests.support.projects import COMMAND
from tests.support.trees import contents

LIGHT = ["--json", "--once", "fit", "next --claim", "work --triage", "work", "check", "plan show a"]


@pytest.mark.parametrize("command", LIGHT)
def test_light_commands_load_nothing_heavy(box, command):
    box.plan("bugs/a.md")
    report = box.cli(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}
    assert "anchor_tui" in loaded
    assert not loaded & {"textual", "rich", "openai", "yaml", "asyncio"}


@pytest.mark.parametrize(
    "command", ["--json", "--once", "next --json", "work --list", "fit --help"]
)
def test_a_closed_pipe_ends_a_command_quietly(box, command, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    box.plan("bugs/a.md")
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = subprocess.run(
            [*COMMAND, *command.split()], cwd=box.root, stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_project_is_found_upward_or_by_either_flag(box):
    box.plan("bugs/a.md")
    deep = box.write("src/deep/file", "").parent
    for flags, cwd in (([], deep), (["--root", box.root], "/"), (["--project", box.plans], "/")):
        assert box.json("board", *flags, cwd=cwd)["project_root"] == str(box.root)


@pytest.mark.parametrize(
    ("command", "code"),
    [("board", 1), ("check", 1), ("fit", 2), ("next", 2), ("work", 2), ("plan new A", 2)],
)
def test_a_missing_tree_is_named(box, command, code):
    box.plans.rmdir()
    done = box.cli(*command.split(), "--project", box.root, code=code)
    assert f"no .plans/ folder in {box.root}" in done.stdout + done.stderr
    assert list(box.root.iterdir()) == []


@pytest.mark.parametrize("command", ["fit", "next --claim", "work"])
def test_a_mistyped_tier_or_broken_registry_changes_nothing(box, command):
    box.plan("bugs/a.md")
    registry = box.write("broken.yaml", "endpoints: [\n")
    before = contents(box.root)
    assert "did you mean small?" in box.cli(*command.split(), "--tier", "smal", code=2).stderr
    flags = ["--endpoint", "e", "--registry", registry]
    assert "broken.yaml" in box.cli(*command.split(), *flags, code=2).stderr
    assert contents(box.root) == before


def test_one_unreadable_plan_stops_nothing_else(box):
    box.plan("bugs/bad.md", "# Café\n## Goal\nx\n".encode("cp1252"))
    box.plan("features/good.md")
    assert "not UTF-8" in box.json("board")["columns"][1]["plans"][0]["problems"][0]
    assert "bugs/bad.md: not UTF-8" in box.cli("plan", "show", "bad", code=2).stderr
    assert "unreadable" in box.cli("work", "--slug", "bad", code=1).stderr
    assert box.cli("work").stdout.endswith("/good.md\n")
