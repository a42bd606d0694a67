"""A bug report that is safe to publish.

It needs no scrubbing. It is built only from numbers, flags and our own words, so no text from the
project, the registry or the machine can get in.
"""

import os
import platform
import re
from collections.abc import Callable, Collection
from dataclasses import asdict
from importlib import metadata
from typing import Any, get_args

from anchor_tui import __version__
from anchor_tui.engine.config import load_settings
from anchor_tui.engine.doctor.diagnosis import Diagnosis
from anchor_tui.engine.fleet.registry import load_registry
from anchor_tui.engine.git.command import git
from anchor_tui.engine.journal.events import Streamed
from anchor_tui.engine.journal.reader import run_ids
from anchor_tui.engine.journal.status import RunFollower, RunState
from anchor_tui.engine.journal.usage import seconds_taken
from anchor_tui.engine.plans.lanes import LANES
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.tiers import REGISTRY_TIERS

_PACKAGES = ("textual", "rich", "openai", "pyyaml", "psutil", "watchfiles")
_TERMINALS = ("xterm", "tmux", "screen", "linux", "alacritty", "foot", "dumb")
_RUN_NUMBERS = ("step", "steps", "attempt", "tokens", "exit_code", "stalled", "verified", "replay")
_RUNS, _EVENTS = 10, 15


def bug_report(project: Project, registry: str | None, checks: list[Diagnosis]) -> dict[str, Any]:
    sections: dict[str, Callable[[], object]] = {
        "versions": _versions,
        "git": lambda: _version_in(git("/", "--version")),
        "system": _system,
        "checks": lambda: [f"{check.area}: {check.status}" for check in checks],
        "plans": lambda: _plans(project),
        "settings": lambda: _settings(project),
        "endpoints": lambda: [
            {"tier": _among(e.tier, REGISTRY_TIERS), "quirks": _numbers(vars(e.quirks))}
            for e in load_registry(project, registry).endpoints
        ],
        "runs": lambda: [_run(project, run_id) for run_id in run_ids(project)[-_RUNS:]],
    }
    return {name: _or_failure(read) for name, read in sections.items()}


def _or_failure(read: Callable[[], object]) -> object:
    try:
        return read()
    except Exception as error:
        return f"could not be read ({type(error).__name__})"


def _versions() -> dict[str, str]:
    ours = {"anchor-tui": __version__, "python": _version_in(platform.python_version())}
    return ours | {name: _version_in(metadata.version(name)) for name in _PACKAGES}


def _system() -> dict[str, object]:
    return {
        "name": platform.system(),
        # A kernel version's suffix can name whoever built it.
        "release": _version_in(platform.release()),
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "terminal": _among(os.environ.get("TERM", "").partition("-")[0], _TERMINALS),
        "ssh": "SSH_CONNECTION" in os.environ,
    }


def _settings(project: Project) -> dict[str, object]:
    settings = asdict(load_settings(project))
    sandbox = {f"sandbox.{key}": value for key, value in settings.pop("sandbox").items() if value}
    return _numbers(settings | sandbox)


def _plans(project: Project) -> dict[str, int]:
    snapshot = take_snapshot(project)
    return {lane: len(snapshot.lane(lane)) for lane in LANES}


def _run(project: Project, run_id: str) -> dict[str, object]:
    run, events = RunFollower(project, run_id).read()
    names = [event.name for event in events if event.words() and not isinstance(event, Streamed)]
    return {
        "state": _among(run.state, get_args(RunState)),
        "phase": run.phase,
        **_numbers({name: getattr(run, name) for name in _RUN_NUMBERS}),
        "seconds": seconds_taken(run),
        "last_events": " ".join(names[-_EVENTS:]),
    }


def _numbers(values: dict[str, Any]) -> dict[str, object]:
    """Keep numbers and flags. For any other value, report only that it is set."""
    return {
        name: value if isinstance(value, int | float) else "set"
        for name, value in values.items()
        if value is not None
    }


def _among(word: str, known: Collection[str]) -> str:
    return word if word in known else "other"


def _version_in(text: str) -> str:
    found = re.search(r"\d+(\.\d+){1,2}", text)
    return found[0] if found else "unknown"
