"""A project's settings, read from `.anchor/tui.yaml`. Each field's rule is in its annotation."""

import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import did_you_mean
from anchor_tui.engine.tiers import TIER_NAMES, registry_tier
from anchor_tui.engine.validation import (
    as_words,
    keys_of,
    lower_case,
    read_each,
    refuse_unknown_keys,
    rule,
    trimmed,
    validate,
    without_digit_groups,
)

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.quirks import Prices
    from anchor_tui.engine.presets import Launch, Preset
else:  # msgspec reads these annotations, and the modules are slow to import.
    Launch = Preset = Prices = Any

SETTINGS_FILE = ".anchor/tui.yaml"
AGENT_PLACEHOLDER = re.compile(r"(?<!\$)\{(task_file|usage_file|checks)\}")  # in a command
PLACEHOLDER = re.compile(r"(?<!\$)\{(path|folder|name|stem)\}")  # in a watch rule
OFF = "off"
MECHANISMS = ("namespaces", "landlock")  # that a setting can ask for

_SHELL_SYNTAX = re.compile(r"[|&;]{1,2}|\d?[<>].*|\$\(.*", re.S)
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LOOPBACK_PORT = re.compile(r"(?:(?:localhost|127\.0\.0\.1|\[::1\]):)?([0-9]{1,5})")
_SIZE = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(?:([MGT])(i?)B?)?", re.I)
_RAY_NAMES = {"cpu": "CPU", "gpu": "GPU", "memory": "memory"}

_Word = Annotated[str, rule("a word", min_length=1)]
_Variable = Annotated[str, rule("a name", pattern=f"^{_VARIABLE.pattern}$")]
_Seconds = Annotated[float, rule("a number of seconds above 0", gt=0, lt=1e9)]
_Count = Annotated[int, rule("a whole number of 1 or more", without_digit_groups, ge=1, lt=10**15)]
_Folder = Annotated[str, rule("a folder", trimmed, min_length=1)]
_VARIABLE_NAMES = "a list of the names of variables, not their values"


# `agents:`


def _registry_tier(value: object) -> str | None:
    tier = lower_case(value)
    return registry_tier(tier) if tier in TIER_NAMES else None


def _agent_command(value: object) -> tuple[str, ...]:
    words = _arguments(value, "command")
    if not words or not words[0].strip():
        raise ValueError('`command` must be a program and its arguments, such as "claude -p"')
    if _VARIABLE.fullmatch(words[0].partition("=")[0]) and "=" in words[0]:
        raise ValueError("`command` runs without a shell; to set a variable, start it with `env`")
    return words


def _arguments(value: object, key: str = "args") -> tuple[str, ...] | None:
    if isinstance(value, str):
        words = _split(value, key)
    elif isinstance(value, list):
        words = [_argument(word, key) for word in value]
    else:
        return None
    return None if "\0" in "".join(words) else tuple(words)


def _split(line: str, key: str) -> list[str]:
    if re.search(r"(?:^|[\s=])[“‘]", line):
        raise ValueError(f"`{key}` has curly quotes; use straight ones")
    try:
        words = shlex.split(re.sub(r"(?<!\S)\\\s", " ", line.replace("\u00a0", " ")))
    except ValueError:
        raise ValueError(f"`{key}` has a quote that is not closed") from None
    if any(map(_SHELL_SYNTAX.fullmatch, words)):
        raise ValueError(
            f"`{key}` runs without a shell, so it cannot pipe, redirect or chain;"
            " put that in a script, or give the arguments as a list"
        )
    return words


def _argument(value: object, key: str) -> str:
    # This is what YAML makes of a placeholder without quotes.
    if isinstance(value, dict) and list(value.values()) == [None]:
        return f"{{{next(iter(value))}}}"
    if not isinstance(value, str):  # YAML would turn `010` into 8, and `no` into False
        raise ValueError(f"put each number, yes and no of `{key}` in quotes")
    return value


