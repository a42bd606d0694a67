"""Adding, changing and removing the registry's endpoints, with every other byte kept."""

import contextlib
import itertools
import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import yaml

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import decode, make_folder, read_bytes, replace_file
from anchor_tui.engine.fleet import consent
from anchor_tui.engine.fleet.known import recall, set_switch
from anchor_tui.engine.fleet.quirks import QUIRK_NAMES, Quirks
from anchor_tui.engine.fleet.registry import (
    PLACES,
    Endpoint,
    NoRegistry,
    load_registry,
    read_entry,
    registry_files,
)
from anchor_tui.engine.locks import locked
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import did_you_mean
from anchor_tui.engine.yamlfile import (
    MAX_SIZE,
    append_item,
    block_item,
    parse_yaml,
    read_yaml,
    remove_item,
    set_in_item,
)

_KEY = "endpoints"
_KEYS = ("name", "tier", "base_url", "model")


def typed_endpoint(
    name: str, tier: str, base_url: str, model: str, quirks: Mapping[str, object]
) -> Endpoint:
    """Build an endpoint from what the user typed, validated like an entry of the registry.

    The model may be empty, until the server has been asked.
    """
    for quirk in quirks.keys() - set(QUIRK_NAMES):
        raise AnchorError(f"unknown quirk `{quirk}`{did_you_mean(quirk, QUIRK_NAMES)}")
    given = {"name": name, "tier": tier, "base_url": base_url, "model": model or "?"}
    try:
        entry = read_entry({**given, "quirks": dict(quirks)})
    except ValueError as error:
        raise AnchorError(str(error)) from None
    return Endpoint(
        **{**entry, "model": model and entry["model"], "quirks": Quirks(**entry["quirks"])}
    )


def require_free_name(project: Project, registry_path: str | None, name: str) -> None:
    if name in _names(project, registry_path):
        raise AnchorError(f"an endpoint named {name} exists; choose another name")


def name_for(project: Project, registry_path: str | None, model: str) -> str:
    """Make a name that is not taken from a model's."""
    stem = re.sub(r"[^\w.]+", "-", re.sub(r".*/|\.gguf$|:latest$", "", model.lower()))[:24].strip(
        "-."
    )
    names = (f"{stem or 'model'}-{n}".removesuffix("-1") for n in itertools.count(1))
    taken = _names(project, registry_path)
    return next(name for name in names if name not in taken)


def stanza(endpoint: Endpoint) -> str:
    """Return the endpoint as an unindented YAML list item that ends in a newline."""
    return block_item(_entry(endpoint))


def add_endpoint(project: Project, registry_path: str | None, endpoint: Endpoint) -> str:
    """Append the endpoint to the registry and record consent for it alone.

    Return the file's path.
    """
    path, entry = _target(project, registry_path), _entry(endpoint)

    def change(text: str, entries: list[Any]) -> tuple[str, list[Any]]:
        require_free_name(project, registry_path, endpoint.name)
        return append_item(text, _KEY, entry), [*entries, entry]

    # Record consent first, or a health sweep between the two writes would ask for it.
    _rewrite(project, path, change, lambda: consent.consent_to_endpoint(project, endpoint))
    return path


def change_endpoint(
    project: Project, registry_path: str | None, name: str, typed: Mapping[str, object]
) -> str:
    """Set keys and quirks of an endpoint to what the user typed. An empty quirk is removed.

    Return the file's path.
    """
    old = load_registry(project, registry_path).endpoint(name)
    keys = {key: str(typed.get(key, getattr(old, key))) for key in _KEYS}
    quirks = {key: value for key, value in typed.items() if key not in _KEYS}
    if not keys["model"]:
        raise AnchorError("`model` is missing or empty")
    new = typed_endpoint(**keys, quirks=quirks)
    new = replace(new, quirks=replace(old.quirks, **{k: getattr(new.quirks, k) for k in quirks}))
    before, after = _values(old), _values(new)
    changes = {
        place: after.get(place) for place in before | after if before.get(place) != after.get(place)
    }
    path = _target(project, registry_path)
    if other := _overlay_naming(project, registry_path, old.name):
        raise AnchorError(f"{other} also names endpoint {old.name}; change it by hand")

    def change(text: str, entries: list[Any]) -> tuple[str, list[Any]]:
        index = _require_position(entries, old.name, path)
        if new.name != old.name:
            require_free_name(project, registry_path, new.name)
        entry = dict(entries[index])
        if "effort" in entry and ("quirks", "reasoning_effort") in changes:
            changes[("effort",)] = None
        for place, value in changes.items():
            text = set_in_item(text, _KEY, index, place, value)
            _set(entry, place, value)
        return text, [*entries[:index], entry, *entries[index + 1 :]]

    def carry_over() -> None:
        consent.consent_to_change(project, old, new)
        if (switch := recall(old).switch) != "on":
            set_switch(new, switch)

    if changes:
        _rewrite(project, path, change, carry_over)
    return path


