"""The changes of phase that a run may make. The `run` flow is drawn from this table."""

from anchor_tui.engine.runs.record.follow import phase_opened_by
from anchor_tui.engine.runs.record.journal import Event

FIRST_PHASE = "plan"
_STOPPED = "a stop, or a step for a person"

# From each phase: where a run may go, and when. A try that stays in its phase is no change.
PHASE_CHANGES: dict[str, dict[str, str]] = {
    "plan": {
        "execute": "a step is to do",
        "verify": "all steps were done before",
        "review": "all were done, with no checks",
        "failed": "no plan, no change or an error",
        "stopped": _STOPPED,
    },
    "execute": {
        "verify": "a check is due",
        "review": "all done, with no check due",
        "failed": "out of tries, or an error",
        "stopped": _STOPPED,
    },
    "verify": {
        "execute": "another try, or the next step",
        "review": "the last checks have run",
        "failed": "a last try or check failed",
        "stopped": _STOPPED,
    },
    "review": {"passed": "whatever the verdict", "failed": "an error", "stopped": "a stop"},
    "passed": {},
    "failed": {},
    "stopped": {},
}


class PhaseCheck:
    """Objects, and never raises: a gap in the table must not cost anyone a run."""

    def __init__(self) -> None:
        self.phase = FIRST_PHASE

    def objection_to(self, event: Event) -> str | None:
        name = event["event"]
        before = FIRST_PHASE if name == "node-lost" else self.phase  # the next node starts afresh
        self.phase = (event.get("state") if name == "ended" else phase_opened_by(name)) or before
        if self.phase == before or self.phase in PHASE_CHANGES.get(before, ()):
            return None
        return f"the run went from {before} to {self.phase}, which `flow show run` does not allow"
