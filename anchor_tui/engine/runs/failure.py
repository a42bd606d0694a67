"""Gather what a person needs to understand a failed run: its error, its tries and its last diff."""

import contextlib
import json
import re
from typing import Any, NamedTuple

from anchor_tui.engine.executors.replies import closing_words
from anchor_tui.engine.files import read_text
from anchor_tui.engine.journal.reader import JournalReader, run_file
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.journal.trace import TracedAttempt, attempts_in, with_texts
from anchor_tui.engine.plans.failures import (
    failure_note,
    files_to_allow,
    is_plain_name,
    noted_output,
)
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.project import Project

_KEY_LINES = 8
_ERROR = re.compile(
    r"^E {2,}\S|^\s*(?:FAIL|FAILED|ERROR|--- FAIL|not ok|[✕✗×●])(?!\w)|\w(?:Error|Exception)\b"
    r"|\b(?:error|fatal|panic)(?:\[\w+\]| TS\d+)?:|\bpanicked at\b"
    r"|^\s*(?:Expected|Received|left|right):"
)


class Failure(NamedTuple):
    cause: str
    output: str = ""  # of the check that failed, or the rest of a refusal
    tries: tuple[TracedAttempt, ...] = ()  # at the last step; none if the run's folder is gone
    said: str = ""
    diff: str = ""  # of the last try that changed anything

    @property
    def key_lines(self) -> list[str]:
        """All of a short output; else the lines that name errors, or else its end."""
        lines = [line for line in self.output.split("\n") if line.strip()]
        if len(lines) <= _KEY_LINES:
            return lines
        errors = dict.fromkeys(line for line in lines if _ERROR.search(line))
        return list(errors)[:_KEY_LINES] or lines[-_KEY_LINES:]


def read_failure(project: Project, plan: Plan) -> Failure:
    cause, run_id = failure_note(plan)
    last = _last_result(project, run_id)
    history = last.get("history") if isinstance(last.get("history"), list) else None
    summary, _, output = str(history[-1] if history else "").partition("\n")
    # The report has more of the output than the note has, unless the run failed after its steps.
    if not (output and summary in cause):
        output = noted_output(read_text(f"{project.plans}/{plan.rel}"))
    if not run_id:
        return Failure(cause, output)
    attempts = attempts_in(JournalReader(project, run_id).read())
    tries = [attempt for attempt in attempts if attempt.role == "executor"]
    step = tries[-1].label.partition("-try-")[0] if tries else ""
    tries = [attempt for attempt in tries if attempt.label.startswith(f"{step}-try-")]
    reply = diff = ""
    for attempt in reversed(tries):
        whole = with_texts(project, run_id, attempt)
        with_calls = {turn.label for turn in attempt.turns}
        replies = (e.reply for e in reversed(whole.exchanges) if e.label not in with_calls)
        reply = reply or next(filter(None, replies), "")
        if diff := whole.diff:
            break
    # Edits that were refused left no diff, so they are shown as the model wrote them.
    said = closing_words(reply) if diff else reply.strip()
    return Failure(cause, output, tuple(tries), said, diff)


def who_failed(project: Project, plan: Plan) -> str:
    """Name the endpoint or agent that the plan's failed run asked last, if that is on record."""
    run_id = failure_note(plan).run_id
    return RunFollower(project, run_id).read()[0].endpoint if run_id else ""


def all_files_to_allow(project: Project, plan: Plan) -> list[str]:
    """Like `files_to_allow`, with the whole list from the run's report."""
    if not (named := files_to_allow(plan)):
        return []
    offending = _last_result(project, failure_note(plan).run_id).get("offending")
    if not isinstance(offending, list):
        return named
    return list(filter(is_plain_name, map(str, offending)))


def _last_result(project: Project, run_id: str | None) -> dict[str, Any]:
    """Return the report's entry for the last step. It is empty if the report is gone or damaged."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        if run_id:
            with open(run_file(project, run_id, "report.json"), "rb") as file:
                return dict(json.load(file)["results"][-1])
    return {}
