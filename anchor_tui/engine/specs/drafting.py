"""From a rough idea to a draft. Whatever the planner says, the idea is saved, as a draft."""

import asyncio
import itertools
import re
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.dispatch import OnNotice, dispatcher_for
from anchor_tui.engine.fleet.ladder import serving
from anchor_tui.engine.fleet.messages import Request
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.authoring import Draft, draft_text, file_draft, slugify
from anchor_tui.engine.plans.lanes import is_plan_name, key_of
from anchor_tui.engine.plans.lint import refuse_foreign_layout
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.snapshot import Snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.prompting.planner import planner_messages, read_plan
from anchor_tui.engine.runs.replies.documents import whole_text
from anchor_tui.engine.text import literal, one_line

_MAX_TOKENS = 8192
_MAX_TITLE = 80
_MAX_KEPT_REPLY = 50_000
_NUMBERED_SLUG = 44  # leaves room for a number
_STATE_LINE = re.compile(r"^[-*+ ]*(?:\*\*)?(?:lane|status)(?:\*\*)?:.*\n", re.I | re.M)
_UNPLANNED = "TODO(owner): the planner wrote no plan; what are the steps and their checks?"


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
    """This blocks on files and git, so give it an event loop of its own or a command's."""
    tiers = serving(registry, "planner")
    refuse_foreign_layout(project)
    idea = literal(idea).strip()
    title = one_line(idea)[:_MAX_TITLE].rstrip()
    request = Request(planner_messages(project, idea, "", registry), _MAX_TOKENS, thinking=True)

    def save(plan: str) -> str:
        text = f"{plan}\n## Original idea\n{fenced(idea)}\n"
        name = _free_slug(project, slug or title)
        return file_draft(project, title, text, slug=name, private=private, with_doubts=True)

    said = ""
    try:
        dispatcher = dispatcher_for(project, "plan new")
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
    """With a real title, and without a claim to any state: the folder alone gives that."""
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
