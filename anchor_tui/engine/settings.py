"""A project's optional settings, `.anchor/tui.yaml`."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from anchor_tui.engine.agent_settings import Agent, read_agents
from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.project import Project
from anchor_tui.engine.sandbox_settings import SandboxSettings, read_sandbox
from anchor_tui.engine.text import did_you_mean
from anchor_tui.engine.watch_rule import WatchRule, read_rules

SETTINGS_FILE = ".anchor/tui.yaml"
_COLLECTIONS = ("agents", "watch", "sandbox", "ray_resources")
_RAY_NAMES = {"cpu": "CPU", "gpu": "GPU", "memory": "memory"}


@dataclass(frozen=True, slots=True)
class Settings:
    verify: str | None = None  # a command, run after a plan's last step
    setup: str | None = None  # a command that prepares a pooled worktree
    notify: str | None = None  # a command, called when something new needs a person
    check_timeout: float = 1800  # seconds
    stall_after: float = 300  # seconds without a sign of work
    replay: str | None = None  # a folder of recorded answers, used in place of the fleet
    replay_speed: float = 40  # words a second
    agents: tuple[Agent, ...] = ()
    watch: tuple[WatchRule, ...] = ()  # which changed files ask for a draft
    slots: int | None = None  # the supervisor's runs at once
    review_limit: int = 10
    token_budget: int | None = None  # in 24 hours
    cost_budget: float | None = None  # in 24 hours
    disk_floor: float = 1  # GB
    restarts: int = 2  # of a run that stalled or died
    worktrees_dir: str | None = None  # holds the pool, in place of the user's state folder
    sandbox: SandboxSettings = field(default_factory=SandboxSettings)
    ray_resources: tuple[tuple[str, float], ...] = ()  # that each run asks a cluster for


def _text(value: object) -> str | None:
    # A no-break space, pasted from a web page, would join two words of a command.
    return value.replace("\u00a0", " ").strip() if isinstance(value, str) else None


def _command(value: object) -> str | None:
    """A shell reports only its last line, so an earlier failure would pass for success."""
    text = _text(value)
    return f"set -e; {text}" if text and "\n" in text else text


def _positive(value: object) -> float | None:
    try:
        number = float(str(value))
    except ValueError:
        return None
    return number if 0 < number < 1e9 else None


def _whole(value: object, least: int = 1) -> int | None:
    digits = str(value).strip()
    is_whole = re.fullmatch(r"[0-9]{1,15}|[0-9]{1,3}(?:[,_ ][0-9]{3}){1,4}", digits)
    return number if is_whole and (number := int(re.sub("[,_ ]", "", digits))) >= least else None


def _resources(value: object) -> tuple[tuple[str, float], ...] | None:
    if not isinstance(value, dict):
        return None
    amounts = {}
    for key, typed in value.items():
        name = _RAY_NAMES.get(str(key).lower().removeprefix("num_").removesuffix("s"), str(key))
        if (amount := 0 if str(typed) in ("0", "0.0") else _positive(typed)) is None:
            raise ValueError(f"`ray_resources`: `{key}` must be a number, without a unit")
        if name not in ("CPU", "memory") and amount > 1 and amount % 1:
            raise ValueError(f"`ray_resources`: above 1, `{key}` must be a whole number")
        amounts[name] = amount
    return tuple(amounts.items())


_READERS: dict[str, tuple[Callable[[object], object], str]] = {
    "verify": (_command, 'one command in quotes, such as "pytest -q"'),
    "setup": (_command, 'one command in quotes, such as "npm ci"'),
    "notify": (_text, 'one command in quotes, such as "./notify.sh"'),
    "check_timeout": (_positive, "a number of seconds above 0"),
    "stall_after": (_positive, "a number of seconds above 0"),
    "replay": (_text, "a folder"),
    "replay_speed": (_positive, "a number of words a second above 0"),
    "agents": (read_agents, "a list of agents"),
    "watch": (read_rules, "a list of rules"),
    "slots": (_whole, "a whole number of 1 or more"),
    "review_limit": (_whole, "a whole number of 1 or more"),
    "token_budget": (_whole, "a whole number of tokens above 0, such as 2000000"),
    "cost_budget": (_positive, "a number above 0, without a currency sign"),
    "disk_floor": (_positive, "a number of GB above 0, without the unit"),
    "restarts": (lambda value: _whole(value, 0), "a whole number"),
    "worktrees_dir": (_text, "a folder"),
    "sandbox": (read_sandbox, "`off`, or what to allow"),
    "ray_resources": (_resources, "names and amounts, such as {cpus: 4, gpus: 1}"),
}


def load_settings(project: Project) -> Settings:
    path = project.path(SETTINGS_FILE)
    if not os.path.lexists(path):
        return Settings()
    from anchor_tui.engine.yamlfile import read_yaml

    content = read_yaml(path)
    if content is None:
        return Settings()
    if not isinstance(content, dict):
        raise UnreadableFile(path, "expected lines such as `verify: pytest -q`")
    given: dict[str, Any] = {}
    for key, value in content.items():
        if key not in _READERS:
            hint = did_you_mean(str(key).lower(), list(_READERS))
            raise UnreadableFile(path, f"unknown setting {key!r}{hint}; use {', '.join(_READERS)}")
        if value in (None, "") or (key in _COLLECTIONS and value in ([], {})):
            continue
        read, wanted = _READERS[key]
        try:
            given[key] = read(value)
        except ValueError as error:
            raise UnreadableFile(path, str(error)) from None
        if given[key] in (None, "", ()):
            raise UnreadableFile(path, f"`{key}` must be {wanted}")
    return Settings(**given)
