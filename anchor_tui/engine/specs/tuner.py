"""Turn a rough task into a task spec, and check whether a spec is ready to execute."""

import re
from dataclasses import dataclass

from anchor_tui.engine.doctrine.library import template
from anchor_tui.engine.executors.replies import read_document, whole_text
from anchor_tui.engine.fleet.dispatch import OnNotice
from anchor_tui.engine.fleet.known import context_of
from anchor_tui.engine.fleet.messages import Message, Request, tokens
from anchor_tui.engine.fleet.registry import Endpoint, Registry
from anchor_tui.engine.fleet.roles import fleet_summary, tiers_serving
from anchor_tui.engine.journal.calls import dispatcher_for
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.project import Project

_RESERVED_TOKENS = 512
_REQUIRED = ("## Goal", "## Files in scope", "## Acceptance criteria", "## Definition of done")
_ABOUT_ROUTING = re.compile(
    r"\b(?:route|routing|endpoint|dispatch(?:ing)?|delegat\w*|escalat\w*|which\s+(?:model|tier)"
    r"|fleet|worker\s+pool|model\s+selection)\b",
    re.I,
)
_SYSTEM = (
    "Rewrite a rough task as a task spec; do not do the task. Fill in this template and keep its "
    "headings. Use only what the rough task says, and invent no file, command or requirement. "
    "For each gap write TODO(owner): <question>. Reply with the spec alone."
)


@dataclass(frozen=True)
class SpecCheck:
    missing: tuple[str, ...]
    todos: int

    @property
    def passed(self) -> bool:
        return not self.missing and not self.todos

    @property
    def text(self) -> str:
        if self.passed:
            return "PASS: the spec has every required section and no open question."
        lines = [
            self.missing and f"MISSING SECTIONS: {', '.join(self.missing)}",
            self.todos and f"UNRESOLVED TODOs: {self.todos}",
            "Do not execute this spec until that is mended.",
        ]
        return "\n".join(str(line) for line in lines if line)


def preflight(spec: str) -> SpecCheck:
    missing = tuple(heading for heading in _REQUIRED if heading.lower() not in spec.lower())
    return SpecCheck(missing, spec.count("TODO("))


async def tune(
    project: Project,
    registry: Registry,
    rough: str,
    target: Endpoint | None = None,
    on_notice: OnNotice = lambda _: None,
) -> str:
    """Return a task spec, with a Budget sized for `target`, the endpoint that will execute it."""
    blank = template(project, "task-spec")
    question = f"Rough task:\n{rough}\n\nWrite its spec, starting with `# Task:`."
    messages = [Message("system", f"{_SYSTEM}\n\n{blank}"), Message("user", question)]
    answer = await dispatcher_for(project, "tune", "tuner").ask(
        tiers_serving(registry, "tuner"), Request(messages, temperature=0.3), on_notice=on_notice
    )
    spec = _with_headings_of(blank, read_document(whole_text(answer.reply), "Task"))
    spec = _with_budget(spec, _budget(target, tokens(blank) + tokens(rough)))
    span = Outline(spec).span("provided context")
    if span and _ABOUT_ROUTING.search(rough):
        spec = _joined(spec[: span[1] - 1], fleet_summary(registry), spec[span[1] - 1 :])
    return spec


def _with_headings_of(blank: str, spec: str) -> str:
    """Correct the headings to the template's. Small models write `# Goal:` for `## Goal`."""
    proper = {h.name: h.text for h in Outline(blank).headings if h.level == 2}
    pieces, position = [], 0
    for heading in Outline(spec).headings:
        if heading.name in proper and heading.text.strip("*: ").lower() == heading.name:
            pieces += [spec[position : heading.start], f"## {proper.pop(heading.name)}"]
            position = heading.end - 1
    return "".join([*pieces, spec[position:]])


def _budget(target: Endpoint | None, spent: int) -> str:
    window = context_of(target) if target else None
    ceiling = max(0, window - spent - _RESERVED_TOKENS) if window else "unspecified"
    return (
        "## Budget\n"
        f"- Context window: {window or 'unspecified'}\n"
        f"- Output ceiling: {ceiling}\n"
        "- Never truncate to fit: if the work is too large, split it or hand off."
    )


def _with_budget(spec: str, budget: str) -> str:
    outline = Outline(spec)
    if "budget" not in outline.names:
        # With no title on line 1, that line belongs to what follows it.
        first, _, rest = ("", "", spec) if spec.startswith("##") else spec.partition("\n")
        return _joined(first, budget, rest)
    index = outline.names.index("budget")
    # An outline's offsets are one ahead of the text's.
    start, end = outline.headings[index].start, outline.body(index)[1] - 1
    return _joined(spec[:start], budget, spec[end:])


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, parts))) + "\n"
