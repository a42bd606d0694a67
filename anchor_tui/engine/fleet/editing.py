"""Adding an endpoint to the registry and removing one, with every other byte kept."""

import contextlib
import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import yaml

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import decode, make_folder, read_bytes, replace_file
from anchor_tui.engine.fleet import consent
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
)

_KEY = "endpoints"


def typed_endpoint(
    name: str, tier: str, base_url: str, model: str, quirks: Mapping[str, object]
) -> Endpoint:
    """Build an endpoint from what the user typed, validated like an entry of the registry."""
    for quirk in quirks.keys() - set(QUIRK_NAMES):
        raise AnchorError(f"unknown quirk `{quirk}`{did_you_mean(quirk, QUIRK_NAMES)}")
    given = {"name": name, "tier": tier, "base_url": base_url, "model": model}
    try:
        entry = read_entry({**given, "quirks": dict(quirks)})
    except ValueError as error:
        raise AnchorError(str(error)) from None
    return Endpoint(**{**entry, "quirks": Quirks(**entry["quirks"])})


def stanza(endpoint: Endpoint) -> str:
    """Return the endpoint as an unindented YAML list item that ends in a newline."""
    return block_item(_entry(endpoint))


def add_endpoint(project: Project, registry_path: str | None, endpoint: Endpoint) -> str:
    """Append the endpoint to the registry and record consent for it alone.

    Return the file's path.
    """
    path, entry = _target(project, registry_path), _entry(endpoint)

    def change(text: str, entries: list[Any]) -> tuple[str, list[Any]]:
        if endpoint.name in _names(project, registry_path):
            raise AnchorError(f"an endpoint named {endpoint.name} exists; choose another name")
        return append_item(text, _KEY, entry), [*entries, entry]

    # Record consent first, or a health sweep between the two writes would ask for it.
    _rewrite(project, path, change, lambda: consent.consent_to_endpoint(project, endpoint))
    return path


def remove_endpoint(project: Project, registry_path: str | None, name: str) -> str:
    """Remove the endpoint from the registry, keeping whole-line comments.

    Return the file's path.
    """
    load_registry(project, registry_path).endpoint(name)
    path = _target(project, registry_path)
    for other, _ in registry_files(project, registry_path):
        if other != path and _position(_listed(read_yaml(other)), name) is not None:
            raise AnchorError(f"{other} also names endpoint {name}; remove it there by hand")

    def change(text: str, entries: list[Any]) -> tuple[str, list[Any]]:
        if (index := _position(entries, name)) is None:
            raise AnchorError(f"{path}: no endpoint named {name}")
        return remove_item(text, _KEY, index), entries[:index] + entries[index + 1 :]

    _rewrite(project, path, change)
    return path


def _entry(endpoint: Endpoint) -> dict[str, Any]:
    entry, defaults = asdict(endpoint), asdict(Quirks())
    quirks = {key: value for key, value in entry.pop("quirks").items() if value != defaults[key]}
    return {**entry, "quirks": quirks} if quirks else entry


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
