"""Cut a long task list into one text for each phase."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.sections import CRITERIA

MOST_PHASES = 100
_TOP_TASK = re.compile(r"\n[-*+] \[.\]\*? (\d+\. .*)")


class Phase(NamedTuple):
    name: str
    text: str


class _Part(NamedTuple):
    name: str
    start: int
    end: int


def split_phases(text: str) -> list[Phase]:
    """Return each phase that has open tasks, with the text that all share. Empty if there is one.

    A cut is taken only if its phases hold exactly the plan's open tasks.
    """
    whole = [step for step in read_body(text).listed_steps if not step.done]
    outline = Outline(text)
    criteria = [
        _Part("", heading.start, outline.body(index)[1])
        for index, heading in enumerate(outline.headings)
        if heading.name in CRITERIA and heading.level == 2
    ]
    for cut in _cuts(outline):
        parts = [
            p for p in cut if p.start not in {c.start for c in criteria} and _has_tasks(text, p)
        ]
        if not 1 < len(parts) <= MOST_PHASES:
            continue
        own = {part: _without(text, [other for other in parts if other != part]) for part in parts}
        tasks = {
            part: [step.text for step in read_body(kept).listed_steps if not step.done]
            for part, kept in own.items()
        }
        due = [part for part in parts if tasks[part]]
        if len(due) > 1 and [t for part in due for t in tasks[part]] == [s.text for s in whole]:
            # Only the last phase can meet the criteria of the whole.
            early = [
                Phase(part.name, _without(text, [*(p for p in parts if p != part), *criteria]))
                for part in due[:-1]
            ]
            return [*early, Phase(due[-1].name, own[due[-1]])]
    return []


def _cuts(outline: Outline) -> Iterator[list[_Part]]:
    """Yield ways to cut: at the headings of each level, and then at tasks such as `2.`."""
    for level in (2, 3):
        marks = [
            (h.text if h.level == level else "", h.start)
            for h in outline.headings
            if h.level <= level
        ]
        yield _parts(marks, len(outline.text))
    tasks = [(task[1], task.start()) for task in _TOP_TASK.finditer(outline.prose)]
    headings = [("", heading.start) for heading in outline.headings]
    yield _parts(sorted([*tasks, *headings], key=lambda mark: mark[1]), len(outline.text))


def _parts(marks: list[tuple[str, int]], end: int) -> list[_Part]:
    ends = [*(start for _, start in marks[1:]), end]
    return [
        _Part(name, start, stop) for (name, start), stop in zip(marks, ends, strict=False) if name
    ]


def _has_tasks(text: str, part: _Part) -> bool:
    return bool(read_body(text[part.start : part.end]).listed_steps)


def _without(text: str, parts: list[_Part]) -> str:
    for part in sorted(parts, key=lambda part: -part.start):
        text = text[: part.start] + text[part.end :]
    return text
