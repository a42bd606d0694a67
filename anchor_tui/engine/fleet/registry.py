"""The registry of model endpoints, and which of them serve each role."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.fleet.address import base_url
from anchor_tui.engine.fleet.quirks import (
    KEY_ADVICE,
    QUIRK_READERS,
    Quirks,
    read_quirks,
)
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import DEFAULT_KEY_VARIABLE
from anchor_tui.engine.text import did_you_mean, one_line
from anchor_tui.engine.tiers import REGISTRY_TIERS, TIER_NAMES
from anchor_tui.engine.yamlfile import parse_yaml, read_yaml

PLACES = (".anchor/endpoints.yaml", ".anchor/scripts/endpoints.yaml", "scripts/endpoints.yaml")
USER_OVERLAY = "~/.config/anchor/endpoints.local.yaml"
PROJECT_OVERLAY = "var/endpoints.local.yaml"

STOCK_ROLES = {
    "tuner": ("swarm", "executor"),
    "executor": ("executor", "executor-heavy", "swarm"),
    "critic": ("reasoner", "executor-heavy"),
    "planner": ("frontier", "reasoner"),
}

MAX_ENDPOINTS = 200  # a sweep connects to all at once, and macOS allows a process 256 files

_REQUIRED = ("name", "tier", "base_url", "model")
_KEYS = (*_REQUIRED, "quirks", "local", "aliases", "machine", "effort")


class NoRegistry(AnchorError):
    def __init__(self, path: str) -> None:
        super().__init__(
            f"no endpoint registry at {path}; create it with a line such as\n"
            "endpoints: [{name: desk, tier: executor, model: my-model,"
            ' base_url: "http://127.0.0.1:8080/v1"}]'
        )


@dataclass(frozen=True)
class Endpoint:
    name: str
    tier: str
    base_url: str
    model: str
    quirks: Quirks = field(default_factory=Quirks)

    @property
    def key_variable(self) -> str:
        return self.quirks.api_key_env or DEFAULT_KEY_VARIABLE

    def read_key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    @property
    def ollama_names(self) -> tuple[str, str]:
        """Ollama ignores case, and lists a model that has no tag with one."""
        return self.model.lower(), f"{self.model.lower()}:latest"


@dataclass(frozen=True)
class Registry:
    path: str
    endpoints: tuple[Endpoint, ...]
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Endpoints whose address or key variable a file in the project chose.
    project_defined: frozenset[str] = frozenset()

    def endpoint(self, name: str) -> Endpoint:
        names = [endpoint.name for endpoint in self.endpoints]
        if name not in names:
            raise AnchorError(
                f"{self.path}: no endpoint named {name}{did_you_mean(name, names)};"
                f" it has {', '.join(names) or 'none'}"
            )
        return self.endpoints[names.index(name)]

    def for_role(self, role: str) -> list[list[Endpoint]]:
        """The endpoints of each of the role's tiers that has any, the preferred tier first."""
        tiers = self.roles.get(role, STOCK_ROLES.get(role, ()))
        groups = ([e for e in self.endpoints if e.tier == tier] for tier in tiers)
        return [group for group in groups if group]


def load_registry(
    project: Project, path: str | None = None, unsaved: Mapping[str, str] | None = None
) -> Registry:
    """`unsaved` maps a file to the text that stands in for it."""
    merged = _Merged()
    files = list(registry_files(project, path))
    for file, in_project in files:
        try:
            text = (unsaved or {}).get(file)
            merged.add(
                file, read_yaml(file) if text is None else parse_yaml(text, file), in_project
            )
        except FileNotFoundError:
            raise NoRegistry(file) from None
        except ValueError as error:
            raise UnreadableFile(file, one_line(str(error))) from None
    if not merged.entries and all(file.endswith(".local.yaml") for file, _ in files) and not path:
        raise NoRegistry(project.path(PLACES[0]))
    merged.check_tiers()
    return Registry(files[0][0], merged.endpoints(), merged.roles, frozenset(merged.in_project))


def registry_files(project: Project, named: str | None) -> Iterator[tuple[str, bool]]:
    """The files to merge, in order, and whether each may have come with a clone."""
    if named:
        named = os.path.abspath(os.path.expanduser(named))
        yield named, os.path.realpath(named).startswith(project.path(""))
    elif found := next(filter(os.path.lexists, map(project.path, PLACES)), None):
        yield found, True
    if os.path.exists(overlay := os.path.expanduser(USER_OVERLAY)):
        yield overlay, False
    if os.path.exists(overlay := project.path(PROJECT_OVERLAY)):
        yield overlay, True


