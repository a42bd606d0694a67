"""Whether the commit that new work would start from passes the project's `verify`."""

import contextlib
import json
from typing import NamedTuple

from anchor_tui.engine.config import SETTINGS_FILE
from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import read_bytes, remove_file, replace_file
from anchor_tui.engine.git.branches import find_base
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.journal.events import CheckEnded
from anchor_tui.engine.journal.reader import JournalReader
from anchor_tui.engine.plans.discard import Discarder
from anchor_tui.engine.plans.drafts import Draft, draft_text, file_draft
from anchor_tui.engine.plans.lanes import COMPLETED, OPEN_LANES
from anchor_tui.engine.plans.scan import Snapshot, take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.merge import Merge, TrialMerge, scratch_worktree
from anchor_tui.engine.review.record import LandingFailed, record_id
from anchor_tui.engine.supervisor.control import supervisor_file

REPAIR = "repair-integration-"  # the prefix of a repair plan's slug
_RECORD = ".integration"  # no plan has this key
_DRAFTED = "repair.json"


class IntegrationCheck(NamedTuple):
    branch: str
    commit: str
    command: str


def check_for(repo: Repository, command: str) -> IntegrationCheck:
    base = find_base(repo)
    return IntegrationCheck(base.integration.name, base.commit, command)


def has_passed(snapshot: Snapshot, subject: IntegrationCheck) -> bool:
    """Return whether the commit is known to pass.

    Failures are not remembered, so a new supervisor tries a flaky test again.
    """
    with contextlib.suppress(FileNotFoundError, UnreadableFile):
        if (
            read_bytes(supervisor_file(snapshot.project, "passed.json"))
            == json.dumps(subject).encode()
        ):
            return True
    # A landing has just run the command on this commit, so its dependents need not wait.
    landed = next((e.key for e in reversed(snapshot.events) if e.target == COMPLETED), None)
    record = JournalReader(snapshot.project, record_id(landed)).read() if landed else []
    checks = [
        event
        for event in record
        if isinstance(event, CheckEnded)
        and (event.command, event.tree) == (subject.command, f"{subject.commit}^{{tree}}")
    ]
    return bool(checks) and not checks[-1].failure


async def check(project: Project, repo: Repository, subject: IntegrationCheck) -> str:
    """Run `verify` on the commit.

    If it fails, draft a repair plan and return why no work may start.
    """
    branch, commit, command = subject
    trial = TrialMerge(project, repo, _RECORD, Merge(branch, commit, branch, "", (command,)), None)
    try:
        with scratch_worktree(project, repo, commit, _RECORD) as checkout:
            await trial.check(checkout)
    except LandingFailed as failed:
        slug = _draft_repair(project, subject, failed.failure.output)
        ways = f"mend it, promote and land {slug}, or narrow `verify` in {SETTINGS_FILE}"
        return f"{branch} fails `{command}` at {commit[:7]}; {ways}"
    replace_file(supervisor_file(project, "passed.json"), json.dumps(subject).encode())
    return ""


def _draft_repair(project: Project, subject: IntegrationCheck, output: str) -> str:
    snapshot, (branch, commit, command) = take_snapshot(project), subject
    slug = REPAIR + commit[:7]
    open_repairs = [p.slug for p in snapshot.plans(OPEN_LANES) if p.key.startswith(REPAIR)]
    if open_repairs or snapshot.rels(slug):
        return next(iter(open_repairs), slug)
    title = f"Make the project's check pass on {branch}"
    goal = (
        f"The project's `verify` fails on {branch} at {commit[:7]}. Mend the cause, not the check."
    )
    # A command of several lines does not fit in a table cell. It runs after the last step anyway.
    draft = Draft(title, goal, "P1", "high", verify="" if "\n" in command else command)
    quoted = "".join(f"    > {line}\n" for line in output.replace("<!--", "<! --").splitlines())
    evidence = f"\n## Constraints\nThe check's output:\n\n{quoted}" if quoted else ""
    rel = file_draft(project, title, text := draft_text(draft) + evidence, slug=slug)
    replace_file(supervisor_file(project, _DRAFTED), json.dumps([rel, text]).encode())
    return slug


def withdraw_repair(project: Project) -> None:
    """Delete our repair draft now that `verify` passes, unless a person has edited or moved it."""
    with contextlib.suppress(FileNotFoundError, AnchorError, ValueError, TypeError):
        rel, text = json.loads(read_bytes(record := supervisor_file(project, _DRAFTED)))
        remove_file(record)
        if read_bytes(project.path(".plans", rel)) == text.encode():
            Discarder(project, "up").discard(rel, "the project's check no longer fails")
