"""The budgets and the disk floor."""

import time

from anchor_tui.engine.git.pool import pool_folder
from anchor_tui.engine.git.room import free_bytes
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.history.records import History
from anchor_tui.engine.runs.history.usage import totals
from anchor_tui.engine.settings import Settings

_DAY = 86400


class Limits:
    def __init__(self, project: Project) -> None:
        self._project, self._history = project, History(project)

    def reached(self, settings: Settings) -> str:
        """Why no run may start, if none may."""
        folders = (self._project.records, pool_folder(self._project, settings.worktrees_dir))
        if min(map(free_bytes, folders)) < settings.disk_floor * 1e9:
            return (
                f"the disk is low: less than the `disk_floor` of {settings.disk_floor:g} GB is free"
            )
        if not (settings.token_budget or settings.cost_budget):
            return ""
        # From the journals, so that no restart hands out a new budget.
        since = time.time() - _DAY
        records = self._history.poll() + self._history.other_calls()
        spent = totals([call for record in records for call in record.calls if call.time > since])
        tokens = (spent.prompt_tokens or 0) + (spent.completion_tokens or 0)
        if settings.token_budget and tokens >= settings.token_budget:
            return f"the token budget is spent: {tokens:,} of {settings.token_budget:,} in 24 hours"
        if settings.cost_budget and (spent.cost or 0) >= settings.cost_budget:
            return (
                f"the cost budget is spent: {spent.cost:g} of {settings.cost_budget:g} in 24 hours"
            )
        return ""
