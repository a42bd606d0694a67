"""What a person must confirm before work lands or is pushed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.commits import Commit
from anchor_tui.engine.journal.events import LogEntry
from anchor_tui.engine.review.record import OnProgress
from anchor_tui.engine.text import count


@dataclass(frozen=True, slots=True)
class Doubts:
    reasons: tuple[str, ...] = ()
    commits: tuple[Commit, ...] = ()  # that belong to no reviewed plan
    can_rebase: bool = False  # the plan's own commits can be moved off them

    def __bool__(self) -> bool:
        return bool(self.reasons)

    def __add__(self, other: "Doubts") -> "Doubts":
        commits = tuple(dict.fromkeys(self.commits + other.commits))
        return Doubts(self.reasons + other.reasons, commits, self.can_rebase or other.can_rebase)

    @property
    def text(self) -> str:
        return "\n".join(["; ".join(self.reasons), *(f"  {c.in_words}" for c in self.commits)])

    @property
    def listed(self) -> str:
        reasons = (f"▲ {reason}" for reason in self.reasons)
        return "\n".join([*reasons, *(f"  {commit.in_words}" for commit in self.commits)])

    def require(self, confirmed: "Confirmed", on_progress: OnProgress | None = None) -> None:
        """Raise ConfirmationNeeded unless the person has agreed to all of this."""
        if confirmed is True:
            if self and on_progress:  # Nobody was shown them beforehand.
                on_progress(LogEntry(time.time(), "info", f"confirmed: {self.text}"))
            return
        agreed = confirmed or Doubts()
        if not ({*self.reasons} <= {*agreed.reasons} and {*self.commits} <= {*agreed.commits}):
            raise ConfirmationNeeded(self)

    def require_no_more_than(self, confirmed: "Doubts") -> None:
        """Raise if a branch has since moved so that other commits would be brought."""
        if not {*self.commits} <= {*confirmed.commits}:
            raise ConfirmationNeeded(self)


# The doubts that a person was shown and agreed to, or True for whatever they may be.
Confirmed = Doubts | bool


class ConfirmationNeeded(AnchorError):
    """Nothing has moved. Show the doubts to the person, then call again with them."""

    def __init__(self, doubts: Doubts) -> None:
        super().__init__(doubts.text)
        self.doubts = doubts


def about_regained(commits: Sequence[Commit], branch: str) -> Doubts:
    taken_out = f"{count(len(commits), 'commit')} that had been taken out of it"
    reason = f"{branch} would catch up with another branch, and so get back {taken_out}"
    return Doubts((reason,), tuple(commits)) if commits else Doubts()


def about_commits(commits: Sequence[Commit], destination: str, can_rebase: bool = False) -> Doubts:
    if not commits:
        return Doubts()
    reason = f"{destination} would gain {count(len(commits), 'commit')} from no reviewed plan"
    return Doubts((reason,), tuple(commits), can_rebase)