@dataclass(frozen=True, slots=True)
class Agent:
    """A command, such as aider, that carries out a step by itself."""

    name: Annotated[str, rule("one word, such as aider", trimmed, pattern=r"^\w(?:[\w.-]*\w)?$")]
    tier: Annotated[str, rule(f"one of {', '.join(TIER_NAMES)}", _registry_tier)]
    command: Annotated[tuple[str, ...], rule("a program and its arguments", _agent_command)]
    slots: Annotated[int, rule("a whole number from 1 to 1024", ge=1, le=1024)] = 1
    timeout: _Seconds = 1800  # for one try
    # The variables, beyond the everyday ones, that it may receive.
    env: Annotated[tuple[_Variable, ...], rule(_VARIABLE_NAMES, as_words)] = ()
    # Patterns for its own files, which are not its work.
    scratch: Annotated[tuple[_Word, ...], rule("a list of names", as_words)] = ()
    # These come last, after those that a preset adds for the sandbox.
    args: Annotated[tuple[str, ...], rule("a list of arguments", _arguments)] = ()
    prices: Prices | None = None
    preset: Preset | None = None  # the one that it names, or that its program has
    launch: Launch | None = None  # None if the command is all the user's own
    preset_env: tuple[str, ...] = ()  # passed too; unlike `env`, not all of these are keys

    @property
    def model(self) -> str:
        """What a plan's `Preferred models` is matched against."""
        return self.name

    @property
    def reports_cost(self) -> bool:
        return bool(self.prices or (self.launch and self.launch.reports_cost))


@dataclass(frozen=True, slots=True)
class _PresetChoice:
    preset: Annotated[str, rule("the name of a preset", lower_case)] = ""
    model: Annotated[str, rule("a model's name, as text", trimmed, pattern=r"^[^-\0][^\0]*$")] = ""


def read_agents(listed: object) -> tuple[Agent, ...]:
    if not isinstance(listed := as_words(listed or []), list):
        raise ValueError("`agents` must be a list, such as [claude]; or start each with `- name:`")
    entries = [{"name": entry} if isinstance(entry, str) else entry for entry in listed]
    return read_each(entries, "agent", _read_agent)


def _read_agent(given: object) -> Agent:
    # Imported here, so that settings without agents load quickly.
    from anchor_tui.engine import presets
    from anchor_tui.engine.fleet.quirks import Quirks

    named = presets.named_presets()
    if not isinstance(given, dict):
        raise ValueError(f"expected one of {', '.join(named)}, or name, tier and command")
    if as_keys := named.keys() & given.keys():
        raise ValueError(f"write `- name: {min(as_keys)}`, with its other keys below `name`")
    refuse_unknown_keys(given, [*keys_of(Agent), *keys_of(_PresetChoice), "prices"])
    given = {key: value for key, value in given.items() if value not in (None, "")}
    choice = _PresetChoice(**validate(_PresetChoice, given))
    prices = validate(Quirks, {"prices": given.get("prices")}).get("prices")
    if "command" in given and not choice.preset:
        if choice.model:
            raise ValueError("`model` needs a `preset`; or put the model's flag in `command`")
        values = validate(Agent, given)
        return Agent(**values, prices=prices, preset=presets.preset_running(values["command"]))
    name = choice.preset or lower_case(given.get("name", ""))
    if not ((preset := named.get(name)) and (launch := preset.launch)):
        hint, known = did_you_mean(name, list(named)), ", ".join(named)
        raise ValueError(f"no such preset{hint}; name one of {known}, or give `tier` and `command`")
    values = validate(Agent, {"name": name, "tier": launch.tier, "command": preset.program} | given)
    values["command"] += tuple(launch.always.arguments.split())
    values["command"] += ("--model", choice.model) if choice.model else ()
    needed = presets.variables_needed(launch, choice.model)
    return Agent(**values, prices=prices, preset=preset, launch=launch, preset_env=needed)


# `sandbox:`


def _as_list(value: object) -> list[object]:
    items = value if isinstance(value, list) else [value]
    return [str(item).strip() if type(item) in (str, int) else item for item in items]


