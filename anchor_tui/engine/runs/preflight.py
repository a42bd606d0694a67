"""Check everything that could waste a run, before the plan is claimed. No file or ref changes."""

import hashlib
import os
from dataclasses import dataclass, replace
from functools import partial

from anchor_tui.engine.commands.hooks.files import find_hooks
from anchor_tui.engine.commands.mechanism import choose_mechanism
from anchor_tui.engine.config import Agent, Settings, load_settings
from anchor_tui.engine.errors import AnchorError, Unavailable, UnreadableFile
from anchor_tui.engine.executors.models import ReplayModel
from anchor_tui.engine.executors.routing import FleetRouter, ReplayRouter, Router
from anchor_tui.engine.executors.rules import read_rules
from anchor_tui.engine.files import read_text, require_space, require_writable
from anchor_tui.engine.fleet.agents import load_optional_registry
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.fleet.slots import Holder
from anchor_tui.engine.git.branches import feature_branch, local_tip
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.diff import uncommitted_paths
from anchor_tui.engine.git.pool import pool_folder, require_outside
from anchor_tui.engine.git.repository import (
    Repository,
    checked_out_in,
    merge_base,
    open_repository,
    refuse_git_crypt,
)
from anchor_tui.engine.git.signing import is_set_to_sign, require_can_sign
from anchor_tui.engine.git.trunk import Base, find_base
from anchor_tui.engine.git.worktree import Checkout, missing_identity
from anchor_tui.engine.journal.budget import Budget, BudgetedSlots
from anchor_tui.engine.journal.reader import run_ids
from anchor_tui.engine.journal.writer import new_run_id
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.body import PlanBody, read_body, with_known_files
from anchor_tui.engine.plans.claims import admit, require_workable_lane
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.drafts import slugify
from anchor_tui.engine.plans.lanes import key_of
from anchor_tui.engine.plans.leases import read_lease
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot, take_snapshot
from anchor_tui.engine.plans.stacks import read_stacks, stack_of
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.plans.triage import LostRace
from anchor_tui.engine.project import Project, user_dir
from anchor_tui.engine.runs.by_hand import refuse_work_by_hand
from anchor_tui.engine.runs.commits import (
    passed_steps,
    review_steps,
    steps_done_elsewhere,
)
from anchor_tui.engine.runs.handed_back import HandedBack, read_handed_back
from anchor_tui.engine.runs.options import RunOptions, check_options
from anchor_tui.engine.runs.spec import RunHost, RunSpec
from anchor_tui.engine.runs.start import (
    CannotRun,
    refuse_merged_work,
    refuse_missing_dependencies,
    refuse_shared_branch,
    refuse_stale_base,
    refuse_uncommitted_checks,
    starting_point,
)
from anchor_tui.engine.scope import Gate, Scope, read_scope
from anchor_tui.engine.secrets import Secrets, secrets_of
from anchor_tui.engine.text import list_paths
from anchor_tui.engine.verification.checklist import checklist_of


@dataclass(frozen=True, slots=True)
class Preflight:
    """What the checks found out. For a goal, the plan and the steps are empty until `with_plan`."""

    spec: RunSpec
    host: RunHost
    router: Router
    base: Base
    plan_file: str
    plan_text: str
    rel: str | None  # None for a goal, or a plan file outside `.plans/`
    has_own_scope: bool = False  # from `--scope-spec`, in place of the plan's


