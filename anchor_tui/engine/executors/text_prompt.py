"""The messages for a model that is not offered tools, and answers in text.

A small model copies what it saw last, so worked examples in earlier turns teach the format, and the
task comes at the very end. The parts that never change come first, for the server's cache.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.briefing import (
    brief,
    file_sections,
    is_all_in_the_task,
    scope_sections,
    shown_file,
    task_section,
)
from anchor_tui.engine.executors.focus import Focus, find_focus
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.executors.sources import Sources
from anchor_tui.engine.executors.text_calls import how_to_call
from anchor_tui.engine.fleet.messages import Message
from anchor_tui.engine.markdown import fenced
from anchor_tui.engine.plans.steps import may_change_nothing

_OWN_CHARACTERS = 1400  # the system text and the examples
_SHORT_FILE_CHARACTERS = 1500
_ROLE = "You are a careful programmer. Change the code so that it does what the task asks."
_ENDING = (
    "End with ## Result and ## How to verify. If the task is beyond you, reply only "
    "SUGGEST-ESCALATE: and the reason."
)
_EXAMPLE_FOOTER = "## Result\nDone.\n## How to verify\nRun the tests."
# Without this, a small model often sends the file back as it was.
_NOT_YET = "The code above does not do this yet."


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


def text_prompt(
    context: StepContext, reader: FileReader, window: int, *, has_shell: bool
) -> tuple[list[Message], Sources]:
    briefing = brief(context, reader, window, _OWN_CHARACTERS, longest=window * 4)
    sources = visible = briefing.sources
    form, request = _choose_format(context, sources)
    focus = focus_of(context, sources, sources.shown)
    if form.hides_body and focus and (text := focus.without_body()):
        visible = replace(sources, shown={**sources.shown, focus.path: text})
    scope, seen = context.gate.scope, {*sources.shown, *sources.excerpted, *sources.missing}
    is_scope_plain = (
        scope and seen >= {*scope.allowed} and not (scope.forbidden or context.wants_test)
    )
    done_when = context.plan.done_when and f"Done when:\n{context.plan.done_when}"
    parts = [
        *briefing.shared,
        # A small model does worse if it is told the same thing twice.
        done_when if is_all_in_the_task(context) else briefing.plan,
        briefing.so_far,
        *briefing.checks,
        how_to_call(has_shell=has_shell) if sources.has_more else "",
        *file_sections(context, visible),
        *(() if is_scope_plain else scope_sections(context)),
        *briefing.failures,
        f"{task_section(context)}\n{request}".rstrip(),
    ]
    messages = [
        Message("system", f"{_ROLE} {form.rule} {_ENDING}"),
        *_worked_examples(form),
        Message("user", "\n\n".join(filter(None, parts))),
    ]
    return messages, sources


def reminder(context: StepContext, sources: Sources, reader: FileReader) -> str:
    """Return what follows a failure: the short files as they are now, and the task again."""
    files = short_files(sources, reader)
    request = _choose_format(context, sources)[1]
    return "\n\n".join([*files, f"Task: {context.step.task}\n{request}".rstrip()])


def short_files(sources: Sources, reader: FileReader) -> list[str]:
    texts = reader.read(sources.editable)
    return [shown_file(p, text) for p, text in texts.items() if len(text) <= _SHORT_FILE_CHARACTERS]


def focus_of(context: StepContext, sources: Sources, texts: Mapping[str, str]) -> Focus | None:
    """Return the one function that the step is about, in these versions of its files."""
    if sources.missing or any(map(context.gate.in_scope, sources.excerpted)):
        return None
    return find_focus(context.step.task, {p: texts[p] for p in sources.editable if p in texts})


def can_hide_body(context: StepContext, sources: Sources) -> bool:
    """Return whether the step can be asked for as one function, written without sight of it."""
    return _choose_format(replace(context, left_unchanged=True), sources)[0].hides_body


def _choose_format(context: StepContext, sources: Sources) -> tuple[_Format, str]:
    """Return the format, and the line that asks for it."""
    is_one_change = not (may_change_nothing(context.step) or context.wants_test)
    if is_one_change and (focus := focus_of(context, sources, sources.shown)):
        # Only a check can tell whether a function written blind does what the old one did.
        afresh = context.left_unchanged and context.checks and focus.without_body()
        form = _FUNCTION_AFRESH if afresh else _FUNCTION
        return form, form.request.format(function=focus.name)
    sizes = [len(text) for path, text in sources.shown.items() if context.gate.in_scope(path)]
    in_part = list(filter(context.gate.in_scope, sources.excerpted))
    form = _BLOCKS if in_part or max(sizes, default=0) > _SHORT_FILE_CHARACTERS else _WHOLE_FILES
    if may_change_nothing(context.step):
        return form, ""
    is_one_file = is_one_change and len(sizes) + len(in_part) == 1 and not sources.missing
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
    texts = [*sources.shown.values(), *(part.text for part in sources.excerpts)]
    own = "\n".join([context.plan.goal, context.step.text, *texts]).lower()
    for example in _EXAMPLES:
        marks = [f"File: {example.path}", *re.findall(r"def .*", example.code)]
        if example.focus.name not in own and sum(mark in reply for mark in marks) > 1:
            return True
    return False
