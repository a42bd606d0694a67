"""The doctor's checks of git, disks, plans and the fleet. One that breaks stops no other."""

import asyncio
import os
import re
import shlex
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from anchor_tui.engine.commands.mechanism import wanted_mechanism
from anchor_tui.engine.config import OFF, SETTINGS_FILE, Settings, load_settings
from anchor_tui.engine.doctor import commands, timers
from anchor_tui.engine.doctor.diagnosis import BEST_TO_WORST, Diagnosis, Status
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.files import list_names
from anchor_tui.engine.fleet.agents import (
    NEEDS_SANDBOX,
    invocation,
    load_optional_registry,
    why_missing,
)
from anchor_tui.engine.fleet.probe import read_once
from anchor_tui.engine.fleet.readings import SWITCHED, EndpointReading
from anchor_tui.engine.fleet.registry import STOCK_ROLES, NoRegistry, load_registry
from anchor_tui.engine.fleet.roles import tiers_serving
from anchor_tui.engine.git.command import GitError, git
from anchor_tui.engine.git.pool import pool_folder, worktrees_in
from anchor_tui.engine.git.repository import OLDEST_GIT, open_repository
from anchor_tui.engine.git.trunk import find_base, newer_on_mainline
from anchor_tui.engine.migration import is_in_use
from anchor_tui.engine.plans import lanes, leases
from anchor_tui.engine.plans.lint import foreign_layout, lint
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import (
    LEASES,
    LOGS,
    Project,
    folders_upward,
    records_in_git,
    records_in_var,
    user_dir,
)
from anchor_tui.engine.runs.clean import clear_abandoned_pools, storage
from anchor_tui.engine.text import count, one_line

_FULL_GIB, _LOW_GIB = 0.1, 1

_SHOWN = 5
_INIT = "run `anchor-tui init`"

_ADD_ONE = "run `anchor-tui fleet add NAME --base-url URL`, or `anchor-tui device` to serve a model"


def examine(
    project: Project, registry_path: str | None = None, *, deep: bool = False
) -> list[Diagnosis]:
    """Run all the checks, giving at least one row for each area.

    This writes nothing in the project and generates no token.
    """
    areas: dict[str, Callable[[], Iterator[Diagnosis]]] = {
        "git": lambda: check_git(project),
        "tree": lambda: check_tree(project),
        "registry": lambda: check_registry(project, registry_path),
        "endpoints": lambda: check_endpoints(project, registry_path),
        "leases": lambda: check_leases(project),
        "disk": lambda: check_disk(project),
        "storage": lambda: check_storage(project),
        "sandbox": lambda: commands.check_sandbox(project),
        "timers": lambda: timers.check_timers(project),
    }
    if deep:
        areas["worktree"] = lambda: commands.check_worktree(project)
    with ThreadPoolExecutor(len(areas)) as pool:
        return [check for rows in pool.map(_collect, areas, areas.values()) for check in rows]


def worst(checks: list[Diagnosis]) -> Status:
    return max((check.status for check in checks), key=BEST_TO_WORST.index)


def _collect(area: str, run: Callable[[], Iterator[Diagnosis]]) -> list[Diagnosis]:
    rows: list[Diagnosis] = []
    try:
        rows.extend(run())
    except Exception as error:
        cause = one_line(explain(error))
        rows.append(
            Diagnosis(area, "unknown", cause, "put that right, then run `anchor-tui doctor`")
        )
    return rows


def check_git(project: Project) -> Iterator[Diagnosis]:
    install = "install git {}.{} or later".format(*OLDEST_GIT)
    try:
        version = git("/", "--version", timeout=10)
    except GitError as error:
        yield Diagnosis("git", "fail", one_line(str(error)), install)
        return
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        yield Diagnosis("git", "fail", f"{version} is too old", install)
        return
    try:
        repo = open_repository(project.root)
        base = find_base(project, repo)
    except GitError as error:
        yield Diagnosis("git", "fail", one_line(str(error)), "see what `git status` says there")
        return
    except AnchorError as error:
        cause, _, fix = str(error).rpartition(": ")
        yield Diagnosis("git", "fail", cause, fix)
        return
    ours, mainline = base.integration.name, base.mainline.name
    yield Diagnosis("git", "ok", f"{version}; runs start from {base.source} at {base.commit[:7]}")
    for note in base.notes:
        detail, _, fix = note.partition("; ")
        yield Diagnosis("git", "warn", detail, fix)
    if base.has_integration and base.integration.local and not base.integration.upstream:
        # Version 0.1.0 made `dev` unasked.
        how = f"`anchor-tui review --promote`, then `git branch -d {ours}`"
        if not load_settings(project).integration:
            detail = f"work lands on {ours}, which only this clone has"
            yield Diagnosis("git", "ok", f"{detail}; to land on {mainline} instead: {how}")
    if newer := newer_on_mainline(repo, base):
        detail = f"{count(len(newer), 'file')} newer on {mainline}; runs that touch one are refused"
        yield Diagnosis("git", "warn", detail, f"merge {mainline} into {ours}")