def _as_split_list(value: object) -> list[Any]:
    """Also split the items of a list, as in `[A B, C]`."""
    parts = (as_words(item) for item in _as_list(value))
    return [word for part in parts for word in (part if isinstance(part, list) else [part])]


def _paths(value: object) -> list[object]:
    home = re.compile(r"^\$(?:HOME|\{HOME\})(?=/|$)")
    return [home.sub("~", path) if isinstance(path, str) else path for path in _as_list(value)]


def _variables(value: object) -> list[object]:
    return [
        name.removeprefix("$") if isinstance(name, str) else name for name in _as_split_list(value)
    ]


def _servers(value: object) -> list[int | str]:
    """Read each as a port on this host, or as the path of a socket."""
    servers: list[int | str] = []
    for server in map(str, _as_split_list(value)):
        if "/" in server and "://" not in server:
            servers.append(server)
        elif (found := _LOOPBACK_PORT.fullmatch(server)) and 0 < int(found[1]) < 1 << 16:
            servers.append(int(found[1]))
        else:
            raise ValueError(
                "`sandbox.connect` lists ports on this host, such as 5432, and the paths of"
                " sockets; for another host, use `network: true`"
            )
    return list(dict.fromkeys(servers))


def _bytes(size: object) -> int | None:
    if not (found := _SIZE.fullmatch(str(size).strip())):
        return None
    power = "MGT".index((found[2] or "G").upper()) + 2
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


_Path = Annotated[str, rule("a path", pattern=r"^(?:(?!, )[^$*\x00])+$")]
_Paths = Annotated[
    tuple[_Path, ...],
    rule(
        "a list of paths, such as [data, ~/models], without variables or patterns;"
        ' write a bare ~ as "~"',
        _paths,
    ),
]


@dataclass(frozen=True, slots=True)
class SandboxSettings:
    """What commands may reach beyond the default. A relative path is in the project's checkout."""

    # OFF for `sandbox: off`; empty for the first mechanism that works.
    mechanism: Annotated[
        str, rule(" or ".join(MECHANISMS), lower_case, pattern=f"^(?:{'|'.join(MECHANISMS)})$")
    ] = ""
    read: _Paths = ()
    write: _Paths = ()
    env: Annotated[tuple[_Variable, ...], rule(_VARIABLE_NAMES, _variables)] = ()
    connect: Annotated[tuple[int | str, ...], rule("a list of ports and sockets", _servers)] = ()
    network: Annotated[bool, rule("true or false")] = False
    memory: (
        Annotated[int, rule("a number of GB, or a size such as 500 MB", _bytes, gt=0)] | None
    ) = None

    @property
    def ports(self) -> tuple[int, ...]:
        return tuple(server for server in self.connect if isinstance(server, int))

    @property
    def sockets(self) -> tuple[str, ...]:
        return tuple(server for server in self.connect if isinstance(server, str))

    def requests(self, project_root: str) -> Iterator[str]:
        """Return a line for each thing that this allows, for the user to consent to."""
        if self.mechanism == OFF:
            yield "Run this project's commands with no sandbox"
            return
        if self.mechanism == "landlock":
            yield "Use Landlock, even where namespaces would stop more"
        for verb, paths in (("read", self.read), ("write", self.write), ("use", self.sockets)):
            # Resolved, since a link in the project can lead anywhere.
            real = (os.path.realpath(full_path(project_root, path)) for path in paths)
            yield from (f"Let commands {verb} {p if p.isprintable() else ascii(p)}" for p in real)
        yield from (f"Give commands ${name}" for name in self.env)
        yield from (f"Let commands connect to port {port} on this host" for port in self.ports)
        if self.network:
            yield "Let checks use the network"
        if self.memory:
            yield f"Let a command use {self.memory / 1e9:g} GB of memory"


def full_path(project_root: str, path: str) -> str:
    return os.path.normpath(os.path.join(project_root, os.path.expanduser(path)))


