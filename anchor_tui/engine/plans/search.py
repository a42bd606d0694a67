"""Find plans by what they say."""

from collections.abc import Iterable, Sequence

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot


def search(snapshot: Snapshot, among: Iterable[str], phrases: Sequence[str]) -> list[Plan]:
    """Return the plans in these lanes that have every phrase in their slug, title or text."""
    wanted = [phrase.casefold() for phrase in phrases]
    return [plan for plan in snapshot.plans(among) if _has_all(snapshot, plan, wanted)]


def _has_all(snapshot: Snapshot, plan: Plan, wanted: list[str]) -> bool:
    names = f"{plan.slug}\n{plan.header.title}".casefold()
    if not (missing := [phrase for phrase in wanted if phrase not in names]):
        return True
    try:
        text = snapshot.text(plan).casefold()
    except (FileNotFoundError, UnreadableFile):
        return False
    return all(phrase in text for phrase in missing)
