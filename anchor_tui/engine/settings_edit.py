"""Change `.anchor/tui.yaml`, with every other byte kept."""

import contextlib
import os
import stat
from collections.abc import Callable, Mapping
from typing import Any

import yaml

from anchor_tui.engine.config import SETTINGS_FILE, read_settings
from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import decode, make_folder, read_bytes, replace_file
from anchor_tui.engine.locks import locked
from anchor_tui.engine.project import Project
from anchor_tui.engine.yamlfile import MAX_SIZE, append_item, parse_yaml, set_key

_Values = dict[str, Any]


def set_settings(project: Project, values: Mapping[str, str | None]) -> None:
    """Give settings these values. None removes one."""

    def change(text: str, before: _Values) -> tuple[str, _Values]:
        for name, value in values.items():
            if before.get(name) != value:
                text = set_key(text, name, value)
        return text, {**before, **values}

    _rewrite(project, change)


def append_agent(project: Project, preset: str) -> None:
    def change(text: str, before: _Values) -> tuple[str, _Values]:
        entry, listed = {"name": preset}, before.get("agents") or []
        return append_item(text, "agents", entry), {**before, "agents": [*listed, entry]}

    _rewrite(project, change)


def _rewrite(project: Project, change: Callable[[str, _Values], tuple[str, _Values]]) -> None:
    """`change` returns the new text, and the values that it is meant to hold."""
    path = project.path(SETTINGS_FILE)
    real = os.path.realpath(path)
    make_folder(os.path.dirname(real))
    with locked(os.path.dirname(real)):
        saved, mode = b"", None
        with contextlib.suppress(FileNotFoundError):
            saved, mode = read_bytes(real, MAX_SIZE), stat.S_IMODE(os.stat(real).st_mode)
        text, encoding = decode(saved, path)
        before: Any = parse_yaml(text, path)
        read_settings(before, path)
        try:
            edited, wanted = change(text, before or {})
            after = parse_yaml(edited, path)
            is_as_meant = _without_empty(after) == _without_empty(wanted)
        except (yaml.YAMLError, UnreadableFile):
            is_as_meant = False
        if not is_as_meant:
            raise AnchorError(f"{path}: this edit would change other settings; edit it by hand")
        read_settings(after, path)
        if edited != text:
            mark = saved.removesuffix(text.encode(encoding))
            replace_file(real, mark + edited.encode(encoding), mode)


def _without_empty(values: Any) -> _Values:
    return {name: value for name, value in (values or {}).items() if value is not None}