def check_disk(project: Project) -> Iterator[Diagnosis]:
    seen = set()
    for wanted in (_pool(project), project.runs, user_dir("STATE", ".local/state")):
        folder = next(filter(os.path.lexists, folders_upward(os.path.abspath(wanted))))
        if folder in seen:
            continue
        seen.add(folder)
        if not os.path.isdir(folder):
            yield Diagnosis("disk", "fail", f"{folder} is not a folder", "move it away")
        elif not os.access(folder, os.W_OK):
            yield Diagnosis(
                "disk", "fail", f"{folder} is not writable", "correct its owner or mount"
            )
        elif (device := str(os.stat(folder).st_dev)) not in seen:
            seen.add(device)
            yield _space(folder)


def _pool(project: Project) -> str:
    try:
        return pool_folder(project, load_settings(project).worktrees_dir)
    except AnchorError:  # The registry's row already reports the fault in the settings.
        return pool_folder(project, None)


def check_storage(project: Project) -> Iterator[Diagnosis]:
    """Report the disk space that the project uses, and remove the worktrees of deleted projects."""
    for place in storage(project):
        yield Diagnosis("storage", "ok", place.in_words)
    if any(records_in_var(project)) and records_in_git(project):
        fix = "let its run or supervisor end" if is_in_use(project) else "make all of var/ writable"
        yield Diagnosis("storage", "warn", "records of version 0.1.0 are still in var/", fix)
    for path in [] if is_in_use(project) else worktrees_in(project.agent_worktrees):
        detail = f"{path} is from version 0.1.0, and your tools may take it for your source"
        yield Diagnosis("storage", "warn", detail, "save what you want of it, then delete it")
    for item in clear_abandoned_pools(apply=True):
        if why := item.kept_because or item.error:
            detail, fix = f"kept {item.name}: {why}", "save what you want of it, then delete it"
            yield Diagnosis("storage", "warn", detail, fix)
        else:
            yield Diagnosis("storage", "ok", f"removed {item.name}, whose project is gone")


def _space(folder: str) -> Diagnosis:
    disk = os.statvfs(folder)
    free = disk.f_bavail * disk.f_frsize / (1 << 30)
    detail, fix = (
        f"{free:,.1f} GiB free at {folder}",
        "free some space; see `anchor-tui runs clean`",
    )
    # Some file systems count no inodes at all.
    if disk.f_files and not disk.f_favail:
        return Diagnosis("disk", "fail", f"no inodes left at {folder}", fix)
    if free < _LOW_GIB:
        return Diagnosis("disk", "fail" if free < _FULL_GIB else "warn", detail, fix)
    return Diagnosis("disk", "ok", detail)


def check_tree(project: Project) -> Iterator[Diagnosis]:
    if not os.path.isdir(project.plans):
        yield Diagnosis("tree", "fail", f"no .plans/ folder in {project.root}", _INIT)
        return
    if layout := foreign_layout(project):
        yield Diagnosis("tree", "fail", layout, f"move that folder away, then {_INIT}")
        return
    snapshot = take_snapshot(project)
    findings = lint(snapshot)
    failures = [finding for finding in findings if not finding.warning]
    for rel, problem, _ in failures[:_SHOWN]:
        yield Diagnosis("tree", "fail", f"{rel}: {problem}", f"edit or move .plans/{rel}")
    if rest := failures[_SHOWN:]:
        more = count(len(rest), "more problem")
        yield Diagnosis("tree", "fail", more, "`anchor-tui check` lists them all")
    if not failures:
        yield Diagnosis("tree", "ok", count(len(snapshot.plans()), "plan"))
    # The other warnings are about leases, which have their own rows.
    if minor := [f for f in findings if f.warning and f.rel.split("/")[0] in (lanes.DRAFTS, LOGS)]:
        detail = f"{count(len(minor), 'problem')} in drafts or event files"
        yield Diagnosis("tree", "warn", detail, "`anchor-tui check` lists them")


