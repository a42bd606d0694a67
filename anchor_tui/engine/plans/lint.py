"""Everything that `check` has to say about a tree."""

import contextlib
import heapq
import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.plans import lanes, leases
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.folder import list_names
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.problems import problems
from anchor_tui.engine.plans.snapshot import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import did_you_mean

_WORKED_ON = (*lanes.READY, lanes.IN_PROGRESS)
_MOST_PROOFREAD = 200  # steps are not in the board's cache, so only the newest plans are opened


class Finding(NamedTuple):
    rel: str
    problem: str
    # A warning is about work in hand (a draft, a lease), which should not fail a CI job.
    warning: bool = False


def lint(snapshot: Snapshot) -> list[Finding]:
    found = [*misplaced_files(snapshot.project), *plan_findings(snapshot, snapshot.plans())]
    advice = "ignored; its first row must be `ISO time,slug,event`, split by commas"
    found += [Finding(rel, advice, warning=True) for rel in snapshot.ignored_events()]
    unstarted = snapshot.plans((lanes.DRAFTS, *lanes.READY))
    newest = heapq.nlargest(_MOST_PROOFREAD, unstarted, key=lambda plan: plan.mtime_ns)
    return [*found, *proofread(snapshot, newest), *_lease_warnings(snapshot)]


def plan_findings(snapshot: Snapshot, plans: Iterable[Plan]) -> Iterator[Finding]:
    dependencies = Dependencies(snapshot)
    for plan in plans:
        draft = plan.lane == lanes.DRAFTS and not plan.header.unreadable
        for text in problems(snapshot, dependencies, plan):
            yield Finding(plan.rel, text, draft)
        for text in _format_problems(plan):
            yield Finding(plan.rel, text)


def proofread(snapshot: Snapshot, plans: Iterable[Plan]) -> Iterator[Finding]:
    from anchor_tui.engine.plans.slips import Slips

    slips = Slips(snapshot.project.root)
    for plan in plans:
        with contextlib.suppress(FileNotFoundError, UnreadableFile):
            text = "" if plan.header.unreadable else snapshot.text(plan)
            yield from (Finding(plan.rel, slip, warning=True) for slip in slips.of(text))


def misplaced_files(project: Project) -> Iterator[Finding]:
    if os.path.exists(os.path.join(project.plans, "todo")):
        yield Finding("todo", "not a lane; move its plans to bugs/ or features/")
    for folder, subfolders, names in os.walk(project.plans):
        place = os.path.relpath(folder, project.plans)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        if place in lanes.LANES:
            continue
        for name in sorted(
            filter(lanes.is_plan_name if place == "." else lanes.is_markdown, names)
        ):
            hint = did_you_mean(place.partition("/")[0].lower(), lanes.LANES)
            rel = os.path.normpath(os.path.join(place, name))
            yield Finding(rel, f"not directly in a lane, so it is not on the board{hint}")


def foreign_layout(project: Project) -> str | None:
    """A message if `.plans/` holds another tool's files and no lane of ours."""
    if set(list_names(project.plans)) & (set(lanes.LANES) - {lanes.DRAFTS, lanes.COMPLETED}):
        return None
    stray = next(misplaced_files(project), None)
    if stray is None:
        return None
    return (
        f"{project.plans} has a layout of its own ({stray.rel}), not lanes like bugs/ and features/"
    )


def refuse_foreign_layout(project: Project) -> None:
    if layout := foreign_layout(project):
        raise AnchorError(f"{layout}; nothing was changed")


def _format_problems(plan: Plan) -> Iterator[str]:
    for field in plan.header.obsolete_fields:
        yield f"remove the {field}: line; a plan's folder is its state"
    if plan.lane in _WORKED_ON:
        # A missing Goal is among the plan's problems already.
        missing = (name for name in plan.header.missing_sections if name != "Goal")
        yield from (f"missing ## {name} section" for name in missing)


def _lease_warnings(snapshot: Snapshot) -> Iterator[Finding]:
    for plan in snapshot.lane(lanes.IN_PROGRESS):
        if (holding := snapshot.holding(plan)).stale:
            advice = f"stale ({holding.stale}); take it with `{holding.remedy(plan.slug)}`"
            yield Finding(plan.rel, advice, warning=True)
    files = set(list_names(os.path.join(snapshot.project.plans, leases.LEASES)))
    for plan in snapshot.plans(lanes.READY) if files else ():
        leased = os.path.basename(leases.lease_path(snapshot.project, plan.rel)) in files
        if leased and not snapshot.holding(plan).lease:
            yield Finding(plan.rel, "a stuck lease is left; the next claim clears it", warning=True)
