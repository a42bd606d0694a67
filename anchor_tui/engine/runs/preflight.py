"""Everything that could waste a run, checked before the claim. Nothing here writes."""

import hashlib
import os
from dataclasses import dataclass, replace

from anchor_tui.engine.agent_settings import Agent
from anchor_tui.engine.commands.mechanism import choose_mechanism
from anchor_tui.engine.errors import AnchorError, Unavailable, UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.fleet.agents import registry_beside
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.fleet.slots import Holder
from anchor_tui.engine.git.base import Base, find_base, uncommitted_paths
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.pool import pool_folder, require_outside
from anchor_tui.engine.git.repository import (
    Repository,
    feature_branch,
    open_repository,
)
from anchor_tui.engine.git.room import require_space, require_writable
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.authoring import slugify
from anchor_tui.engine.plans.leases import read_lease
from anchor_tui.engine.plans.scope import read_scope
from anchor_tui.engine.plans.snapshot import take_snapshot
from anchor_tui.engine.plans.steps import Work, read_work
from anchor_tui.engine.plans.triage import LostRace, admit
from anchor_tui.engine.project import Project, user_dir
from anchor_tui.engine.runs.commits import passed_steps
from anchor_tui.engine.runs.footing import (
    FalseStart,
    borrow,
    refuse_false_base,
    refuse_merged_work,
    refuse_missing_dependencies,
    refuse_uncommitted_checks,
    starting_point,
)
from anchor_tui.engine.runs.gates import Gate
from anchor_tui.engine.runs.job import Job
from anchor_tui.engine.runs.options import RunOptions, check_options
from anchor_tui.engine.runs.record.follow import run_ids
from anchor_tui.engine.runs.record.journal import new_run_id
from anchor_tui.engine.runs.rounds import delivered_by_others, review_steps
from anchor_tui.engine.runs.work.answerers import Replay
from anchor_tui.engine.runs.work.crew import Crew, Fleet, Recorded
from anchor_tui.engine.secrets import Secrets, secrets_of
from anchor_tui.engine.settings import Settings, load_settings

_MOST_STEPS = 500


@dataclass(frozen=True, slots=True)
class Prepared:
    run_id: str
    job: Job
    crew: Crew
    repo: Repository
    pool: str
    base: Base
    borrowed: Checkout | None
    plan_file: str  # empty, like the text and the job's steps, until a goal has been planned
    plan_text: str
    rel: str | None  # None for a goal, or a plan file outside `.plans/`


async def prepare(project: Project, plan: str, options: RunOptions) -> Prepared:
    """`plan` is a rel or an absolute path. It is empty if the options hold a goal."""
    check_options(options)
    goal = options.goal
    path = "" if goal else _follow_claim(project, os.path.join(project.plans, plan))
    rel, depends_on = (None, ()) if goal else _admit(project, path, options)
    text = "" if goal else _read(path)
    work = read_work(text)
    if not goal:
        _require_steps(work, plan)
    settings = load_settings(project)
    gate = _gate(project, work, path, options.scope_spec)
    context = _read(options.context).strip() if options.context else ""
    repo = open_repository(project.root)
    delivery = [os.path.join(project.plans, lanes.REVIEW)] if rel else []
    require_outside(pool := pool_folder(project, settings.worktrees_dir), repo)
    require_writable(project.runs, pool, repo.common_dir, *delivery)
    require_writable(user_dir("STATE", ".local/state"))  # where the slots are
    require_space(repo.top)
    base = find_base(repo)
    uncommitted = uncommitted_paths(repo)
    refuse_false_base(repo, base, work, gate, uncommitted)
    name = f"{_goal_slug(goal)}.md" if goal else os.path.basename(path)
    slug = lanes.slug_of(name)
    branch, run_id = feature_branch(slug), new_run_id(slug, *run_ids(project)[-1:])
    borrowed = borrow(repo, options.worktree, branch)
    tip, start, fork = starting_point(repo, base, branch)
    steps = work.steps + review_steps(work, settings.verify)
    passed = passed_steps(repo, slug, steps, branch, f"{fork}..{start}")
    passed |= delivered_by_others(repo, work, steps, passed, f"{fork}..{start}")
    secrets = secrets_of(project, options.registry)
    crew = choose_crew(project, slug, run_id, settings, options, secrets)
    if options.cluster is None:  # A node chooses its own.
        await choose_mechanism(settings.sandbox)
    await crew.require_executor()
    if goal:
        await crew.find("planner")
    job = Job(
        slug=slug,
        private=lanes.is_private(name),
        work=work,
        steps=steps,
        passed=passed,
        gate=gate,
        branch=branch,
        branch_tip=tip,
        start=start,
        base=fork,
        verify=(options.verify or "").strip() or None,
        hold_on_fail=options.hold_on_fail,
        settings=settings,
        secrets=secrets,
        goal=goal,
        context=secrets.hide(context),
        insist=options.insist,
        max_respawns=options.max_respawns,
    )
    refuse_merged_work(repo, base, job)
    refuse_missing_dependencies(repo, base, job, depends_on)
    if not borrowed:
        refuse_uncommitted_checks(repo, job, uncommitted)
    return Prepared(run_id, job, crew, repo, pool, base, borrowed, path, text, rel)