async def prepare(project: Project, plan: str, options: RunOptions) -> Preflight:
    """Check that the run can start. `plan` is a rel or an absolute path, or empty for a goal."""
    check_options(options)
    goal = options.goal
    path = "" if goal else _follow_claim(project, os.path.join(project.plans, plan))
    rel, depends_on = (None, ()) if goal else _admit(project, path, options)
    text = "" if goal else _read(path)
    work = read_plan(project, text)
    if not goal:
        _require_steps(work, plan)
    settings = load_settings(project)
    gate = _gate(project, work, path, options.scope_spec)
    context = _read(options.context).strip() if options.context else ""
    repo = open_repository(project.root)
    refuse_git_crypt(repo)
    delivery = [os.path.join(project.plans, lanes.REVIEW)] if rel else []
    require_outside(pool := pool_folder(project, settings.worktrees_dir), repo)
    require_writable(project.runs, pool, repo.common_dir, *delivery)
    require_writable(user_dir("STATE", ".local/state"))  # where the slots are
    require_space(repo.top)
    base = find_base(project, repo)
    uncommitted = _uncommitted(repo)
    refuse_stale_base(repo, base, work, gate, uncommitted)
    name = f"{_goal_slug(goal)}.md" if goal else os.path.basename(path)
    slug = lanes.slug_of(name)
    branch, run_id = feature_branch(slug), new_run_id(slug, *run_ids(project)[-1:])
    if rel:
        refuse_shared_branch(project, slug)
    user_checkout = open_user_checkout(repo, options.worktree, branch)
    stacks = read_stacks(project, key_of(slug)) if rel else []
    tip, start, fork = starting_point(repo, base, branch, stacks)
    steps, passed = _steps_of(repo, slug, work, settings, f"{fork}..{start}")
    if rel:
        refuse_work_by_hand(project, repo, rel)
    handed_back = read_handed_back(project, slug, start) if rel else None
    gate = replace(gate, scope=_with_grants(gate.scope, work, handed_back))
    if signs := is_set_to_sign(repo):
        require_can_sign(repo, start, missing_identity(repo))
    secrets = secrets_of(project, options.registry)
    router = choose_router(project, slug, run_id, settings, options, secrets)
    if options.cluster is None:  # A node chooses its own.
        await choose_mechanism(settings.sandbox)
    budget = Budget(project, settings, slug)
    budget.require_for_day()
    await router.require_executor()
    if isinstance(router, FleetRouter):
        await budget.require_prices(router.who_may_be_asked())
    if goal:
        await router.find("planner")
    spec = RunSpec(
        run_id=run_id,
        slug=slug,
        private=lanes.is_private(name),
        plan=work,
        steps=steps,
        passed=passed,
        gate=gate,
        branch=branch,
        branch_tip=tip,
        start=start,
        base=fork,
        approved=merge_base(repo, fork, base.commit) if stacks else None,
        verify=(options.verify or "").strip() or None,
        hold_on_fail=options.hold_on_fail,
        settings=settings,
        secrets=secrets,
        goal=goal,
        context=secrets.hide(context),
        rules=secrets.hide(read_rules(project.root)),
        hooks=find_hooks(repo),
        insist=options.insist,
        max_respawns=options.max_respawns,
        racers=options.race,
        handed_back=handed_back,
    )
    refuse_merged_work(repo, base, spec)
    refuse_missing_dependencies(repo, base, spec, depends_on)
    if not user_checkout:
        refuse_uncommitted_checks(repo, spec, uncommitted)
    return Preflight(
        spec,
        RunHost(project, repo, pool, user_checkout, signs=signs),
        router,
        base,
        plan_file=path,
        plan_text=text,
        rel=rel,
        has_own_scope=bool(options.scope_spec),
    )


def with_plan(preflight: Preflight, path: str, text: str) -> Preflight:
    """Add the planner's plan. No person has read it, so its commands are treated as prose."""
    spec, work = preflight.spec, read_body(text)
    _require_steps(work, path)
    steps = tuple(
        replace(step, check=None, criterion=step.criterion or step.check or "", done=False)
        for step in work.steps
    )
    work = replace(work, steps=steps, final_checks=(), criteria=work.criteria + work.final_checks)
    gate = spec.gate if spec.gate.scope else replace(spec.gate, scope=work.scope)
    refuse_stale_base(
        preflight.host.repo, preflight.base, work, gate, _uncommitted(preflight.host.repo)
    )
    passed = passed_steps(
        preflight.host.repo, spec.slug, steps, spec.branch, f"{spec.base}..{spec.start}"
    )
    spec = replace(spec, plan=work, steps=steps, passed=passed, gate=gate, context="")
    return replace(preflight, spec=spec, plan_file=path, plan_text=text)


def read_plan(project: Project, text: str) -> PlanBody:
    return with_known_files(read_body(text), partial(_tracked_files, project))


