"""Put what is known about a step into words, within the room that a model's context leaves."""

import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.executors.repository_map import repository_map
from anchor_tui.engine.executors.sources import Sources, gather_sources
from anchor_tui.engine.executors.steering import messages_in_words
from anchor_tui.engine.markdown import Outline, fenced
from anchor_tui.engine.plans.steps import may_change_nothing
from anchor_tui.engine.text import fair_share, head_and_tail, list_paths

_MAP_CHARACTERS, _SMALLEST_MAP = 2400, 600
_SMALLEST_WINDOW_FOR_A_MAP = 4096
_DIFF_CHARACTERS = 8000
_MOST_SOURCE_CHARACTERS = 60_000
_SHORT_GOAL = 300
_ESSENTIAL = ("goal", "constraints", "conventions", "decisions")
_LANGUAGES = {".py": "python", ".js": "javascript", ".ts": "typescript", ".rs": "rust"}
_ONE_STEP = "Do only this step of the plan. If it is done already, say that no change is needed."
_ADD_A_TEST = (
    "If behaviour changes, add a test that fails without your change and passes with it. Change "
    "what an existing test expects only if the task calls for that."
)


@dataclass(frozen=True, slots=True)
class Briefing:
    """The parts of a first message, in their order. What plans have in common comes first."""

    shared: list[str]
    plan: str
    so_far: str
    sources: Sources
    checks: list[str]
    failures: list[str]


