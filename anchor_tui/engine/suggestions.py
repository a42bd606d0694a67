"""Suggest a project's `setup`, `test` and `verify` from its files. Nothing is executed."""

import contextlib
import glob
import json
import re
import shutil
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.project import Project

COMMAND_SETTINGS = ("setup", "verify", "test")  # in the order in which a run executes them

_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements*.txt")
_PYTHON_TESTS = ("test_*.py", "tests/**/test_*.py", "test/**/test_*.py", "*/tests/test_*.py")
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "package-lock.json": "npm"}


class Suggestion(NamedTuple):
    command: str
    source: str  # the file that it follows from


Suggestions = dict[str, Suggestion]  # by setting


def suggest_commands(project: Project) -> Suggestions:
    """Return the commands of the first kind of project that has tests.

    A Makefile only fills gaps: its targets often install things, and a check has no network.
    """
    kinds = [suggest(project) for suggest in (_python, _node, _cargo, _go)]
    best = next((kind for kind in kinds if "test" in kind), next(filter(None, kinds), {}))
    found = _make(project) | best
    return {name: found[name] for name in COMMAND_SETTINGS if name in found}


def _python(project: Project) -> Suggestions:
    venv = _first(project, ".venv/pyvenv.cfg", "venv/pyvenv.cfg").partition("/")[0]
    if _first(project, "uv.lock") and shutil.which("uv"):
        tool, python = "uv run ", "uv run python"
    elif _first(project, "poetry.lock") and shutil.which("poetry"):
        tool, python = "poetry run ", "poetry run python"
    else:
        tool, python = "", f"{venv}/bin/python" if venv else "python3"
    if python == "python3" and _first(project, "src/*/__init__.py"):
        python = f"PYTHONPATH=src {python}"  # or the tests may import an installed release
    found = _python_tests(project, python)
    if source := _first(project, "ruff.toml", ".ruff.toml") or _naming(project, "[tool.ruff"):
        is_in_venv = venv and _first(project, f"{venv}/bin/ruff")
        ruff = f"{venv}/bin/ruff" if is_in_venv and not tool else f"{tool}ruff"
        if is_in_venv or shutil.which("ruff"):
            found["verify"] = Suggestion(f"{ruff} check --no-fix", source)
    if found and tool == "uv run " and not venv:
        found.setdefault("setup", Suggestion("uv sync --frozen", "uv.lock"))
    return found


def _python_tests(project: Project, python: str) -> Suggestions:
    pytest = f"{python} -m pytest -q"
    source = _first(project, "pytest.ini", "conftest.py", "tests/conftest.py")
    if source := source or _naming(project, "pytest"):
        return {"test": Suggestion(pytest, source)}
    if source := _first(project, *_PYTHON_TESTS):
        if "TestCase" not in _read(project, source):
            return {"test": Suggestion(pytest, source)}
        # Discovery enters only packages.
        folder = source.rpartition("/")[0].partition("/")[0]
        is_found = folder not in ("test", "tests") or _first(project, f"{folder}/__init__.py")
        where = "" if is_found else f" discover -s {folder}"
        return {"test": Suggestion(f"{python} -m unittest{where}", source)}
    if source := _first(project, "tox.ini") or _naming(project, "[tool.tox"):
        # Tox installs its environment, and only `setup` has the network.
        commands = {"setup": "tox -e py --notest", "test": "tox -e py --skip-pkg-install"}
        return {name: Suggestion(command, source) for name, command in commands.items()}
    return {}


def _node(project: Project) -> Suggestions:
    try:
        package = json.loads(_read(project, "package.json"))
        scripts = dict(package["scripts"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return {}
    lock, named = _first(project, *_NODE_LOCKS), str(package.get("packageManager")).split("@")[0]
    tool = named if named in _NODE_LOCKS.values() else _NODE_LOCKS.get(lock, "npm")
    found = {}
    if scripts.get("test") and "no test specified" not in str(scripts["test"]):
        found["test"] = Suggestion(f"{tool} test", "package.json")
    if script := next(filter(scripts.get, ("lint", "typecheck")), None):
        found["verify"] = Suggestion(f"{tool} run {script}", "package.json")
    has_dependencies = package.get("dependencies") or package.get("devDependencies")
    if found and has_dependencies and not _first(project, "node_modules"):
        frozen = "npm ci" if tool == "npm" else f"{tool} install --frozen-lockfile"
        found["setup"] = Suggestion(frozen if lock else f"{tool} install", lock or "package.json")
    return found


def _cargo(project: Project) -> Suggestions:
    source = _first(project, "Cargo.toml")
    return {"test": Suggestion("cargo test", source)} if source else {}


def _go(project: Project) -> Suggestions:
    if not (source := _first(project, "go.mod")):
        return {}
    return {
        "test": Suggestion("go test ./...", source),
        "verify": Suggestion("go vet ./...", source),
    }


def _make(project: Project) -> Suggestions:
    source = _first(project, "GNUmakefile", "Makefile", "makefile")
    targets = re.findall(r"(?m)^(test|check|lint) *:(?!:?=)", _read(project, source))
    wanted = (("test", "check"), ("test", "test"), ("verify", "lint"))  # A later one wins.
    return {name: Suggestion(f"make {goal}", source) for name, goal in wanted if goal in targets}


def _first(project: Project, *patterns: str) -> str:
    """Return a path that matches the earliest of the patterns, or an empty string."""
    matches = (glob.glob(each, root_dir=project.root, recursive=True) for each in patterns)
    return min(next(filter(None, matches), [""]))


def _naming(project: Project, text: str) -> str:
    """Return the first of Python's settings files that holds the text."""
    files = (f for each in _PYTHON_SETTINGS for f in sorted(glob.glob(each, root_dir=project.root)))
    return next((file for file in files if text in _read(project, file)), "")


def _read(project: Project, path: str) -> str:
    with contextlib.suppress(AnchorError, OSError):
        return read_text(project.path(path))
    return ""