class _Merged:
    """Several registry files laid over each other by endpoint name."""

    def __init__(self) -> None:
        self.entries: dict[str, dict[str, Any]] = {}
        self.roles: dict[str, tuple[str, ...]] = {}
        self.in_project: set[str] = set()
        self._tier_files: dict[str, str] = {}

    def add(self, file: str, data: object, in_project: bool) -> None:
        entries, roles = _sections(data)
        self.roles.update(roles)
        self._tier_files.update({tier: file for tiers in roles.values() for tier in tiers})
        for name, entry in entries.items():
            earlier = self.entries.get(name, {"quirks": {}})
            whole = {**earlier, **entry, "quirks": {**earlier["quirks"], **entry["quirks"]}}
            if missing := [key for key in _REQUIRED if key not in whole]:
                if file == os.path.expanduser(USER_OVERLAY) and "tier" in missing:
                    continue  # it amends an endpoint of some other project
                raise ValueError(f"endpoint {name} has no `{missing[0]}`; add it")
            self.entries[name] = whole
            if len(self.entries) > MAX_ENDPOINTS:
                raise ValueError(f"more than the limit of {MAX_ENDPOINTS} endpoints")
            if "tier" in entry:
                self._tier_files[entry["tier"]] = file
            if in_project and ("base_url" in entry or "api_key_env" in entry["quirks"]):
                self.in_project.add(name)

    def check_tiers(self) -> None:
        served = {entry["tier"] for entry in self.entries.values()}
        wanted = {tier for tiers in self.roles.values() for tier in tiers}
        for tier in sorted((served ^ wanted) - TIER_NAMES.keys()):
            hint = did_you_mean(tier, sorted({*TIER_NAMES, *served, *wanted} - {tier}))
            raise UnreadableFile(
                self._tier_files[tier],
                f"unknown tier `{tier}`{hint}; use {', '.join(REGISTRY_TIERS)},"
                " or name a tier of your own in both an endpoint and a role",
            )

    def endpoints(self) -> tuple[Endpoint, ...]:
        return tuple(
            Endpoint(**{**entry, "quirks": Quirks(**entry["quirks"])})
            for entry in self.entries.values()
        )


def _sections(data: object) -> tuple[dict[str, dict[str, Any]], dict[str, tuple[str, ...]]]:
    data = {} if data is None else data
    if not isinstance(data, dict):
        raise ValueError("expected `endpoints:` at the top, with a list under it")
    # Other top-level keys may hold YAML anchors, so only near misses are refused.
    _refuse_typos(data, ("endpoints", "roles"), "key")
    if data and not data.keys() & {"endpoints", "roles"}:
        raise ValueError("expected `endpoints:` at the top, with a list under it")
    return _entries(data.get("endpoints") or []), _roles(data.get("roles") or {})


def _refuse_typos(given: dict[Any, Any], known: tuple[str, ...], noun: str) -> None:
    for key in given:
        hint = did_you_mean(str(key).lower(), [name for name in known if name not in given])
        if key not in known and hint:
            raise ValueError(f"unknown {noun} `{key}`{hint}")


def _entries(listed: object) -> dict[str, dict[str, Any]]:
    if not isinstance(listed, list):
        raise ValueError("`endpoints` must be a list; start each one with `- name:`")
    entries: dict[str, dict[str, Any]] = {}
    for position, given in enumerate(listed, 1):
        label = str(position)
        try:
            if not isinstance(given, dict):
                raise ValueError("expected name, tier, base_url and model")
            label = _word(given.get("name"), "name")
            if label in entries:
                raise ValueError("the name is used twice; rename one")
            entries[label] = read_entry(given)
        except ValueError as error:
            raise ValueError(f"endpoint {label}: {error}") from None
    return entries


def read_entry(given: dict[Any, Any]) -> dict[str, Any]:
    for key in map(str, given):
        if key in QUIRK_READERS:
            raise ValueError(f"`{key}` belongs under `quirks`")
        if key in ("api_key", "key", "token"):
            raise ValueError(KEY_ADVICE)
        if key not in _KEYS:
            # Without a space after its colon, a value is part of the key.
            raise ValueError(f"unknown key `{key.partition(':')[0]}`{did_you_mean(key, _KEYS)}")
    entry: dict[str, Any] = {key: _word(given[key], key) for key in _REQUIRED if key in given}
    if "tier" in entry:
        entry["tier"] = entry["tier"].lower()
    if "base_url" in entry:
        entry["base_url"] = base_url(entry["base_url"])
    if not isinstance(quirks := given.get("quirks") or {}, dict):
        raise ValueError("`quirks` must be a map, such as {max_context: 16384}")
    return {**entry, "quirks": read_quirks(quirks)}


def _word(value: object, key: str) -> str:
    if value is None or not str(value).strip():
        raise ValueError(f"`{key}` is missing or empty")
    if type(value) not in (str, int) or one_line(word := " ".join(str(value).split())) != word:
        raise ValueError(f"`{key}` must be plain text; put it in quotes")
    if word[0] in "“”‘’":
        raise ValueError(f"`{key}` has curly quotes; use straight ones")
    return word


def _roles(given: object) -> dict[str, tuple[str, ...]]:
    if not isinstance(given, dict):
        raise ValueError("`roles` must be a map, such as {executor: [executor, swarm]}")
    _refuse_typos(given, tuple(STOCK_ROLES), "role")
    roles = {}
    for role, tiers in given.items():
        if isinstance(tiers, str):
            tiers = tiers.replace(",", " ").split()
        if not isinstance(tiers, list):
            raise ValueError(f"role {role} must be a list of tiers, such as [executor, swarm]")
        names = (_word(tier, f"roles.{role}").lower() for tier in tiers)
        roles[str(role)] = tuple(dict.fromkeys(names))
    return roles
