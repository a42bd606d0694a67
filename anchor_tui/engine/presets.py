"""What we know of each agent program, read from `presets.yaml`."""

import functools
import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from anchor_tui.engine.home import user_paths
from anchor_tui.engine.yamlfile import read_yaml

_SETTINGS_ENDINGS = (".json", ".jsonc", ".env", ".toml", ".yml", ".yaml")


@dataclass(frozen=True, slots=True)
class Options:
    arguments: str = ""  # split at spaces
    variables: dict[str, str] = field(default_factory=dict, hash=False)


@dataclass(frozen=True, slots=True)
class Launch:
    """How to start a program that the settings only name."""

    tier: str
    always: Options
    confined: Options  # added inside our sandbox
    unconfined: Options | None = None  # added outside it; None if nothing makes that safe
    env: tuple[str, ...] = ()  # the user's variables that it needs
    uses_providers: bool = False  # it also needs those of its model's provider
    reports_cost: bool = False
    task_key: tuple[str, ...] = ()  # where the task goes, if the task file must be YAML


@dataclass(frozen=True, slots=True)
class Preset:
    """All but `launch` also applies to a user's own command that runs this program."""

    program: str
    format: str = ""  # of its reports; see `executors/agent_output.py`
    # Variables that tell it where to write reports: at `{usage_file}`, with this ending added.
    report_variables: dict[str, str] = field(default_factory=dict, hash=False)
    login: tuple[str, ...] = ()  # patterns under the home folder, which it may write
    login_variable: str = ""  # with which a user moves its login folder
    login_prompt: str = ""  # starts a line after which it waits for a person to log in
    scratch: tuple[str, ...] = ()  # its own files in a worktree
    ignore_rules: tuple[str, ...] = ()  # that it appends to `.gitignore`
    outage: tuple[str, ...] = ()  # regular expressions, sought in an error that it reports as such
    launch: Launch | None = None

    def login_files(self) -> list[str]:
        """Return the files at the top of its login folders that could hold a key."""
        places = [path for pattern in self.login for path in user_paths(pattern).values()]
        places += filter(None, [os.environ.get(self.login_variable)])
        inside = (
            f"{place}/{name}"
            for place in places
            for name in glob.glob("*", root_dir=place, include_hidden=True)
        )
        return [path for path in (*places, *inside) if path.endswith(_SETTINGS_ENDINGS)]


@dataclass(frozen=True, slots=True)
class _File:
    providers: dict[str, tuple[str, ...]]
    outage_lines: tuple[str, ...]
    presets: dict[str, Preset]


@functools.cache
def _file() -> _File:
    path = os.path.join(os.path.dirname(__file__), "presets.yaml")
    return msgspec.convert(read_yaml(path), _File)


def all_presets() -> list[Preset]:
    return list(_file().presets.values())


def named_presets() -> dict[str, Preset]:
    """Return the presets that are a complete entry."""
    return {name: preset for name, preset in _file().presets.items() if preset.launch}


def preset_running(command: Sequence[str]) -> Preset | None:
    """Return the preset for a command's program, which may come after `env NAME=value`."""
    names = (os.path.basename(word) for word in command if "=" not in word)
    name = next((name for name in names if name != "env"), "")
    return next((preset for preset in all_presets() if preset.program == name), None)


def variables_needed(launch: Launch, model: str) -> tuple[str, ...]:
    """Return the user's variables to pass. A model such as `openai/NAME` narrows them."""
    providers = _file().providers if launch.uses_providers else {}
    provider, slash, _ = model.partition("/")
    groups = [providers.get(provider, ())] if slash else list(providers.values())
    return tuple(dict.fromkeys([*launch.env, *(name for group in groups for name in group)]))


def outage_line(output: str) -> str:
    """Return the last line of an agent's output that tells of an outage, if any does."""
    sign = re.compile("|".join(_file().outage_lines))
    return next(filter(sign.match, reversed(output.splitlines())), "")


def is_outage(error: str, preset: Preset | None) -> bool:
    """Judge an error from an agent's report. With no preset, it could be any agent's."""
    signs = (sign for each in ([preset] if preset else all_presets()) for sign in each.outage)
    return bool(outage_line(error)) or any(re.search(sign, error) for sign in signs)