def with_plan(prepared: Prepared, path: str, text: str) -> Prepared:
    """Take on the planner's plan. No person has read it, so its commands count as prose."""
    job, work = prepared.job, read_work(text)
    _require_steps(work, path)
    steps = tuple(
        replace(step, check=None, criterion=step.criterion or step.check or "", done=False)
        for step in work.steps
    )
    gate = job.gate if job.gate.scope else replace(job.gate, scope=work.scope)
    refuse_false_base(prepared.repo, prepared.base, work, gate, uncommitted_paths(prepared.repo))
    passed = passed_steps(prepared.repo, job.slug, steps, job.branch, f"{job.base}..{job.start}")
    job = replace(job, work=work, steps=steps, passed=passed, gate=gate, context="")
    return replace(prepared, job=job, plan_file=path, plan_text=text)


def _goal_slug(goal: str) -> str:
    """The digest keeps a goal off the branch of any plan or other goal."""
    digest = hashlib.sha256(os.fsencode(goal)).hexdigest()[:6]
    return "-".join(filter(None, [slugify(goal), digest]))


def _require_steps(work: Work, plan: str) -> None:
    if not work.steps:
        raise Unavailable(f"{plan}: no steps; put a table or a numbered list under `## Steps`")
    if len(work.steps) > _MOST_STEPS:
        raise Unavailable(f"{plan}: more than the limit of {_MOST_STEPS} steps; split the plan")


def _follow_claim(project: Project, path: str) -> str:
    """The command that started a run also resumes it, though its claim has moved the plan."""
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
    """The plan's rel, if it has one, and the plans whose work it needs."""
    folder, name = os.path.split(path)
    plans = os.path.realpath(project.plans)
    if not os.path.realpath(folder).startswith(plans + "/"):
        if "/.plans/" in os.path.realpath(path):
            raise Unavailable(f"{path} is not in a lane of {project.plans}")
        return None, ()
    rel = os.path.relpath(os.path.join(os.path.realpath(folder), name), plans)
    if lanes.split_rel(rel)[0] not in (*lanes.READY, lanes.IN_PROGRESS):
        raise Unavailable(f"{rel} is not ready; only ready and in-progress plans run")
    snapshot = take_snapshot(project)
    if (plan := snapshot.plan(rel)) is None:
        raise LostRace(f"no plan {rel}; it may have just been moved")
    admit(snapshot, plan, allow_assigned=options.allow_assigned, allow_unmet=options.allow_unmet)
    if (twin := f"{lanes.REVIEW}/{name}") in snapshot.rels(plan.key):
        raise FalseStart(f"{rel} is also at {twin}, where a run would put it; remove or rename one")
    return rel, () if options.allow_unmet else plan.header.depends_on


def _read(path: str) -> str:
    try:
        return read_text(path)
    except FileNotFoundError:
        if "/.plans/" in path:
            raise LostRace(f"{path} has just been moved") from None
        raise UnreadableFile(path, "no such file") from None


def _gate(project: Project, work: Work, plan_file: str, spec_file: str | None) -> Gate:
    scope = work.scope
    if spec_file and (scope := read_scope(Outline(_read(spec_file)))) is None:
        raise UnreadableFile(spec_file, "no `## Files in scope` section; add one")
    specs = (os.path.realpath(file) for file in (plan_file, spec_file) if file)
    return Gate(scope, tuple(os.path.relpath(spec, project.root) for spec in specs))


def choose_crew(
    project: Project,
    slug: str,
    run_id: str,
    settings: Settings,
    options: RunOptions,
    secrets: Secrets,
) -> Crew:
    if options.registry or options.endpoint or not settings.replay:
        registry = registry_beside(project, options.registry, settings.agents)
        agents = _usable_agents(settings.agents, registry, options)
        dispatcher = Dispatcher(Holder(run_id, project.root), secrets)
        return Fleet(
            registry, dispatcher, project.root, options.endpoint, agents, options.executors
        )
    replay = Replay(project.path(settings.replay, slug), settings.replay_speed)
    if not os.path.isdir(replay.folder):
        raise AnchorError(
            f"this project replays recorded answers, and there are none in {replay.folder}\n"
            "to use a model, add .anchor/endpoints.yaml and take `replay` out of .anchor/tui.yaml"
        )
    return Recorded(replay)


def _usable_agents(
    agents: tuple[Agent, ...], registry: Registry, options: RunOptions
) -> tuple[Agent, ...]:
    """In a person's checkout, an agent's edits could not be told from theirs, nor undone safely."""
    if not (agents and options.worktree):
        return agents
    if not registry.for_role("executor") or options.endpoint in [agent.name for agent in agents]:
        raise AnchorError("an agent command works only in a run's own worktree; drop --worktree")
    return ()