def _set(mapping: dict[str, Any], path: Sequence[str], value: object) -> None:
    """Do to parsed YAML what `set_in_item` should do to its text."""
    key, *rest = path
    if rest:
        inner = dict(mapping.get(key) or {})
        if value is None and rest[0] not in inner:
            return
        _set(inner, rest, value)
        value = inner or None
    if value is None:
        mapping.pop(key, None)
    else:
        mapping[key] = value


def remove_endpoint(project: Project, registry_path: str | None, name: str) -> str:
    """Remove the endpoint from the registry, keeping whole-line comments.

    Return the file's path.
    """
    name = load_registry(project, registry_path).endpoint(name).name
    path = _target(project, registry_path)
    if other := _overlay_naming(project, registry_path, name):
        raise AnchorError(f"{other} also names endpoint {name}; remove it there by hand")

    def change(text: str, entries: list[Any]) -> tuple[str, list[Any]]:
        index = _require_position(entries, name, path)
        return remove_item(text, _KEY, index), entries[:index] + entries[index + 1 :]

    _rewrite(project, path, change)
    return path


def _entry(endpoint: Endpoint) -> dict[str, Any]:
    entry, defaults = asdict(endpoint), asdict(Quirks())
    quirks = {key: value for key, value in entry.pop("quirks").items() if value != defaults[key]}
    if prices := quirks.get("prices"):
        quirks["prices"] = {kind: price for kind, price in prices.items() if price is not None}
    return {key: entry[key] for key in _KEYS} | ({"quirks": quirks} if quirks else {})


def _values(endpoint: Endpoint) -> dict[tuple[str, ...], object]:
    """Return the values of an endpoint's entry by their paths of keys."""
    entry = _entry(endpoint)
    values: dict[tuple[str, ...], object] = {(key,): entry[key] for key in _KEYS}
    values.update({("quirks", key): value for key, value in entry.get("quirks", {}).items()})
    return values


def _overlay_naming(project: Project, registry_path: str | None, name: str) -> str | None:
    others = (file for file, _ in registry_files(project, registry_path))
    others = (file for file in others if file != _target(project, registry_path))
    return next((f for f in others if _position(_listed(read_yaml(f)), name) is not None), None)


def _require_position(entries: list[Any], name: str, path: str) -> int:
    if (index := _position(entries, name)) is None:
        raise AnchorError(f"{path}: no endpoint named {name}")
    return index


def _target(project: Project, named: str | None) -> str:
    if named:
        return os.path.abspath(os.path.expanduser(named))
    return next(filter(os.path.lexists, map(project.path, PLACES)), project.path(PLACES[0]))


def _names(project: Project, registry_path: str | None) -> list[str]:
    try:
        return [endpoint.name for endpoint in load_registry(project, registry_path).endpoints]
    except NoRegistry:
        return []


def _listed(data: Any) -> list[Any]:
    return (data.get(_KEY) or []) if isinstance(data, dict) else []


def _position(entries: list[Any], name: str) -> int | None:
    names = [" ".join(str(entry["name"]).split()) for entry in entries]
    return names.index(name) if name in names else None


def _rewrite(
    project: Project,
    path: str,
    change: Callable[[str, list[Any]], tuple[str, list[Any]]],
    before_saving: Callable[[], None] = lambda: None,
) -> None:
    real = os.path.realpath(path)
    make_folder(os.path.dirname(real))
    with locked(os.path.dirname(real)):
        try:
            saved, mode = read_bytes(real, MAX_SIZE), stat.S_IMODE(os.stat(real).st_mode)
        except FileNotFoundError:
            saved, mode = b"", 0o644
        text, encoding = decode(saved, path)
        before: Any = parse_yaml(text, path)
        after = None
        with contextlib.suppress(yaml.YAMLError, UnreadableFile):
            edited, entries = change(text, _listed(before))
            after = parse_yaml(edited, path)
        if after is None or after != {**(before or {}), _KEY: entries}:
            raise AnchorError(
                f"{path}: this edit would change more than one endpoint, perhaps through"
                " a YAML anchor; edit the file by hand"
            )
        load_registry(project, path, {path: edited})
        before_saving()
        mark = saved.removesuffix(text.encode(encoding))
        replace_file(real, mark + edited.encode(encoding), mode)
