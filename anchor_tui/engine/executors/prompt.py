"""Build the executor's prompt.

A small model copies what it saw last, so worked examples in earlier turns teach the format, and the
task comes at the very end. The parts that never change come first, for the server's cache.
"""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.handoff import FORM
from anchor_tui.engine.executors.sources import Focus, Sources, find_focus
from anchor_tui.engine.executors.tools import HOW_TO_ASK
from anchor_tui.engine.fleet.messages import Message
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.steps import may_change_nothing
from anchor_tui.engine.text import list_paths

_SHORT_FILE_CHARACTERS = 1500
_ROLE = "You are a careful programmer. Change the code so that it does what the task asks."
_ENDING = (
    "End with ## Result and ## How to verify. If the task is beyond you, reply only "
    "SUGGEST-ESCALATE: and the reason."
)
_EXAMPLE_FOOTER = "## Result\nDone.\n## How to verify\nRun the tests."
# Without this, a small model often sends the file back as it was.
_NOT_YET = "The code above does not do this yet."
_LANGUAGES = {".py": "python", ".js": "javascript", ".ts": "typescript", ".rs": "rust"}


class _Example(NamedTuple):
    path: str
    code: str
    goal: str
    task: str
    old: str
    new: str

    @property
    def focus(self) -> Focus:
        focus = find_focus(self.task, {self.path: self.code})
        assert focus
        return focus


# After only one example, a small model more often sends a file back unchanged.
_EXAMPLES = (
    _Example(
        "shapes.py",
        "def area(width, height):\n    return width + height\n\n\n"
        "def perimeter(width, height):\n    return 2 * (width + height)",
        "Areas are right.",
        "Fix area in shapes.py: it must multiply width by height.",
        "return width + height",
        "return width * height",
    ),
    _Example(
        "people.py",
        'def greet(name):\n    return "Hello " + name\n\n\ndef is_adult(age):\n    return age > 18',
        "People of 18 are adults.",
        "Fix is_adult in people.py: it must be true when the age is 18.",
        "return age > 18",
        "return age >= 18",
    ),
)


class _Format(NamedTuple):
    rule: str
    request: str  # may name the {function}
    edit: Callable[[_Example], str]
    hides_body: bool = False


# Small models tend to write the fix into both halves of a block, so short files go whole.
_WHOLE_FILES = _Format(
    "For each file you change, write its File line and the whole new file.",
    f"{_NOT_YET} Write the corrected file.",
    lambda e: e.code.replace(e.old, e.new),
)
_BLOCKS = _Format(
    "For each file you change, write its File line and SEARCH/REPLACE blocks. SEARCH copies lines "
    "as they are now, enough of them to be unique. Write a new file whole, with no block.",
    f"{_NOT_YET} Write the edits.",
    lambda e: f"<<<<<<< SEARCH\n    {e.old}\n=======\n    {e.new}\n>>>>>>> REPLACE",
)
_FUNCTION = _Format(
    "For each file you change, write its File line and the new function. Any other change takes "
    "a SEARCH/REPLACE block.",
    "Write a new {function}.",
    lambda e: e.focus.source.replace(e.old, e.new),
)
# If the model returned the function unchanged, hide its body so that it cannot copy it again.
_FUNCTION_AFRESH = _FUNCTION._replace(hides_body=True)


def executor_messages(
    context: StepContext, sources: Sources, may_ask: bool = True
) -> list[Message]:
    step, plan = context.step, context.plan
    form, request = _choose_format(context, sources)
    if form.hides_body and (focus := sources.focus) and (text := focus.without_body()):
        sources = replace(sources, shown={**sources.shown, focus.path: text})
    task = [
        plan.goal and f"Goal: {plan.goal}",
        step.criterion and f"Done when: {step.criterion}",
        f"Task: {step.task}",
        request,
    ]
    parts = [
        *background_sections(context),
        HOW_TO_ASK if may_ask and sources.has_more else "",
        *sources.found,
        *_files(context, sources),
        *failure_sections(context),
        "\n".join(filter(None, task)),
    ]
    return [
        Message("system", f"{_ROLE} {form.rule} {_ENDING}"),
        *_worked_examples(form),
        Message("user", "\n\n".join(filter(None, parts))),
    ]


