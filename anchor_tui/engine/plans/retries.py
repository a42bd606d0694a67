"""Keep the event log short for a plan that runs claim and give back again and again."""

import contextlib
import os

from anchor_tui.engine.files import remove_file
from anchor_tui.engine.git.index import tracked_plans
from anchor_tui.engine.plans.events import MoveEvent
from anchor_tui.engine.plans.lanes import IN_PROGRESS, READY, key_of, slug_of
from anchor_tui.engine.plans.scan import EVENT_READER, read_folder
from anchor_tui.engine.project import LOGS, Project, git_folders

KEPT_RETRIES = 3  # the newest, beside the first try


def prune_retry_events(project: Project, name: str) -> None:
    """Of the plan's latest claims and returns, delete those between the first and the newest few.

    Committed events stay.
    """
    key = key_of(slug_of(name))
    with contextlib.suppress(OSError):
        rows = read_folder(project, LOGS, EVENT_READER)
        logged = ((MoveEvent._make(event), file) for file, (*_, event) in rows.items() if event)
        retries: list[str] = []
        for event, file in sorted(pair for pair in logged if pair[0].key == key):
            is_retry = {event.source, event.target} - set(READY) == {IN_PROGRESS}
            retries = [*retries, f"{LOGS}/{file}"] if is_retry else []
        if surplus := set(retries[2 : -2 * KEPT_RETRIES]):  # A try logs a claim and a return.
            git = git_folders(project)
            for rel in surplus.difference(tracked_plans(git) if git else ()):
                remove_file(os.path.join(project.plans, rel))