def read_sandbox(given: object) -> SandboxSettings:
    if isinstance(given, bool | str) and lower_case(given) in ("false", OFF, "true", "on"):
        return SandboxSettings(OFF if lower_case(given) in ("false", OFF) else "")
    keys = keys_of(SandboxSettings)
    if not isinstance(given := {} if given == [] else given, dict):
        raise ValueError(f"`sandbox` must be `off`, or hold any of {', '.join(keys)}")
    refuse_unknown_keys(given, keys, "`sandbox` key")
    return SandboxSettings(**validate(SandboxSettings, given, "`sandbox.{}`"))


# `watch:`


def _comma_separated(value: object) -> list[object]:
    paths = value.split(",") if isinstance(value, str) else value
    return list(map(trimmed, paths if isinstance(paths, list) else [paths]))


_Text = Annotated[str, rule("text; put it in quotes", trimmed)]


@dataclass(frozen=True, slots=True)
class WatchRule:
    """Which changed files ask for a draft, and what the draft says."""

    match: _Text = ""
    title: _Text = ""
    goal: _Text = ""
    touches: Annotated[tuple[str, ...], rule("text; put it in quotes", _comma_separated)] = ()
    verify: _Text = ""
    priority: Annotated[str, rule("P1, P2 or P3", trimmed, pattern="^[Pp][123]$")] = "P2"
    preferred: _Text = ""


def read_rules(listed: object) -> tuple[WatchRule, ...]:
    if not isinstance(listed := listed or [], list):
        raise ValueError('`watch` must be a list, each rule starting as `- match: "*.spec.md"`')
    return read_each(listed, "watch rule", _read_rule)


def _read_rule(given: object) -> WatchRule:
    if not isinstance(given, dict) or not str(given.get("match") or "").strip():
        raise ValueError('it needs a pattern, such as `match: "*.spec.md"`')
    refuse_unknown_keys(given, keys_of(WatchRule))
    watch = WatchRule(**validate(WatchRule, {key: value for key, value in given.items() if value}))
    if not watch.title:
        raise ValueError('it needs a title for the draft, such as `title: "Implement {path}"`')
    if re.search(r", |\s\*", watch.match):
        raise ValueError("`match` is one pattern; give each its own rule")
    _check_command(watch.verify)
    return watch


def _check_command(command: str) -> None:
    """Refuse a placeholder inside quotes. The file name is inserted already quoted."""
    if "\n" in command:
        raise ValueError("`verify` must be one line")
    for found in PLACEHOLDER.finditer(command):
        try:
            shlex.split(command[: found.start()].replace("`", "'"))
        except ValueError:
            raise ValueError(f"in `verify`, write {found[0]} outside any quotes") from None


# The file as a whole


def _command(value: object) -> object:
    """Make a script stop at its first failure. A shell reports only its last line's."""
    text = trimmed(value)
    return f"set -e; {text}" if isinstance(text, str) and "\n" in text else text


def _branch_name(value: object) -> object:
    if isinstance(value, int | float) and not isinstance(value, bool):
        raise ValueError("put the name in `integration` in quotes")  # YAML reads 1.10 as 1.1.
    return trimmed(value)


def _resources(value: object) -> list[tuple[str, float]] | None:
    if not isinstance(value := {} if value == [] else value, dict):
        return None
    amounts = {}
    for key, typed in value.items():
        name = _RAY_NAMES.get(str(key).lower().removeprefix("num_").removesuffix("s"), str(key))
        try:
            amount = msgspec.convert(
                typed, Annotated[float, msgspec.Meta(ge=0, lt=1e9)], strict=False
            )
        except msgspec.ValidationError:
            raise ValueError(f"`ray_resources`: `{key}` must be a number, without a unit") from None
        if name not in ("CPU", "memory") and amount > 1 and amount % 1:
            raise ValueError(f"`ray_resources`: above 1, `{key}` must be a whole number")
        amounts[name] = amount
    return list(amounts.items())


