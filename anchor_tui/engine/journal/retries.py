"""Keep few run folders for a plan whose runs give it back again and again."""

import json
import os
import shutil
from collections.abc import Iterable

from anchor_tui.engine.files import append_line, list_names, make_folder
from anchor_tui.engine.journal.events import Committed, Event, PlanMoved, Replied
from anchor_tui.engine.journal.reader import (
    JOURNAL_FILE,
    MESSAGES_FILE,
    OTHER_CALLS,
    JournalReader,
    run_file,
    run_ids,
    slug_of_run,
)
from anchor_tui.engine.locks import is_locked
from anchor_tui.engine.plans.lanes import READY, split_rel
from anchor_tui.engine.plans.retries import KEPT_RETRIES
from anchor_tui.engine.project import Project


def is_give_back(event: Event) -> bool:
    return isinstance(event, PlanMoved) and split_rel(event.rel)[0] in READY


def prune_retries(project: Project, slug: str) -> None:
    """Of the plan's latest runs that gave it back, delete those between the first and newest few.

    A run with work or messages stays. The calls of a deleted run still count in usage and budgets.
    """
    retries: list[tuple[str, list[Event]]] = []  # newest first
    for run_id in reversed(run_ids(project)):
        if slug_of_run(run_id) == slug:
            events = JournalReader(project, run_id).read()
            if not any(map(is_give_back, events)):
                break
            retries.append((run_id, events))
    for run_id, events in retries[KEPT_RETRIES:-1]:
        folder = run_file(project, run_id, "")
        has_committed = any(isinstance(event, Committed) for event in events)
        has_saved_work = any(
            n.startswith(("left-over-", MESSAGES_FILE)) for n in list_names(folder)
        )
        if not (has_committed or has_saved_work or is_locked(project.run_lock(run_id))):
            keep_calls(project, slug, events)
            shutil.rmtree(folder)


def keep_calls(project: Project, slug: str, events: Iterable[Event]) -> None:
    """Add the calls among these events to those that count though no run holds them."""
    path = run_file(project, OTHER_CALLS, JOURNAL_FILE)
    for event in events:
        if isinstance(event, Replied):
            make_folder(os.path.dirname(path))
            append_line(path, json.dumps(event.as_json() | {"slug": slug}).encode())
