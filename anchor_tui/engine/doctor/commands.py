"""Check the sandbox, and try the project's own commands in a confined worktree."""

import asyncio
import os
import re
from collections.abc import Iterator

from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.denials import HOW_TO_SUPPLY
from anchor_tui.engine.commands.hooks.files import PRE_COMMIT, find_hooks
from anchor_tui.engine.commands.hooks.runner import HookRefused, HookRunner, Proposal
from anchor_tui.engine.commands.installed import is_vacant
from anchor_tui.engine.commands.mechanism import (
    VARIABLE,
    NoSandbox,
    choose_mechanism,
    what_stays_open,
)
from anchor_tui.engine.commands.worktree import CommandOutcome, EnvironmentFault, WorktreeRunner
from anchor_tui.engine.config import (
    OFF,
    SETTINGS_FILE,
    SandboxSettings,
    Settings,
    full_path,
    load_settings,
)
from anchor_tui.engine.doctor.diagnosis import Diagnosis
from anchor_tui.engine.git.branches import feature_branch
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.diff import changed_paths, uncommitted_paths
from anchor_tui.engine.git.pool import pool_folder, pooled_checkout
from anchor_tui.engine.git.repository import (
    Repository,
    open_repository,
    refuse_git_crypt,
    untracked_entries,
)
from anchor_tui.engine.git.signing import CannotSign, is_set_to_sign, require_can_sign
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.project import OWN_TOP_LEVEL, Project
from anchor_tui.engine.secrets import is_secret_name, secrets_of
from anchor_tui.engine.suggestions import suggest_commands
from anchor_tui.engine.text import list_paths, one_line
from anchor_tui.engine.verification.checklist import checklist_of
from anchor_tui.engine.verification.runners import read_report

_OUTPUT_CHARACTERS = 300
_SET_BY_THE_RUNNER = ("HOME", "TMPDIR", "PWD", "OLDPWD", "SHLVL")


async def sandbox_row(sandbox: SandboxSettings) -> Diagnosis:
    """Describe the sandbox mechanism and its gaps, for `doctor` and the fleet page."""
    try:
        mechanism = await choose_mechanism(sandbox)
    except NoSandbox as error:
        return Diagnosis("sandbox", "fail", *str(error).split("\n", 1))
    if mechanism == OFF:
        fix = f"take `sandbox: off` out of {SETTINGS_FILE}, or unset ${VARIABLE}"
        return Diagnosis("sandbox", "warn", "off; checks and agents can do all that you can", fix)
    limits = what_stays_open(mechanism)
    return Diagnosis("sandbox", "ok", f"{mechanism}; it cannot stop a command from {limits}")


def check_sandbox(project: Project) -> Iterator[Diagnosis]:
    sandbox = load_settings(project).sandbox
    yield asyncio.run(sandbox_row(sandbox))
    if sandbox.mechanism != OFF and (widened := list(sandbox.requests(project.root))):
        yield Diagnosis("sandbox", "ok", f"the settings add: {'; '.join(widened)}")
    for path in (*sandbox.read, *sandbox.write, *sandbox.sockets):
        if not os.path.exists(full_path(project.root, path)):
            fix = f"create it, or correct `sandbox` in {SETTINGS_FILE}"
            yield Diagnosis("sandbox", "warn", f"{one_line(path)} does not exist", fix)


def check_worktree(project: Project) -> Iterator[Diagnosis]:
    """Try signing, `setup`, the pre-commit hook, `verify` and `test`, as a run would."""
    settings, repo = load_settings(project), open_repository(project.root)
    refuse_git_crypt(repo)
    base, pool = find_base(project, repo).commit, pool_folder(project, settings.worktrees_dir)
    with pooled_checkout(project, pool, repo, base, lambda _: None) as checkout:
        checkout.start(base, "", None)
        if is_set_to_sign(repo):
            yield _try_signing(repo, checkout)
        try:
            yield from asyncio.run(_try_commands(project, repo, settings, checkout))
        finally:
            checkout.reset()


def _try_signing(repo: Repository, checkout: Checkout) -> Diagnosis:
    try:
        require_can_sign(repo, checkout.head, checkout.identity)
    except CannotSign as error:
        return Diagnosis("worktree", "fail", *str(error).split("\n", 1))
    return Diagnosis("worktree", "ok", "commits can be signed with no prompt")


async def _try_hook(hooks: HookRunner) -> Diagnosis:
    head = hooks.checkout.head
    try:
        await hooks.judge_files(Proposal(tree_of(hooks.repo, head), head))
    except HookRefused as refusal:
        detail = f"{refusal}: {one_line(refusal.outcome.result.output)[-_OUTPUT_CHARACTERS:]}"
        if obstacles := refusal.obstacles:
            return Diagnosis("worktree", "fail", detail, one_line("; ".join(sorted(obstacles))))
        return Diagnosis("worktree", "warn", detail, "see whether it passes in your checkout")
    return Diagnosis("worktree", "ok", "the pre-commit hook passed with nothing staged")