_Verify = Annotated[str, rule('one command in quotes, such as "pytest -q"', _command, min_length=1)]
_Patterns = Annotated[
    tuple[str, ...], rule("a list of paths or patterns, such as [checks/]", _comma_separated)
]
_Setup = Annotated[str, rule('one command in quotes, such as "npm ci"', _command, min_length=1)]
_Notify = Annotated[
    str, rule('one command in quotes, such as "./notify.sh"', trimmed, min_length=1)
]
_Tokens = Annotated[
    int, rule("a whole number of tokens above 0, such as 2000000", without_digit_groups, ge=1)
]
_BranchName = Annotated[
    str,
    rule(
        "the name of a branch, such as develop, without `origin/`",
        _branch_name,
        pattern=r"^(?!origin/|HEAD$|[-./]|.*(?:\.\.|@\{|[/.]$))[^\x00- ~^:?*\[\\]+$",
    ),
]
_Cost = Annotated[float, rule("a number above 0, without a currency sign", gt=0, lt=1e9)]
_Resources = Annotated[
    tuple[tuple[str, float], ...], rule("names and amounts, such as {cpus: 4, gpus: 1}", _resources)
]


@dataclass(frozen=True, slots=True)
class Settings:
    verify: _Verify | None = None  # runs after a plan's last step
    test: _Verify | None = None  # runs the project's tests, likewise
    test_files: _Patterns = ()  # beyond those that the conventions name
    setup: _Setup | None = None  # prepares a pooled worktree
    notify: _Notify | None = None  # runs when something new needs a person
    check_timeout: _Seconds = 1800
    command_timeout: _Seconds = 300  # for a command that a model runs
    max_turns: _Count = 100  # in one attempt
    max_hand_ins: _Count = 3  # that fail, in one attempt
    stall_after: _Seconds = 300  # without a sign of work
    replay: _Folder | None = None  # recorded answers, used in place of the fleet
    replay_speed: Annotated[float, rule("a number of words a second above 0", gt=0, lt=1e9)] = 40
    agents: Annotated[tuple[Agent, ...], rule("a list of agents", read_agents)] = ()
    watch: Annotated[tuple[WatchRule, ...], rule("a list of rules", read_rules)] = ()
    slots: _Count | None = None  # the supervisor's runs at once
    review_limit: _Count = 10
    token_budget: _Tokens | None = None  # in 24 hours
    cost_budget: _Cost | None = None  # in 24 hours
    plan_token_budget: _Tokens | None = None  # for all the runs of one plan
    plan_cost_budget: _Cost | None = None
    disk_floor: Annotated[float, rule("a number of GB above 0, without the unit", gt=0, lt=1e9)] = 1
    stack: Annotated[bool, rule("true or false")] = True  # start plans above work in review
    squash: Annotated[bool, rule("true or false")] = False  # land each plan as one commit
    integration: _BranchName | None = None  # the branch that work starts from and lands on
    shared_leases: Annotated[bool, rule("true or false")] | None = None  # unset: as on `origin`
    restarts: Annotated[int, rule("a whole number", ge=0)] = 2  # of a run that stalled or died
    worktrees_dir: _Folder | None = None  # holds the pool, in place of the user's state folder
    sandbox: Annotated[SandboxSettings, rule("`off`, or what to allow", read_sandbox)] = field(
        default_factory=SandboxSettings
    )
    ray_resources: _Resources = ()  # that each run asks a cluster for


def load_settings(project: Project) -> Settings:
    path = project.path(SETTINGS_FILE)
    if not os.path.lexists(path):
        return Settings()
    from anchor_tui.engine.yamlfile import read_yaml

    return read_settings(read_yaml(path), path)


def read_settings(given: object, path: str) -> Settings:
    """Validate the parsed text of a settings file."""
    if given is None:
        return Settings()
    if not isinstance(given, dict):
        raise UnreadableFile(path, "expected lines such as `verify: pytest -q`")
    try:
        refuse_unknown_keys(given, keys_of(Settings), "setting")
        return Settings(**validate(Settings, given))
    except ValueError as error:
        raise UnreadableFile(path, str(error)) from None
