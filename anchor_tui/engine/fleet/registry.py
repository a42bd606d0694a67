"""The registry of model endpoints, `endpoints.yaml`."""

import ipaddress
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar
from urllib.parse import urlsplit

from anchor_tui.engine.config import Agent
from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.fleet.quirks import (
    KEY_ADVICE,
    QUIRK_NAMES,
    Quirks,
    is_proxy_url,
    read_quirks,
)
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import DEFAULT_KEY_VARIABLE
from anchor_tui.engine.text import did_you_mean, one_line
from anchor_tui.engine.tiers import REGISTRY_TIERS, TIER_NAMES, registry_tier, strength
from anchor_tui.engine.validation import read_each, refuse_misspelt_keys, refuse_unknown_keys
from anchor_tui.engine.yamlfile import parse_yaml, read_yaml

_EXAMPLE = "such as http://127.0.0.1:8080/v1"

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


def base_url(typed: str) -> str:
    """Return the URL that `/chat/completions` is appended to.

    A ValueError never quotes the input.
    """
    if "@" in typed or "?" in typed:
        raise ValueError(
            "`base_url` may not hold a user, a password or a query;"
            " put the key in a variable and name it in the quirk `api_key_env`"
        )
    has_scheme = "://" in typed
    try:
        parts = urlsplit(typed if has_scheme else f"http://{typed}")
        port, host = parts.port, (parts.hostname or "").encode("idna").decode()
    except ValueError:
        port, host = None, ""
    if not re.fullmatch(r"[\w.:-]+", host) or not re.fullmatch(r"https?://[^\s#]+", parts.geturl()):
        raise ValueError(f"`base_url` is not an http or https address, {_EXAMPLE}")
    # Guessing http for a public service would send its key in the clear.
    if not has_scheme and port in (None, 443, 8443) and not is_loopback(parts.geturl()):
        raise ValueError("`base_url` must start with http:// or https://")
    path = parts.path.rstrip("/") or "/v1"
    path = re.sub(r"/(chat/completions|completions|models)$", "", path)
    return f"{parts.scheme}://{parts.netloc}{path}"


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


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
    aliases: tuple[str, ...] = ()  # other names for it

    @property
    def slots(self) -> int:
        return self.quirks.slots

    @property
    def key_variable(self) -> str:
        return self.quirks.api_key_env or DEFAULT_KEY_VARIABLE

    def read_key(self) -> str:
        return os.environ.get(self.key_variable, "").strip()

    def read_proxy(self) -> str | None:
        url = os.path.expandvars(self.quirks.proxy or "").strip()
        return url if is_proxy_url(url) else None

    @property
    def ollama_names(self) -> tuple[str, str]:
        """Return the names under which Ollama may list a model.

        It ignores case, and adds a missing tag.
        """
        return self.model.lower(), f"{self.model.lower()}:latest"


@dataclass(frozen=True)
class Registry:
    path: str
    endpoints: tuple[Endpoint, ...]
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Endpoints whose address or key variable comes from a file in the project. These need consent.
    project_defined: frozenset[str] = frozenset()

    def endpoint(self, name: str) -> Endpoint:
        return named(self.endpoints, name, self.path)

    def for_role(self, role: str) -> list[list[Endpoint]]:
        """Return the role's endpoints grouped by tier, the preferred tier first."""
        tiers = self.roles.get(role, STOCK_ROLES.get(role, ()))
        served = [endpoint.tier for endpoint in self.endpoints]
        if served and tiers == STOCK_ROLES.get(role) and set(tiers).isdisjoint(served):
            tiers = (_stand_in(tiers[0], served),)
        groups = ([e for e in self.endpoints if e.tier == tier] for tier in tiers)
        return [group for group in groups if group]


def _stand_in(wanted: str, served: Sequence[str]) -> str:
    """Choose the nearest tier. A weaker one comes first, since a stronger one may cost money."""
    no_stronger = [tier for tier in served if strength(tier) <= strength(wanted)]
    return max(no_stronger, key=strength) if no_stronger else min(served, key=strength)


def load_registry(
    project: Project, path: str | None = None, unsaved: Mapping[str, str] | None = None
) -> Registry:
    """Load and merge the registry's files.

    `unsaved` gives text to use in place of a file's content.
    """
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


