"""Find plans by what they say."""

from collections.abc import Iterable, Sequence

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot


class PlanTexts:
    """Plans' texts in the form in which they are searched. Each is read once, until it changes."""

    def __init__(self) -> None:
        self._texts: dict[str, tuple[Plan, str]] = {}

    def of(self, snapshot: Snapshot, plan: Plan) -> str:
        known = self._texts.get(plan.rel)
        if not (known and known[0] == plan):
            from anchor_tui.engine.plans.drafts import without_hints

            try:
                text = without_hints(snapshot.text(plan))
            except (FileNotFoundError, UnreadableFile):
                text = ""
            known = self._texts[plan.rel] = plan, text.casefold()
        return known[1]


def search(snapshot: Snapshot, among: Iterable[str], phrases: Sequence[str]) -> list[Plan]:
    """Return the plans in these lanes that have every phrase in their slug, title or text."""
    wanted, texts = [phrase.casefold() for phrase in phrases], PlanTexts()

    def has(plan: Plan, phrase: str) -> bool:
        names = f"{plan.slug}\n{plan.header.title}".casefold()
        return phrase in names or phrase in texts.of(snapshot, plan)

    return [plan for plan in snapshot.plans(among) if all(has(plan, one) for one in wanted)]