def with_edited_plan(preflight: Preflight, work: PlanBody, commit: str | None = None) -> Preflight:
    """Prepare a run to go on with this version of its plan, from the last commit that it made."""
    spec, repo = preflight.spec, preflight.host.repo
    if commit and commit != spec.start:
        spec = replace(spec, start=commit, branch_tip=commit)
    elif preflight.host.user_checkout:  # The branch was made there, even with no commit.
        spec = replace(spec, branch_tip=local_tip(repo, spec.branch))
    commits = f"{spec.base}..{spec.start}"
    had_passed = passed_steps(repo, spec.slug, spec.steps, spec.branch, commits)
    steps, passed = _steps_of(repo, spec.slug, work, spec.settings, commits)
    spec = replace(
        spec,
        plan=work,
        steps=steps,
        passed=passed,
        gate=replace(spec.gate, scope=edited_scope(preflight, work)),
        reworded=(spec.reworded | had_passed) - passed,
    )
    return replace(preflight, spec=spec, plan_text=work.text)


def edited_scope(preflight: Preflight, work: PlanBody) -> Scope | None:
    spec = preflight.spec
    scope = spec.gate.scope if preflight.has_own_scope or spec.goal else work.scope
    return _with_grants(scope, work, spec.handed_back)


def _with_grants(scope: Scope | None, work: PlanBody, by_hand: HandedBack | None) -> Scope | None:
    """Add the files that a person allowed, or changed: the work goes on from those too."""
    return scope and replace(scope, granted=(*work.granted, *(by_hand.files if by_hand else ())))


def _steps_of(
    repo: Repository, slug: str, work: PlanBody, settings: Settings, commits: str
) -> tuple[tuple[Step, ...], frozenset[int]]:
    """Return the steps to run, and the numbers of those that the commits already hold."""
    steps = work.steps + review_steps(work, checklist_of(None, settings).of_project)
    passed = passed_steps(repo, slug, steps, feature_branch(slug), commits)
    return steps, passed | steps_done_elsewhere(repo, work, steps, passed, commits)


def _uncommitted(repo: Repository) -> set[str]:
    """Git calls a file modified if it is older than an attribute that converts it."""
    paths = set(uncommitted_paths(repo))
    may_be_such = any(not path.startswith(".plans/") for path in paths)
    return paths - Checkout(repo, is_users=True).wrongly_modified() if may_be_such else paths


def _tracked_files(project: Project) -> set[str]:
    return set((try_git(project.root, "ls-files", "-z") or "").split("\0"))


def _goal_slug(goal: str) -> str:
    """Make a slug for a goal. The digest keeps its branch apart from any other's."""
    digest = hashlib.sha256(os.fsencode(goal)).hexdigest()[:6]
    return "-".join(filter(None, [slugify(goal), digest]))


def _require_steps(work: PlanBody, plan: str) -> None:
    if why := work.why_it_cannot_run:
        raise Unavailable(f"{plan}: {why}")


def _follow_claim(project: Project, path: str) -> str:
    """Find a plan that a dead run moved to in-progress, so that the same command resumes it."""
    folder, name = os.path.split(path)
    if os.path.lexists(path) or folder not in (
        os.path.join(project.plans, lane) for lane in lanes.READY
    ):
        return path
    rel = f"{lanes.IN_PROGRESS}/{name}"
    lease = read_lease(project, rel)
    return (
        os.path.join(project.plans, rel)
        if lease and lease.run and lease.staleness(project)
        else path
    )


def _admit(project: Project, path: str, options: RunOptions) -> tuple[str | None, tuple[str, ...]]:
    """Return the plan's rel, if it has one, and the plans whose work it needs."""
    folder, name = os.path.split(path)
    plans = os.path.realpath(project.plans)
    if not os.path.realpath(folder).startswith(plans + "/"):
        if "/.plans/" in os.path.realpath(path):
            raise Unavailable(f"{path} is not in a lane of {project.plans}")
        return None, ()
    rel = os.path.relpath(os.path.join(os.path.realpath(folder), name), plans)
    require_workable_lane(rel, Unavailable)
    snapshot = take_snapshot(project)
    if (plan := snapshot.plan(rel)) is None:
        raise LostRace(f"no plan {rel}; it may have just been moved")
    allow_unmet = options.allow_unmet or is_stacked(snapshot, plan)
    admit(snapshot, plan, allow_assigned=options.allow_assigned, allow_unmet=allow_unmet)
    if (twin := f"{lanes.REVIEW}/{name}") in snapshot.rels(plan.key):
        raise CannotRun(f"{rel} is also at {twin}, where a run would put it; remove or rename one")
    return rel, () if options.allow_unmet else plan.header.depends_on


