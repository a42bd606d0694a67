"""The `.plans/` tree and its leases."""

import os
import shlex
from collections.abc import Iterator

from anchor_tui.engine.doctor.check import Check
from anchor_tui.engine.plans import lanes, leases
from anchor_tui.engine.plans.events import LOGS
from anchor_tui.engine.plans.folder import list_names
from anchor_tui.engine.plans.lint import foreign_layout, lint
from anchor_tui.engine.plans.snapshot import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import count

_SHOWN = 5
_INIT = "run `anchor-tui init`"


def check_tree(project: Project) -> Iterator[Check]:
    if not os.path.isdir(project.plans):
        yield Check("tree", "fail", f"no .plans/ folder in {project.root}", _INIT)
        return
    if layout := foreign_layout(project):
        yield Check("tree", "fail", layout, f"move that folder away, then {_INIT}")
        return
    snapshot = take_snapshot(project)
    findings = lint(snapshot)
    failures = [finding for finding in findings if not finding.warning]
    for rel, problem, _ in failures[:_SHOWN]:
        yield Check("tree", "fail", f"{rel}: {problem}", f"edit or move .plans/{rel}")
    if rest := failures[_SHOWN:]:
        more = count(len(rest), "more problem")
        yield Check("tree", "fail", more, "`anchor-tui check` lists them all")
    if not failures:
        yield Check("tree", "ok", count(len(snapshot.plans()), "plan"))
    # The other warnings are about leases, which have their own rows.
    if minor := [f for f in findings if f.warning and f.rel.split("/")[0] in (lanes.DRAFTS, LOGS)]:
        detail = f"{count(len(minor), 'problem')} in drafts or event files"
        yield Check("tree", "warn", detail, "`anchor-tui check` lists them")


def check_leases(project: Project) -> Iterator[Check]:
    if not os.path.isdir(project.plans):
        yield Check("leases", "unknown", "there is no tree", _INIT)
        return
    snapshot = take_snapshot(project)
    rows, in_use = [], set()
    claimed = snapshot.lane(lanes.IN_PROGRESS)
    for plan in [*claimed, *snapshot.plans(lanes.READY)]:
        lease, stale = holding = snapshot.holding(plan)
        if lease or stale:
            in_use.add(leases.lease_path(project, lease.plan if lease else plan.rel))
        if stale:
            detail = f"{plan.rel}: {stale}" + (f", held by {lease.agent_id}" if lease else "")
            rows.append(Check("leases", "fail", detail, f"anchor-tui {holding.remedy(plan.slug)}"))
    folder = os.path.join(project.plans, leases.LEASES)
    for name in sorted(list_names(folder)):
        if name.endswith(".json") and (path := os.path.join(folder, name)) not in in_use:
            rows.append(Check("leases", "warn", f"{name} holds no plan", f"rm {shlex.quote(path)}"))
    yield from rows or [Check("leases", "ok", f"{len(claimed)} in progress, none stale")]
