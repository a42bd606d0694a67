"""The planner's rewrite of a draft: a diff, applied only to the text it was made from."""

import difflib
import json
import os
from dataclasses import asdict, dataclass

from anchor_tui.engine.doctrine.library import system_prompt
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import MAX_TEXT_BYTES, read_bytes, remove_file, replace_file
from anchor_tui.engine.fleet.dispatch import OnNotice
from anchor_tui.engine.fleet.messages import Message
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.graph import leads_to, waits_by_key
from anchor_tui.engine.plans.lanes import REVISE, key_of
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.snapshot import Snapshot
from anchor_tui.engine.plans.splice import Splice, splice_file
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.prompting.planner import read_plan
from anchor_tui.engine.specs.manager import with_dependencies
from anchor_tui.engine.specs.record import digest
from anchor_tui.engine.specs.split import Planner

_INSTRUCTION = (
    "Revise the plan as the notes ask, and do none of the work. Keep every other line as it is. "
    "Reply with the whole plan, starting with its title."
)


@dataclass(frozen=True)
class Revision:
    rel: str
    notes: str
    before: str
    after: str

    @property
    def diff(self) -> str:
        """A git patch; empty if the planner changed nothing."""
        old, new = (text.removesuffix("\n").split("\n") for text in (self.before, self.after))
        names = f"a/.plans/{self.rel}", f"b/.plans/{self.rel}"
        lines = list(difflib.unified_diff(old, new, *names, lineterm=""))
        return "\n".join([f"diff --git {' '.join(names)}", *lines, ""]) if lines else ""


async def propose_revision(
    project: Project,
    registry: Registry,
    plan: Plan,
    notes: str,
    on_notice: OnNotice = lambda _: None,
) -> Revision:
    """Leaves the plan alone. The proposal is kept for `proposed_revision`."""
    REVISE.require(plan.rel)
    before = Snapshot(project).text(plan)
    question = f"PLAN\n{fenced(before, 'markdown')}\n\nNOTES\n{notes}\n\n{_INSTRUCTION}"
    messages = [Message("system", system_prompt(project)), Message("user", question)]
    reply = await Planner(project, registry, "plan revise", on_notice).ask(messages)
    after = _soundly_linked(Snapshot(project), plan, read_plan(reply))
    revision = Revision(plan.rel, notes, before, after)
    exclude_our_files(project.root)
    replace_file(_kept_at(project, plan.rel), json.dumps(asdict(revision)).encode())
    return revision


def proposed_revision(project: Project, plan: Plan, notes: str) -> Revision | None:
    """The last proposal for these notes, so that what is applied is what was shown."""
    try:
        revision = Revision(
            **json.loads(read_bytes(_kept_at(project, plan.rel), 16 * MAX_TEXT_BYTES))
        )
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return revision if revision.notes == notes else None


def apply_revision(project: Project, revision: Revision) -> None:
    stale = AnchorError(f"{revision.rel} has changed or moved since that diff; ask for a new one")

    def choose(text: str) -> Splice:
        if text != revision.before:
            raise stale
        after = revision.after
        start = _shared_start(text, after)
        tail = _shared_start(text[start:][::-1], after[start:][::-1])
        return Splice(start, len(text) - tail, after[start : len(after) - tail])

    with locked_tree(project):
        try:
            splice_file(os.path.join(project.plans, revision.rel), choose)
        except FileNotFoundError:
            raise stale from None
    remove_file(_kept_at(project, revision.rel))


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are no paths)


def _soundly_linked(snapshot: Snapshot, plan: Plan, text: str) -> str:
    """Without any new dependency that is unknown or closes a cycle."""
    header, dependencies = parse_header(text, plan.name), Dependencies(snapshot)
    waits = waits_by_key(snapshot)
    sound = [
        slug
        for slug in header.depends_on
        if slug in plan.header.depends_on
        or (dependencies.whereabouts(slug) and not leads_to(waits, key_of(slug), plan.key))
    ]
    return text if len(sound) == len(header.depends_on) else with_dependencies(text, sound)


def _kept_at(project: Project, rel: str) -> str:
    return os.path.join(project.records, "specs/revisions", f"{digest(rel)}.json")