def registry_files(project: Project, path: str | None) -> Iterator[tuple[str, bool]]:
    """Return the files to merge, in order, and for each whether it may have come with a clone."""
    if path:
        path = os.path.abspath(os.path.expanduser(path))
        yield path, os.path.realpath(path).startswith(project.path(""))
    elif found := next(filter(os.path.lexists, map(project.path, PLACES)), None):
        yield found, True
    if os.path.exists(overlay := os.path.expanduser(USER_OVERLAY)):
        yield overlay, False
    if os.path.exists(overlay := project.path(PROJECT_OVERLAY)):
        yield overlay, True


class _Merged:
    """Several registry files merged by endpoint name. A later file overrides an earlier one."""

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
            whole["aliases"] = (*earlier.get("aliases", ()), *entry.get("aliases", ()))
            if missing := [key for key in _REQUIRED if key not in whole]:
                if file == os.path.expanduser(USER_OVERLAY) and "tier" in missing:
                    continue  # it amends an endpoint of some other project
                raise ValueError(f"endpoint {name} has no `{missing[0]}`; add it")
            self.entries[name] = whole
            if len(self.entries) > MAX_ENDPOINTS:
                raise ValueError(f"more than the limit of {MAX_ENDPOINTS} endpoints")
            if "tier" in entry:
                self._tier_files[entry["tier"]] = file
            if in_project and (
                "base_url" in entry or entry["quirks"].keys() & {"api_key_env", "proxy"}
            ):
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
    # Other top-level keys may hold YAML anchors, so refuse only likely misspellings.
    refuse_misspelt_keys(data, ("endpoints", "roles"), "key")
    if data and not data.keys() & {"endpoints", "roles"}:
        raise ValueError("expected `endpoints:` at the top, with a list under it")
    return _entries(data.get("endpoints") or []), _roles(data.get("roles") or {})


def _entries(listed: object) -> dict[str, dict[str, Any]]:
    if not isinstance(listed, list):
        raise ValueError("`endpoints` must be a list; start each one with `- name:`")
    return {entry["name"]: entry for entry in read_each(listed, "endpoint", read_entry)}


def read_entry(given: object) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ValueError("expected name, tier, base_url and model")
    _word(given.get("name"), "name")  # An overlay may leave out any other key.
    for key in map(str, given):
        if key in QUIRK_NAMES:
            raise ValueError(f"`{key}` belongs under `quirks`")
        if key in ("api_key", "key", "token"):
            raise ValueError(KEY_ADVICE)
    refuse_unknown_keys(given, list(_KEYS))
    entry: dict[str, Any] = {key: _word(given[key], key) for key in _REQUIRED if key in given}
    if "tier" in entry:
        entry["tier"] = registry_tier(entry["tier"].lower())
    if aliases := given.get("aliases"):
        listed = aliases if isinstance(aliases, list) else str(aliases).split(",")
        entry["aliases"] = tuple(filter(None, (one_line(str(a or "")).strip() for a in listed)))
    if "base_url" in entry:
        entry["base_url"] = base_url(entry["base_url"])
    if not isinstance(quirks := given.get("quirks") or {}, dict):
        raise ValueError("`quirks` must be a map, such as {max_context: 16384}")
    if (effort := given.get("effort")) not in (None, ""):
        # YAML reads `off` as false.
        quirks = {"reasoning_effort": "none" if effort is False else str(effort), **quirks}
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
    refuse_misspelt_keys(given, tuple(STOCK_ROLES), "role")
    roles = {}
    for role, tiers in given.items():
        if isinstance(tiers, str):
            tiers = tiers.replace(",", " ").split()
        if not isinstance(tiers, list):
            raise ValueError(f"role {role} must be a list of tiers, such as [executor, swarm]")
        names = (registry_tier(_word(tier, f"roles.{role}").lower()) for tier in tiers)
        roles[str(role)] = tuple(dict.fromkeys(names))
    return roles


# What can hold a slot and stand in a tier. Each has a `name`, `tier`, `model` and `slots`.
Member = Endpoint | Agent


SomeMember = TypeVar("SomeMember", bound=Member)


def names_of(member: Member) -> list[str]:
    """Return a member's name and aliases, in lower case."""
    aliases = member.aliases if isinstance(member, Endpoint) else ()
    return [name.lower() for name in (member.name, *aliases)]


def named(members: Sequence[SomeMember], name: str, path: str) -> SomeMember:
    """Return the member with this name or alias. `path` is the file to blame if there is none."""
    names = [member.name for member in members]
    if name not in names:
        for member in members:
            if name.lower() in names_of(member):
                return member
        raise AnchorError(
            f"{path}: no endpoint named {name}{did_you_mean(name, names)};"
            f" it has {', '.join(names) or 'none'}"
        )
    return members[names.index(name)]
