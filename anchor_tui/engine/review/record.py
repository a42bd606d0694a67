"""A plan's review record: a journal of its landings, further attempts and second opinions."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.files import make_folder
from anchor_tui.engine.journal.events import (
    Event,
    FailureKind,
    LogEntry,
    MergeFailed,
    MergeLanded,
)
from anchor_tui.engine.journal.reader import JournalReader, record_id
from anchor_tui.engine.journal.retries import keep_calls
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import Secrets, secrets_of

MOST_RETRIES = 3

OnProgress = Callable[[LogEntry], None]


@dataclass(frozen=True, slots=True)
class LandingFailure:
    """Why a landing did not happen."""

    kind: FailureKind
    summary: str  # one line
    output: str  # the conflict, or the end of what the check or hook printed
    files: tuple[str, ...]  # that conflict or overlap
    commit: str  # the approved one
    onto: str  # the tip that it was merged with
    time: float
    needs_amending: bool = False  # a hook refused a commit, which no later one can mend

    @property
    def needs_rework(self) -> bool:
        """Whether another attempt or a synthesis can help, and not only the operator."""
        return self.kind != "overlap" and not self.needs_amending


class LandingFailed(AnchorError):
    """The target branch and the plan are as they were."""

    exit_code = Exit.NOT_PASSED

    def __init__(self, failure: LandingFailure) -> None:
        super().__init__(failure.summary)
        self.failure, self.kind = failure, failure.kind
        if failure.kind == "overlap":
            self.exit_code = Exit.ERROR


class BranchMoved(AnchorError):
    """The branch is not at the commit that the person saw. Show the evidence again."""

    def __init__(self, branch: str, shown: str | None, tip: str | None) -> None:
        now = f"is now at {tip[:10]}" if tip else "is gone"
        super().__init__(f"{branch} {now}, not at {(shown or 'nothing')[:10]}: review it again")
        self.tip = tip


def read_record(project: Project, key: str) -> list[Event]:
    """Read the record's events since the last landing, since a slug may be used again."""
    events = JournalReader(project, record_id(key)).read()
    landed = [place for place, event in enumerate(events, 1) if isinstance(event, MergeLanded)]
    return events[max(landed, default=0) :]


def last_landing(project: Project, key: str) -> MergeLanded | None:
    events = JournalReader(project, record_id(key)).read()
    return next((event for event in reversed(events) if isinstance(event, MergeLanded)), None)


def open_record(
    project: Project,
    key: str,
    on_progress: OnProgress | None = None,
    secrets: Secrets | None = None,
) -> Journal:
    def listen(event: Event) -> None:
        keep_calls(project, key, [event])  # so that usage and budgets need not read every record
        if on_progress and (entry := event.log_entry()):
            # Ignore errors when showing progress: a closed pipe must not stop a landing.
            with contextlib.suppress(OSError):
                on_progress(entry)

    journal = Journal(project, record_id(key), listen, secrets or secrets_of(project))
    make_folder(journal.path(""))
    return journal


def last_failure(events: list[Event]) -> LandingFailure | None:
    for event in reversed(events):
        if isinstance(event, MergeFailed):
            return LandingFailure(**event.fields(), time=event.time)
    return None