def brief(
    context: StepContext, reader: FileReader, window: int, used: int, longest: int
) -> Briefing:
    """Fill a context of `window` tokens, of which a prompt's own words take `used` characters.

    The step and the plan's essential sections are never cut. The map is the first to go.
    """
    used += len(plan_section(context, 0)) + len(context.step.task) + len(context.background)
    used += sum(map(len, context.messages))
    # The prompt gets two characters for each token, which leaves space for the reply. If a long
    # task uses that up, the rest gets a third of what would remain at four characters a token.
    room = max(window * 2 - used, (window * 4 - used) // 3, 0)
    plan = plan_section(context, room // 3)
    notes = [
        context.rules,
        _work_so_far(context),
        *_check_sections(context),
        *failure_sections(context),
    ]
    share = fair_share(list(map(len, notes)), room // 3)
    rules, so_far, *outcomes = (head_and_tail(note, share) for note in notes)
    room -= sum(map(len, [rules, so_far, *outcomes, plan])) - len(plan_section(context, 0))
    sources = gather_sources(context, reader, min(room, _MOST_SOURCE_CHARACTERS), longest)
    room = min((room - sources.size) // 2, _MAP_CHARACTERS)
    has_map = sources.has_more and room >= _SMALLEST_MAP and window >= _SMALLEST_WINDOW_FOR_A_MAP
    listing = f"Map of the repository:\n{repository_map(reader, room)}" if has_map else ""
    split = len(outcomes) - len(context.failures)
    shared = [rules, listing, _background(context)]
    return Briefing(shared, plan, so_far, sources, outcomes[:split], outcomes[split:])


def without_files(context: StepContext) -> list[str]:
    """Return the sections for an agent, which finds its own way around the repository."""
    return [
        *(context.rules, _background(context), plan_section(context, len(context.plan.text))),
        *(_work_so_far(context), *_check_sections(context), *failure_sections(context)),
    ]


def plan_section(context: StepContext, room: int) -> str:
    """Return the plan's essential sections, and as many others as fit, those cited first."""
    sections, task = _sections(context.plan.text), context.step.text.lower()
    kept = {at for at, (name, _) in enumerate(sections) if name in _ESSENTIAL}
    for at in sorted(range(len(sections)), key=lambda n: (sections[n][0] not in task, n)):
        if at not in kept and len(sections[at][1]) <= room:
            kept.add(at)
            room -= len(sections[at][1])
    text = "\n\n".join(text for at, (_, text) in enumerate(sections) if at in kept)
    left_out = [name or "its opening" for at, (name, _) in enumerate(sections) if at not in kept]
    note = f"\n(Left out for lack of room: {list_paths(left_out)})" if left_out else ""
    return f"The plan:\n{fenced(text, 'markdown')}{note}"


def is_all_in_the_task(context: StepContext) -> bool:
    """Return whether the plan says no more than its goal, its one step and when it is done."""
    plan, names = context.plan, {name for name, _ in _sections(context.plan.text)}
    is_plain = names <= {"", "goal", "steps", "done when"} and len(plan.goal) <= _SHORT_GOAL
    is_short = len(plan.text) <= 3 * _SHORT_GOAL
    return (
        is_plain and is_short and plan.steps == (context.step,) and not context.step.is_whole_goal
    )


@functools.lru_cache(maxsize=1)
def _sections(plan: str) -> list[tuple[str, str]]:
    """Split a plan into named sections, without its comments."""
    outline = Outline(plan)
    starts = [("", 0)]
    starts += [(h.name, h.start) for h in outline.headings if h.level == 2 or h.name in _ESSENTIAL]
    ends = [*(start for _, start in starts[1:]), len(outline.text)]
    texts = (outline.text[start:end].strip() for (_, start), end in zip(starts, ends, strict=True))
    tidied = (re.sub(r"\n{3,}", "\n\n", "\n".join(map(str.rstrip, t.split("\n")))) for t in texts)
    return [(name, text) for (name, _), text in zip(starts, tidied, strict=True) if text]


def _background(context: StepContext) -> str:
    return context.background and f"Background:\n{context.background}"


def _work_so_far(context: StepContext) -> str:
    parts = [f"An earlier step found:\n{finding}" for finding in context.findings]
    if context.diff_so_far:
        parts.append(f"Changed so far for this plan:\n{shown_diff(context.diff_so_far)}")
    return "\n\n".join(filter(None, [*parts, context.by_hand]))


def shown_diff(diff: str) -> str:
    return fenced(head_and_tail(diff.strip("\n"), _DIFF_CHARACTERS), "diff")


def _check_sections(context: StepContext) -> list[str]:
    commands = dict.fromkeys([*context.checks, *context.project_checks])
    listed = "\n".join(f"This command must pass afterwards: {command}" for command in commands)
    return [listed, *(f"Before the work began, {failure}" for failure in context.failing)]


def failure_sections(context: StepContext) -> list[str]:
    return [f"An earlier try failed and was undone.\n{failure}" for failure in context.failures]


def task_section(context: StepContext) -> str:
    step, goal = context.step, context.plan.goal
    lines = [
        f"Goal: {goal}" if 0 < len(goal) <= _SHORT_GOAL and not step.is_whole_goal else "",
        step.criterion and f"Done when: {step.criterion}",
        _ONE_STEP if len(context.plan.steps) > 1 else "",
        f"Task: {step.task}",
        messages_in_words(context.messages),
        _ADD_A_TEST if context.wants_test else "",
        "This step may need no edit. Put what you find under ## Result."
        if may_change_nothing(step)
        else "",
    ]
    return "\n".join(filter(None, lines))


def scope_sections(context: StepContext) -> Iterator[str]:
    if scope := context.gate.scope:
        permitted = list_paths({*scope.allowed, *scope.generated, *scope.granted}, 200)
        yield f"You may edit only: {permitted}{', and new test files' * scope.is_from_touches}"
        if scope.forbidden:
            yield f"Do not edit: {list_paths(scope.forbidden, 200)}"


def file_sections(context: StepContext, sources: Sources) -> Iterator[str]:
    def shown(path: str, text: str, part: str = "") -> str:
        note = "" if context.gate.in_scope(path) else "For reference only, do not edit:\n"
        return note + shown_file(path, text, part)

    if sources.mentions:
        yield f"The names in the task also occur in: {', '.join(sources.mentions)}"
    yield from (shown(path, text) for path, text in reversed(sources.shown.items()))
    for path, first, last, total, text in sources.excerpts:
        yield shown(path, text, f" (only lines {first}-{last} of {total})")
    if sources.missing:
        yield f"Not made yet: {', '.join(sources.missing)}"
    if sources.withheld:
        yield f"Cannot be shown here: {list_paths(sources.withheld)}"


def shown_file(path: str, text: str, part: str = "") -> str:
    return f"File: {path}{part}\n{fenced(text, _LANGUAGES.get(os.path.splitext(path)[1], ''))}"
