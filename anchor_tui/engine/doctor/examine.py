"""Runs every check. One that breaks never stops the others."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from anchor_tui.engine.doctor import commands, fleet, timers, tree, workspace
from anchor_tui.engine.doctor.check import BEST_TO_WORST, Check, Status
from anchor_tui.engine.errors import explain
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import one_line


def examine(
    project: Project, registry_path: str | None = None, *, deep: bool = False
) -> list[Check]:
    """At least one row for each area. Writes nothing in the project and generates no token."""
    areas: dict[str, Callable[[], Iterator[Check]]] = {
        "git": lambda: workspace.check_git(project),
        "tree": lambda: tree.check_tree(project),
        "registry": lambda: fleet.check_registry(project, registry_path),
        "endpoints": lambda: fleet.check_endpoints(project, registry_path),
        "leases": lambda: tree.check_leases(project),
        "disk": lambda: workspace.check_disk(project),
        "storage": lambda: workspace.check_storage(project),
        "sandbox": lambda: commands.check_sandbox(project),
        "timers": lambda: timers.check_timers(project),
    }
    if deep:
        areas["worktree"] = lambda: commands.check_worktree(project)
    with ThreadPoolExecutor(len(areas)) as pool:
        return [check for rows in pool.map(_collect, areas, areas.values()) for check in rows]


def worst(checks: list[Check]) -> Status:
    return max((check.status for check in checks), key=BEST_TO_WORST.index)


def _collect(area: str, run: Callable[[], Iterator[Check]]) -> list[Check]:
    rows: list[Check] = []
    try:
        rows.extend(run())
    except Exception as error:
        cause = one_line(explain(error))
        rows.append(Check(area, "unknown", cause, "put that right, then run `anchor-tui doctor`"))
    return rows