def check_leases(project: Project) -> Iterator[Diagnosis]:
    if not os.path.isdir(project.plans):
        yield Diagnosis("leases", "unknown", "there is no tree", _INIT)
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
            rows.append(
                Diagnosis("leases", "fail", detail, f"anchor-tui {holding.remedy(plan.slug)}")
            )
    folder = os.path.join(project.plans, LEASES)
    for name in sorted(list_names(folder)):
        if name.endswith(".json") and (path := os.path.join(folder, name)) not in in_use:
            rows.append(
                Diagnosis("leases", "warn", f"{name} holds no plan", f"rm {shlex.quote(path)}")
            )
    yield from rows or [Diagnosis("leases", "ok", f"{len(claimed)} in progress, none stale")]


def check_registry(project: Project, path: str | None) -> Iterator[Diagnosis]:
    try:
        settings = load_settings(project)
    except AnchorError as error:
        settings = Settings()
        yield Diagnosis("registry", "fail", one_line(str(error)), f"correct {SETTINGS_FILE}")
    replay, agents = settings.replay, settings.agents
    if replay and not path:
        yield Diagnosis("registry", "ok", f"not needed: answers are replayed from {replay}")
        return
    try:
        registry = load_optional_registry(project, path, agents)
    except NoRegistry as error:
        fix = "correct --registry" if path else _ADD_ONE
        yield Diagnosis("registry", "fail", str(error).rpartition("; ")[0], fix)
        return
    except AnchorError as error:
        yield Diagnosis("registry", "fail", one_line(str(error)), "correct that file")
        return
    if agents and not registry.endpoints:
        yield Diagnosis("registry", "ok", "not needed: agents execute, with no planner or critic")
        return
    if not registry.endpoints:
        yield Diagnosis("registry", "fail", f"no endpoints in {registry.path}", _ADD_ONE)
        return
    yield Diagnosis(
        "registry", "ok", f"{count(len(registry.endpoints), 'endpoint')}: {registry.path}"
    )
    for role in STOCK_ROLES:
        is_switched_off = role != "executor" and registry.roles.get(role) == ()
        if is_switched_off or (agents and role == "executor"):
            continue
        try:
            tiers_serving(registry, role)
        except AnchorError as error:
            cause, _, fix = str(error).partition("\n")
            yield Diagnosis("registry", "fail" if role == "executor" else "warn", cause, fix)


def check_endpoints(project: Project, path: str | None) -> Iterator[Diagnosis]:
    settings = _readable_settings(project)
    if not path and settings.replay:
        yield Diagnosis("endpoints", "ok", "not needed")
        return
    for agent in settings.agents:
        if cause := why_missing(project.root, agent):
            fix = f"install it, or correct {SETTINGS_FILE}"
            yield Diagnosis("endpoints", "fail", f"agent {agent.name}: {cause}", fix)
        elif not invocation(agent, is_confined=wanted_mechanism(settings.sandbox) != OFF):
            fix = "turn the sandbox on, or give the agent a `command` of your own"
            yield Diagnosis("endpoints", "fail", f"agent {agent.name}: {NEEDS_SANDBOX}", fix)
        else:
            yield Diagnosis("endpoints", "ok", f"agent {agent.name}: installed")
    try:
        endpoints = load_registry(project, path).endpoints
    except AnchorError:
        endpoints = ()
    if not endpoints and settings.agents:
        return
    if not endpoints:
        yield Diagnosis(
            "endpoints", "unknown", "none could be read", "put the registry right first"
        )
        return
    yield from map(_judge, asyncio.run(read_once(endpoints)))


def _readable_settings(project: Project) -> Settings:
    try:
        return load_settings(project)
    except AnchorError:
        return Settings()


def _judge(reading: EndpointReading) -> Diagnosis:
    endpoint, health = reading.endpoint, reading.health
    detail = f"{endpoint.name}: {reading.cause or health.status}"
    if (switch := reading.known.switch) != "on":
        fix = f"`anchor-tui fleet on {endpoint.name}` brings it back"
        return Diagnosis("endpoints", "warn", f"{endpoint.name} {SWITCHED[switch]}", fix)
    if health.status == "up" and reading.warnings:
        detail = f"{endpoint.name}: {'; '.join(reading.warnings)}"
        fix = "make the registry and the server agree; `anchor-tui fleet` shows both"
        return Diagnosis("endpoints", "warn" if reading.is_live else "fail", detail, fix)
    if health.status == "up":
        return Diagnosis("endpoints", "ok", f"{detail}, {(health.latency or 0) * 1000:.0f} ms")
    if health.status == "loading":
        return Diagnosis("endpoints", "warn", detail, "wait until it has loaded")
    if health.status == "unauthorized":
        return Diagnosis("endpoints", "fail", detail, f"put its key in ${endpoint.key_variable}")
    fix = f"start the server at {endpoint.base_url}, or correct its base_url"
    return Diagnosis("endpoints", "fail", detail, fix)