def background_sections(context: StepContext) -> list[str]:
    """Return what models and agents alike are told before the task. Some may be empty."""
    plan = context.plan
    return [
        plan.constraints and f"Rules:\n{plan.constraints}",
        context.background and f"Background:\n{context.background}",
        plan.decisions and f"Decided already:\n{plan.decisions}",
        *(f"An earlier step found:\n{finding}" for finding in context.findings),
    ]


def failure_sections(context: StepContext) -> list[str]:
    return [f"An earlier try failed and was undone.\n{failure}" for failure in context.failures]


def _choose_format(context: StepContext, sources: Sources) -> tuple[_Format, str]:
    """Return the format, and the line that asks for it."""
    if (focus := sources.focus) and not may_change_nothing(context.step):
        # Only a check can tell whether a function written blind does what the old one did.
        afresh = context.left_unchanged and context.checks and focus.without_body()
        form = _FUNCTION_AFRESH if afresh else _FUNCTION
        return form, form.request.format(function=focus.name)
    sizes = [len(text) for path, text in sources.shown.items() if context.gate.in_scope(path)]
    is_long = sources.excerpts or max(sizes, default=0) > _SHORT_FILE_CHARACTERS
    form = _BLOCKS if is_long else _WHOLE_FILES
    if may_change_nothing(context.step):
        return form, "This step may need no edit. Put what you find under ## Result."
    is_one_file = len(sizes) + len(sources.excerpted) == 1 and not sources.missing
    return form, form.request if is_one_file else "Write every file that needs to change."


def _worked_examples(form: _Format) -> Iterator[Message]:
    for example in _EXAMPLES:
        shown = (form.hides_body and example.focus.without_body()) or example.code
        before, after = (
            f"File: {example.path}\n{fenced(code, 'python')}"
            for code in (shown, form.edit(example))
        )
        request = form.request.format(function=example.focus.name)
        yield Message("user", f"{before}\n\nGoal: {example.goal}\nTask: {example.task}\n{request}")
        yield Message("assistant", f"{after}\n{_EXAMPLE_FOOTER}")


def copies_example(reply: str, context: StepContext, sources: Sources) -> bool:
    """Return whether a reply copies a worked example that has nothing to do with its task."""
    texts = [*sources.shown.values(), *(part.text for part in sources.excerpts), *sources.found]
    own = "\n".join([context.plan.goal, context.step.text, *texts]).lower()
    for example in _EXAMPLES:
        marks = [f"File: {example.path}", *re.findall(r"def .*", example.code)]
        if example.focus.name not in own and sum(mark in reply for mark in marks) > 1:
            return True
    return False


def with_budget_notice(messages: list[Message]) -> list[Message]:
    notice = (
        "BUDGET NOTICE: little room is left. If you cannot finish, send the edits that are ready "
        f"and then, in place of the footer, a handoff with {FORM}"
    )
    return [*messages[:-1], Message("user", f"{messages[-1].content}\n\n{notice}")]


def _files(context: StepContext, sources: Sources) -> Iterator[str]:
    def shown(path: str, text: str, part: str = "") -> str:
        note = "" if context.gate.in_scope(path) else "For reference only, do not edit:\n"
        language = _LANGUAGES.get(os.path.splitext(path)[1], "")
        return f"{note}File: {path}{part}\n{fenced(text, language)}"

    yield from (shown(path, text) for path, text in reversed(sources.shown.items()))
    for path, first, last, total, text in sources.excerpts:
        yield shown(path, text, f" (only lines {first}-{last} of {total})")
    if sources.missing:
        yield f"Not made yet: {', '.join(sources.missing)}"
    if sources.withheld:
        yield f"Cannot be shown, so do not edit: {list_paths(sources.withheld)}"
    seen = {*sources.shown, *sources.excerpted, *sources.missing}
    if (scope := context.gate.scope) and not set(scope.allowed) <= seen:
        yield f"You may edit only: {list_paths(scope.allowed, 40)}"
    if scope and scope.forbidden:
        yield f"Do not edit: {list_paths(scope.forbidden, 40)}"