def is_stacked(snapshot: Snapshot, plan: Plan) -> bool:
    """Return whether the plan's branch stands on each of its unmet prerequisites."""
    if not (plan.header.depends_on and (stacks := read_stacks(snapshot.project, plan.key))):
        return False
    repo, dependencies = open_repository(snapshot.project.root), Dependencies(snapshot)
    stack = stack_of(repo, stacks, local_tip(repo, feature_branch(plan.slug)))
    unmet = set(map(key_of, dependencies.unmet(plan)))
    return bool(stack and unmet <= stack.tips.keys() and not dependencies.discarded(plan))


def _read(path: str) -> str:
    try:
        return read_text(path)
    except FileNotFoundError:
        if "/.plans/" in path:
            raise LostRace(f"{path} has just been moved") from None
        raise UnreadableFile(path, "no such file") from None


def _gate(project: Project, work: PlanBody, plan_file: str, spec_file: str | None) -> Gate:
    scope = work.scope
    if spec_file and (scope := read_scope(Outline(_read(spec_file)))) is None:
        raise UnreadableFile(spec_file, "no `## Files in scope` section; add one")
    scope = _with_grants(scope, work, None)
    specs = (os.path.realpath(file) for file in (plan_file, spec_file) if file)
    return Gate(scope, tuple(os.path.relpath(file, project.root) for file in specs))


def choose_router(
    project: Project,
    slug: str,
    run_id: str,
    settings: Settings,
    options: RunOptions,
    secrets: Secrets,
) -> Router:
    if options.registry or options.endpoint or not settings.replay:
        registry = load_optional_registry(project, options.registry, settings.agents)
        agents = _usable_agents(settings.agents, registry, options)
        slots = BudgetedSlots(Holder(run_id, project.root), Budget(project, settings, slug))
        dispatcher = Dispatcher(slots, secrets)
        return FleetRouter(
            registry, dispatcher, project.root, options.endpoint, agents, options.executors
        )
    replay = ReplayModel(project.path(settings.replay, slug), settings.replay_speed)
    if not os.path.isdir(replay.folder):
        raise AnchorError(
            f"this project replays recorded answers, and there are none in {replay.folder}\n"
            "to use a model, add .anchor/endpoints.yaml and take `replay` out of .anchor/tui.yaml"
        )
    return ReplayRouter(replay)


def _usable_agents(
    agents: tuple[Agent, ...], registry: Registry, options: RunOptions
) -> tuple[Agent, ...]:
    """Leave out agents under `--worktree`, where their edits could not be told from the user's."""
    if not (agents and options.worktree):
        return agents
    if not registry.for_role("executor") or options.endpoint in [agent.name for agent in agents]:
        raise AnchorError("an agent command works only in a run's own worktree; drop --worktree")
    return ()


def open_user_checkout(repo: Repository, folder: str | None, branch: str) -> Checkout | None:
    """Return the checkout that `--worktree` names, if the run can safely work in it."""
    other = open_repository(folder) if folder else None
    holder = checked_out_in(repo, branch)
    if holder and holder != (other and other.top) and os.path.isdir(holder):
        raise CannotRun(
            f"{branch} is checked out in {holder}: switch away there, or name it with --worktree"
        )
    if other is None:
        return None
    if other.common_dir != repo.common_dir:
        raise AnchorError(f"{folder} is not a checkout of the repository at {repo.top}")
    checkout = Checkout(other.seen_from(repo.prefix), is_users=True)
    if checkout.is_sparse:
        raise AnchorError(
            f"{other.top} is a sparse checkout, and lacks files: leave out --worktree"
        )
    status = checkout.status()
    if dirty := {*status.staged, *status.modified}:
        raise AnchorError(
            f"uncommitted changes in {other.top}: {list_paths(dirty)}\n"
            "commit or stash them, or leave out --worktree"
        )
    return checkout