async def _try_commands(
    project: Project, repo: Repository, settings: Settings, checkout: Checkout
) -> list[Diagnosis]:
    mechanism = await choose_mechanism(settings.sandbox)
    runner = WorktreeRunner(checkout, project.root, settings, secrets_of(project), mechanism)
    try:
        await runner.prepare(repeat_setup=True)
    except EnvironmentFault as fault:
        cause, _, rest = str(fault).partition(": ")
        return [Diagnosis("worktree", "fail", cause, one_line(rest.replace("\n", "; ", 1)))]
    rows = [Diagnosis("worktree", "ok", "`setup` passed")] if settings.setup else []
    rows.append(
        Diagnosis("worktree", "ok", f"it borrows {list_paths(runner.borrowed) or 'nothing'}")
    )
    if (hooks := find_hooks(repo)) and hooks.may_have(PRE_COMMIT):
        branch = feature_branch("doctor")
        rows.append(
            await _try_hook(HookRunner(project, runner, hooks, settings, branch, checkout.head))
        )
    if not (commands := checklist_of(None, settings).of_project):
        fix = f"add the project's test command as `test` in {SETTINGS_FILE}"
        if suggested := suggest_commands(project).get("test"):
            fix += f", perhaps `{suggested.command}`"
        return [*rows, Diagnosis("worktree", "warn", "there is no `verify` or `test` to try", fix)]
    return [*rows, *[await _try_command(repo, runner, command) for command in commands]]


async def _try_command(repo: Repository, runner: WorktreeRunner, command: str) -> Diagnosis:
    outcome = await runner.check(command)
    result, name = outcome.result, f"`{one_line(command)}`"
    if not result.failure:
        detail = f"{name} passed at {runner.checkout.head[:7]} in {result.seconds:.1f} s"
        return Diagnosis("worktree", "ok", detail)
    detail = f"{name} {result.failure}: {one_line(result.output)[-_OUTPUT_CHARACTERS:]}"
    report = read_report(result.whole_output, command)
    # Runs go on when the runner names the few tests that fail.
    is_partial = report and report.passed and report.failures and report.names_all_failures
    fix = await _difference(repo, runner, outcome)
    return Diagnosis("worktree", "warn" if is_partial else "fail", detail, fix)


async def _difference(repo: Repository, runner: WorktreeRunner, failed: CommandOutcome) -> str:
    """Find what the worktree lacks, from the command's output or else by experiment."""
    if causes := [denial.text for denial in failed.denials]:
        return "; ".join(causes)
    command, checkout = failed.result.command, runner.checkout

    given = runner.variables(Access())
    withheld = [name for name in _mentioned_variables(checkout, command) if name not in given]
    harmless = [name for name in withheld if not is_secret_name(name)]
    checkout.reset()
    if harmless and not (await runner.check(command, Access(passed=harmless))).result.failure:
        return f"it passes with your variables; add `sandbox: {{env: [{', '.join(harmless)}]}}`"
    differences = []
    if extra := _only_in_checkout(repo, checkout):
        differences.append(f"only your checkout has {list_paths(extra)}: {HOW_TO_SUPPLY}")
    # Only the sandbox keeps the command from writing through these links.
    if extra and runner.is_confined:
        checkout.reset()
        sources = [os.path.join(repo.top, path) for path in extra]
        for source, path in zip(sources, extra, strict=True):
            if is_vacant(link := os.path.join(checkout.top, path)):
                os.symlink(source, link)
        again = await runner.check(command, Access(read=sources))
        if not again.result.failure:
            return f"it passes with your files; {differences[0]}"
        differences += [f"with those, {denial.text}" for denial in again.denials]
    head = git(repo.top, "rev-parse", "HEAD")
    changed = {*uncommitted_paths(repo), *changed_paths(repo, checkout.head, head)}
    if changed := {path for path in changed if path.split("/")[0] not in OWN_TOP_LEVEL} - set(
        extra
    ):
        differences.append(f"your checkout differs from that commit in {list_paths(changed)}")
    if withheld:
        differences.append(f"it gets {list_paths(withheld)} only if `sandbox.env` names them")
    return "; ".join(differences) or "no difference from your checkout was found; try it there"


def _mentioned_variables(checkout: Checkout, command: str) -> list[str]:
    """Return the user's variables that the command or a tracked file names."""
    names = [name for name in os.environ if len(name) > 2 and name not in _SET_BY_THE_RUNNER]
    patterns = (part for name in names for part in ("-e", name))
    found = (try_git(checkout.root, "grep", "-hoIwF", *patterns) or "").split()
    return sorted(set(names).intersection([*found, *re.findall(r"\w+", command)]))


def _only_in_checkout(repo: Repository, checkout: Checkout) -> list[str]:
    """Return the untracked and ignored files and build output, relative to the repository's top."""
    paths = (os.path.relpath(path, repo.top) for path in untracked_entries(repo.top))
    return [
        path
        for path in paths
        if os.path.basename(path) not in (*OWN_TOP_LEVEL, "__pycache__", "target")
        and not path.endswith("_cache")
        and "/.plans/" not in f"/{path}"
        and is_vacant(os.path.join(checkout.top, path))
    ]
