import json

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.settings_edit import append_agent, set_settings
from anchor_tui.engine.suggestions import suggest_commands

RUFF = "[tool.ruff]\n[tool.pytest.ini_options]\n"


def package(**scripts):
    return json.dumps({"scripts": scripts, "devDependencies": {"jest": "1"}})


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({}, []),
        ({"pyproject.toml": RUFF}, ["python3 -m pytest -q"]),
        (
            {"pyproject.toml": RUFF, ".venv/pyvenv.cfg": "", ".venv/bin/ruff": ""},
            [".venv/bin/ruff check --no-fix", ".venv/bin/python -m pytest -q"],
        ),
        ({"uv.lock": "", "conftest.py": ""}, ["uv sync --frozen", "uv run python -m pytest -q"]),
        ({"tests/test_a.py": "TestCase"}, ["python3 -m unittest discover -s tests"]),
        ({"tests/test_a.py": "TestCase", "tests/__init__.py": ""}, ["python3 -m unittest"]),
        ({"pytest.ini": "", "src/a/__init__.py": ""}, ["PYTHONPATH=src python3 -m pytest -q"]),
        ({"tox.ini": ""}, ["tox -e py --notest", "tox -e py --skip-pkg-install"]),
        ({"package.json": package(test="jest"), "package-lock.json": ""}, ["npm ci", "npm test"]),
        (
            {"package.json": package(test="x", lint="x"), "yarn.lock": "", "node_modules/a": ""},
            ["yarn run lint", "yarn test"],
        ),
        (
            {"package.json": package(test="x"), "pnpm-lock.yaml": ""},
            ["pnpm install --frozen-lockfile", "pnpm test"],
        ),
        ({"package.json": package(test="echo 'Error: no test specified'")}, []),
        ({"package.json": "[1, "}, []),
        ({"package.json": '{"scripts": 3}', "Cargo.toml": ""}, ["cargo test"]),
        ({"go.mod": "", "Makefile": "test:\n"}, ["go vet ./...", "go test ./..."]),
        ({"Makefile": "test := 1\ncheck: all\nlint:\n"}, ["make lint", "make check"]),
    ],
)
def test_commands_follow_from_the_files(box, tmp_path, monkeypatch, files, commands):
    (tmp_path / "uv").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    for path, text in files.items():
        box.write(path, text)
    assert [found.command for found in suggest_commands(box.project).values()] == commands


def test_init_names_them_and_saves_none(box):
    box.write("Cargo.toml", "")
    assert "test: cargo test" in box.cli("init").stdout
    assert not (box.root / ".anchor/tui.yaml").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "test: 'true'\n"),
        ("# only this", "# only this\ntest: 'true'\n"),
        ("verify: x\n", "test: 'true'\n"),
        ("test: a  # why\r\nslots: 2\r\n", "test: 'true'  # why\r\nslots: 2\r\n"),
        ("{slots: 2}\n", "{slots: 2, test: 'true'}\n"),
    ],
)
def test_settings_keep_their_other_bytes(box, before, after):
    file = box.write(".anchor/tui.yaml", before)
    set_settings(box.project, {"verify": None, "test": "true"})
    assert file.read_bytes().decode() == after


@pytest.mark.parametrize("text", ["agents: claude\n", "tset: x\n", "- a\n"])
def test_settings_that_an_edit_would_harm_are_left_alone(box, text):
    file = box.write(".anchor/tui.yaml", text)
    with pytest.raises(AnchorError):
        append_agent(box.project, "aider")
    assert file.read_text() == text
