"""The problems and warnings that `check` reports."""

import contextlib
import heapq
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import list_names
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.plans import lanes, leases
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.lost import LOST_PROBLEM, lost_plans
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import problems
from anchor_tui.engine.project import LEASES, Project
from anchor_tui.engine.text import did_you_mean

_COMMAND = re.compile(
    r"(?:\.{1,2}/\S+|\S*bin/\S+|pytest|python[\d.]*|tox|ruff|mypy|uv|poetry|npm|npx|pnpm|yarn|node"
    r"|cargo|go (?:test|vet|build|run)|make|mvn|gradle|dotnet|bundle|grep|test -\w|bash|sh)(?: |$)"
)
_PROSE = re.compile(r"`| (?:sure|the|is|are|and|should|must|still|pass|passes|shows?|green)\b")

_MOST_PROOFREAD = 200  # steps are not in the board's cache, so only the newest plans are opened


class StepLinter:
    def __init__(self, root: str) -> None:
        self._root = root

    def of(self, text: str) -> Iterator[str]:
        for step in read_body(text).steps:
            if _COMMAND.match(step.criterion) and not _PROSE.search(step.criterion):
                yield f"step {step.label}: to have its check run, put it in backticks"
            for path in step.touches:
                if near := self._meant(os.path.normpath(path)):
                    yield f"step {step.label}: {path} does not exist (did you mean {near}?)"

    def _meant(self, path: str) -> str | None:
        """Return the tracked file that a missing path probably means, if there is just one."""
        if "*" in path or os.path.lexists(os.path.join(self._root, path)):
            return None
        near = {file for key in _similarity_keys(path) for file in self._files.get(key, ())} - {
            path
        }
        return near.pop() if len(near) == 1 else None

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path in (try_git(self._root, "ls-files", "-z", ":!.plans") or "").split("\0"):
            for key in _similarity_keys(path):
                files.setdefault(key, []).append(path)
        return files


def _similarity_keys(path: str) -> tuple[str, str]:
    """Return keys that match for a moved file, a module that is a package, or a mistyped name."""
    folder, name = os.path.split(re.sub(r"/(?:__init__|index|mod)(?=\.\w+$)", "", path))
    stem, extension = os.path.splitext(name.lower())
    letters = sorted(re.sub(r"(\D)\1|[_-]|s$", r"\1", stem))  # swapped, doubled or a plural
    digits = re.sub(r"\D", "", stem)
    return name, f"{folder}/{''.join(letters)}{digits}{extension}"


class Finding(NamedTuple):
    rel: str
    problem: str
    # A warning concerns unfinished work (a draft, a lease), and does not fail a CI job.
    warning: bool = False


def lint(snapshot: Snapshot) -> list[Finding]:
    found = [Finding(rel, LOST_PROBLEM) for rel in lost_plans(snapshot.project)]
    found += [*misplaced_files(snapshot.project), *plan_findings(snapshot, snapshot.plans())]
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

    linter = StepLinter(snapshot.project.root)
    for plan in plans:
        with contextlib.suppress(FileNotFoundError, UnreadableFile):
            text = "" if plan.header.unreadable else snapshot.text(plan)
            yield from (Finding(plan.rel, problem, warning=True) for problem in linter.of(text))
            if plan.header.goal and (why := read_body(text).why_it_cannot_run):
                yield Finding(plan.rel, why, warning=plan.lane == lanes.DRAFTS)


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
    """Return a message if `.plans/` holds another tool's files and no lane of ours."""
    ours = set(list_names(project.plans)) & (set(lanes.LANES) - {lanes.DRAFTS, lanes.COMPLETED})
    names = [name for lane in ours for name in list_names(os.path.join(project.plans, lane))]
    has_only_folders = ours <= set(lanes.READY) and names and not any(map(lanes.is_markdown, names))
    if ours and not has_only_folders:
        return None
    stray = next(misplaced_files(project), None)
    if stray is None:
        return None
    return (
        f"{project.plans} has a layout of its own ({stray.rel}), not plans directly in lanes like "
        "features/"
    )


def refuse_foreign_layout(project: Project) -> None:
    if layout := foreign_layout(project):
        raise AnchorError(f"{layout}; nothing was changed")


def _format_problems(plan: Plan) -> Iterator[str]:
    for field in () if plan.header.source else plan.header.obsolete_fields:
        yield f"remove the {field}: line; a plan's folder is its state"


def _lease_warnings(snapshot: Snapshot) -> Iterator[Finding]:
    for plan in snapshot.lane(lanes.IN_PROGRESS):
        if (holding := snapshot.holding(plan)).stale:
            advice = f"stale ({holding.stale}); take it with `{holding.remedy(plan.slug)}`"
            yield Finding(plan.rel, advice, warning=True)
    files = set(list_names(os.path.join(snapshot.project.plans, LEASES)))
    for plan in snapshot.plans(lanes.READY) if files else ():
        leased = os.path.basename(leases.lease_path(snapshot.project, plan.rel)) in files
        if leased and not snapshot.holding(plan).lease:
            yield Finding(plan.rel, "a stuck lease is left; the next claim clears it", warning=True)
