"""The ledger: a line for each finished step, with the model's claim and the checks' result."""

import hashlib
import json
import os
import time
from dataclasses import asdict, dataclass, field

from anchor_tui.engine.files import append_line
from anchor_tui.engine.locks import locked


@dataclass(frozen=True)
class LedgerRow:
    """The fields are the line's keys, in order."""

    model: str
    tier: str = ""
    task_id: str = ""
    claimed: str = "unparseable"
    actual_verify_exit: int | None = None  # any failure is written as 1
    scope_verdict: str | None = None  # pass, fail or error
    timestamp: float = field(default_factory=time.time)
    role_verdict: str | None = None  # pass or fail
    tokens: int | None = None
    endpoint: str | None = None
    task_slug: str | None = None
    grade: str | None = None  # the plan's, on the row of the step that finished it


def task_id(task: str, slug: str | None = None) -> str:
    """Hash a step's text. Pass the original text after a handoff, so that it counts as one task."""
    digest = hashlib.sha256(task.strip().encode(errors="replace")).hexdigest()[:16]
    return f"{slug}:{digest}" if slug else digest


def append_row(path: str, outcome: LedgerRow) -> None:
    """Add one line, making the file and its folder if need be."""
    row = asdict(outcome)
    if outcome.actual_verify_exit:
        row["actual_verify_exit"] = 1
    line = json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
    with locked(os.path.abspath(path)):
        append_line(path, line)
