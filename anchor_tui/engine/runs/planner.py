"""Ask the planner for a plan, and read it from the reply."""

import re

from anchor_tui.engine.doctrine.library import system_prompt, template
from anchor_tui.engine.errors import Unavailable
from anchor_tui.engine.executors.models import ModelClient, ask
from anchor_tui.engine.executors.replies import UnusableReply, read_document, whole_text
from anchor_tui.engine.fleet.messages import Message
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.fleet.roles import fleet_summary
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.journal.events import Planning, Refused, RoleStarted
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.project import Project

_MAX_LISTING = 4000  # characters
_PLACEHOLDER = re.compile(r"<[^<>]*>|\.\.\.|…")
_QUOTED_GAP = re.compile(r"`(TODO\(owner\):[^`\n]*)`")
_WORD = re.compile(r"[^\W_]{3,}")
_INSTRUCTION = (
    "Write the plan for this goal, and do none of the work. Fill in the template and keep its "
    "headings. Give at most seven steps, each one small change with the files that it touches "
    "and one command that checks it. Invent nothing: where you lack a fact, write "
    "TODO(owner): <question>. Start with `# Plan:`."
)

_TRIES = 2


def planner_messages(
    project: Project, goal: str, context: str, registry: Registry | None
) -> list[Message]:
    """Build the planner's prompt. This runs git. With no registry there is no fleet summary."""
    listing = _listing(project, goal)
    parts = [
        f"TEMPLATE\n{template(project, 'plan').strip()}",
        fleet_summary(registry) if registry else "",
        listing and f"TRACKED FILES\n{listing}",
        context.strip() and f"CONTEXT\n{context.strip()}",
        f"GOAL\n{goal.strip()}",
        _INSTRUCTION,
    ]
    question = "\n\n".join(filter(None, parts))
    return [Message("system", system_prompt(project)), Message("user", question)]


def read_plan(reply_text: str) -> str:
    """Cut the plan out of a reply. Raises UnusableReply if it has no steps."""
    # Unquote each TODO. In backticks it would not hold the plan, and under `Verify by` it would be
    # run.
    plan = _QUOTED_GAP.sub(r"\1", read_document(reply_text, "Plan"))
    steps = read_body(plan).listed_steps
    only_asks = "steps" not in Outline(plan).names and all(s.task.endswith("?") for s in steps)
    if not steps or only_asks:
        raise UnusableReply("the planner's reply has no steps under `## Steps`")
    if any(_PLACEHOLDER.fullmatch(step.task) for step in steps):
        raise UnusableReply("the planner left the template's steps unfilled")
    return plan


def _listing(project: Project, goal: str) -> str:
    """List the tracked files. If not all fit, prefer those that share a word with the goal."""
    tracked = try_git(project.root, "ls-files", "-z", "--", ":!.plans", ":!.anchor") or ""
    paths = [path for path in tracked.split("\0") if path and path.isprintable()]
    words = set(_WORD.findall(goal.lower()))
    paths.sort(key=lambda p: (-len(words.intersection(_WORD.findall(p.lower()))), p.count("/")))
    shown, room = [], _MAX_LISTING
    for path in paths:
        if (room := room - len(path) - 1) < 0:
            break
        shown.append(path)
    rest = [f"(and {len(paths) - len(shown):,} more)"] if len(shown) < len(paths) else []
    return "\n".join([*sorted(shown), *rest])


async def ask_for_plan(model: ModelClient, messages: list[Message], journal: Journal) -> str:
    """Return the plan's text. Nothing else in the reply is acted on."""
    journal.record(RoleStarted("planner"))
    question = messages
    for attempt in range(1, _TRIES + 1):
        journal.record(Planning(model.name))
        answer = await ask(journal, model, "planner", f"plan-try-{attempt}", question)
        try:
            return journal.secrets.hide(read_plan(whole_text(answer.reply)))
        except UnusableReply as error:
            journal.record(Refused(cause := str(error)))
        again = f"{messages[-1].content}\n\nAn earlier try was refused: {cause}."
        question = [*messages[:-1], Message("user", again)]
    raise Unavailable(f"no plan: {cause}; reword the goal, or write the plan yourself")
