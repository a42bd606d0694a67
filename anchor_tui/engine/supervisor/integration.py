"""Whether the commit that new work would start from passes the project's `verify` and `test`."""

import contextlib
import json
from dataclasses import replace
from typing import NamedTuple

from anchor_tui.engine.commands.worktree import EnvironmentFault
from anchor_tui.engine.config import SETTINGS_FILE, Settings, load_settings
from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import read_bytes, remove_file, replace_file
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trunk import find_base
from anchor_tui.engine.plans.discard import Discarder
from anchor_tui.engine.plans.drafts import Draft, draft_text, file_draft
from anchor_tui.engine.plans.lanes import OPEN_LANES
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.merge import prepared_runner, scratch_worktree
from anchor_tui.engine.review.record import open_record
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.supervisor.control import supervisor_file
from anchor_tui.engine.verification.checklist import checklist_of

REPAIR = "repair-integration-"  # the prefix of a repair plan's slug
_RECORD = ".integration"  # no plan has this key


class IntegrationCheck(NamedTuple):
    branch: str
    commit: str
    commands: tuple[str, ...]


def check_for(project: Project, repo: Repository, settings: Settings) -> IntegrationCheck | None:
    if not (commands := checklist_of(None, settings).of_project):
        return None
    base = find_base(project, repo)
    return IntegrationCheck(base.integration.name, base.commit, tuple(commands))


def has_passed(project: Project, subject: IntegrationCheck) -> bool:
    """Return whether the commit is known to pass.

    Failures are not remembered, so a new supervisor tries a flaky test again.
    """
    try:
        return read_bytes(supervisor_file(project, "passed.json")) == json.dumps(subject).encode()
    except (FileNotFoundError, UnreadableFile):
        return False


async def check(project: Project, repo: Repository, subject: IntegrationCheck) -> str:
    """Run the project's commands on the commit, unless a landing or a run just has.

    Tests that the runner names may fail. For any other failure, draft a repair plan and return why
    no work may start.
    """
    branch, commit, commands = subject
    settings, journal = load_settings(project), open_record(project, _RECORD)
    with scratch_worktree(project, repo, commit, _RECORD) as checkout:
        runner = await prepared_runner(project, checkout, settings, journal)
        checker = Checker(project, runner, journal, settings, checklist_of(None, settings), commit)
        for command in commands:
            run = await checker.baseline(command)
            # Only a run can tell whether its plan is to make the module that is missing.
            if not replace(run, lacks_dependency=False).is_broken:
                continue
            if refusals := "\n".join(run.refusals):
                raise EnvironmentFault(f"`{command}` fails on the untouched base: {refusals}")
            slug = _draft_repair(project, branch, commit, command, run.output)
            setting = "verify" if command == settings.verify else "test"
            ways = f"mend it, promote and land {slug}, or narrow `{setting}` in {SETTINGS_FILE}"
            return f"{branch} fails `{command}` at {commit[:7]}; {ways}"
    replace_file(supervisor_file(project, "passed.json"), json.dumps(subject).encode())
    return ""


def _draft_repair(project: Project, branch: str, commit: str, command: str, output: str) -> str:
    snapshot = take_snapshot(project)
    slug = REPAIR + commit[:7]
    open_repairs = [p.slug for p in snapshot.plans(OPEN_LANES) if p.key.startswith(REPAIR)]
    if open_repairs or snapshot.rels(slug):
        return next(iter(open_repairs), slug)
    title = f"Make the project's check pass on {branch}"
    goal = (
        f"The project's `verify` or `test` fails on {branch} at {commit[:7]}. "
        "Mend the cause, not the check."
    )
    # A command of several lines does not fit in a table cell. It runs after the last step anyway.
    draft = Draft(title, goal, "P1", "high", verify="" if "\n" in command else command)
    quoted = "".join(f"    > {line}\n" for line in output.replace("<!--", "<! --").splitlines())
    evidence = f"\n## Constraints\nThe check's output:\n\n{quoted}" if quoted else ""
    rel = file_draft(project, title, text := draft_text(draft) + evidence, slug=slug)
    replace_file(project.repair_record, json.dumps([rel, text]).encode())
    return slug


def withdraw_repair(project: Project) -> None:
    """Delete our repair draft now that `verify` passes, unless a person has edited or moved it."""
    with contextlib.suppress(FileNotFoundError, AnchorError, ValueError, TypeError):
        rel, text = json.loads(read_bytes(record := project.repair_record))
        remove_file(record)
        if read_bytes(project.path(".plans", rel)) == text.encode():
            Discarder(project, "up").discard(rel, "the project's check no longer fails")
