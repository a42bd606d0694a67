"""Complete the start of a slug, as a person types it."""

from collections.abc import Collection

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.text import list_paths

_MOST_LISTED = 20


def complete_slug(typed: str, slugs: Collection[str]) -> str:
    """Return the one slug that begins with `typed`, or `typed` itself if it is whole or unknown."""
    start = key_of(typed)
    begun = {key: slug for slug in slugs if start and (key := key_of(slug)).startswith(start)}
    if not begun or start in begun:
        return typed
    if len(begun) > 1:
        listed = list_paths(begun.values(), _MOST_LISTED)
        raise AnchorError(f"{typed!r} is ambiguous: it begins {listed}")
    return begun.popitem()[1]
