"""Read the YAML at the top of a plan."""

import re
from collections.abc import Mapping

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.markdown import Outline

_PAIR = re.compile(r"^([\w -]++):(.*(?:\n+[ \t-].*)*)", re.M)


def read_front_matter(outline: Outline) -> Mapping[str, object]:
    """Return its values by lower-case key.

    People also type what YAML refuses, as in `title: Fix: login`. Such a value stays as typed.
    """
    if not outline.front_matter:
        return {}
    from anchor_tui.engine.yamlfile import parse_yaml  # It is slow to import.

    found: dict[str, object] = {}
    for pair in _PAIR.finditer(outline.front_matter):
        try:
            parsed = parse_yaml(f"value:{pair[2]}", "")
        except UnreadableFile:
            parsed = None
        is_read = isinstance(parsed, dict) and "value" in parsed
        found.setdefault(
            pair[1].strip().lower(),
            parsed["value"] if isinstance(parsed, dict) and is_read else pair[2].strip("'\" \t"),
        )
    return found
