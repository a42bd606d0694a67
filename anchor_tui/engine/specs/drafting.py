"""Have the planner write a draft from an idea, or revise one."""

import asyncio
import difflib
import itertools
import json
import os
import re
from dataclasses import asdict, dataclass

from anchor_tui.engine.doctrine.library import system_prompt
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.replies import whole_text
from anchor_tui.engine.files import MAX_TEXT_BYTES, read_bytes, remove_file, replace_file
from anchor_tui.engine.fleet.dispatch import OnNotice
from anchor_tui.engine.fleet.messages import Message, Request
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.fleet.roles import tiers_serving
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.journal.calls import dispatcher_for
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.dependencies import Dependencies, leads_to, waits_by_key
from anchor_tui.engine.plans.drafts import Draft, draft_text, file_draft, slugify
from anchor_tui.engine.plans.edit import Splice, splice_file
from anchor_tui.engine.plans.lanes import REVISE, is_plan_name, key_of
from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.lint import refuse_foreign_layout
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.planner import planner_messages, read_plan
from anchor_tui.engine.specs.filing import digest
from anchor_tui.engine.specs.manager import with_dependencies
from anchor_tui.engine.specs.split import Planner
from anchor_tui.engine.text import literal, one_line

_MAX_TITLE = 80
_MAX_KEPT_REPLY = 50_000
_NUMBERED_SLUG = 44  # leaves room for a number
_STATE_LINE = re.compile(r"^[-*+ ]*(?:\*\*)?(?:lane|status)(?:\*\*)?:.*\n", re.I | re.M)
_UNPLANNED = "TODO(owner): the planner wrote no plan; what are the steps and their checks?"

_INSTRUCTION = (
    "Revise the plan as the notes ask, and do none of the work. Keep every other line as it is. "
    "Reply with the whole plan, starting with its title."
)


@dataclass(frozen=True)
class Drafted:
    rel: str
    failure: str = ""  # why the draft holds only the idea


async def draft_from_idea(
    project: Project,
    registry: Registry,
    idea: str,
    *,
    slug: str | None = None,
    private: bool = True,
    on_notice: OnNotice = lambda _: None,
) -> Drafted:
    """Have the planner write a draft from an idea.

    This blocks on files and git, so do not run it in the app's event loop.
    """
    tiers = tiers_serving(registry, "planner")
    refuse_foreign_layout(project)
    idea = literal(idea).strip()
    title = one_line(idea)[:_MAX_TITLE].rstrip()
    request = Request(planner_messages(project, idea, "", registry), thinking=True)

    def save(plan: str) -> str:
        text = f"{plan}\n## Original idea\n{fenced(idea)}\n"
        name = _free_slug(project, slug or title)
        return file_draft(project, title, text, slug=name, private=private, with_doubts=True)

    said = ""
    try:
        dispatcher = dispatcher_for(project, "plan new", "planner")
        reply = (await dispatcher.ask(tiers, request, on_notice=on_notice)).reply
        said = reply.text
        plan = read_plan(whole_text(reply))
    except asyncio.CancelledError:
        save(_unplanned(title, idea, ""))
        raise
    except AnchorError as error:
        return Drafted(save(_unplanned(title, idea, said)), str(error))
    return Drafted(save(_tidied(plan, title)))


def _tidied(plan: str, title: str) -> str:
    """Give the draft a real title, and remove any status field: its folder is its status."""
    head, mark, body = f"\n{plan}".partition("\n## ")
    head = _STATE_LINE.sub("", head + "\n").strip()
    stated = parse_header(plan, "").title.removeprefix("Plan:").strip()
    if not stated or stated.startswith("<"):
        fields = re.sub(r"\A# .*", "", head).strip()
        head = f"# Plan: {title}\n\n{fields}".strip()
    return f"{head}\n{mark}{body}"


def _unplanned(title: str, idea: str, said: str) -> str:
    text = f"{draft_text(Draft(title, idea))}\n## Open questions\n{_UNPLANNED}\n"
    kept = literal(said[:_MAX_KEPT_REPLY]).strip()
    return f"{text}\n## What the planner said\n{fenced(kept)}\n" if kept else text


def _free_slug(project: Project, words: str) -> str:
    slug = slugify(words)
    slug = slug if is_plan_name(f"{slug}.md") else "idea"
    snapshot = Snapshot(project)
    numbered = (f"{slug[:_NUMBERED_SLUG].rstrip('-')}-{n}" for n in itertools.count(2))
    return next(s for s in itertools.chain([slug], numbered) if not snapshot.rels(key_of(s)))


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
    """Ask for a revision without changing the plan.

    The proposal is saved for `proposed_revision`.
    """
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
    """Return the last proposal for these notes, so that exactly what was shown is applied."""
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
    """Remove any new dependency that is unknown or would make a cycle."""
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
