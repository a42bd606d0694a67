"""Find a plan's steps, in whichever of the usual forms they are listed.

If no list is plainly the steps, none is returned. The goal then runs as one step, with the whole
plan shown, so nothing is lost.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from anchor_tui.engine.markdown import Heading, Outline
from anchor_tui.engine.plans.commands import check_in_task
from anchor_tui.engine.plans.sections import CRITERIA, GOALS, TASK_LISTS, opening_end
from anchor_tui.engine.plans.step_tables import table_steps, untick
from anchor_tui.engine.plans.steps import PART_OF, STEP_LABEL, Step

_NUMBERED = re.compile(r"^([ \t]*)(\d{1,9})[.)][ \t]+(?=\S)", re.M)
_BULLET = re.compile(r"^([ \t]*)[-*+][ \t]+(?=\S)", re.M)
_STEP_HEADING = re.compile(
    rf"^()###++ ++(?:(?:step|task) ++({STEP_LABEL})\b[.:) —–-]*+|\d++[.):] )", re.M | re.I
)
_STEP_LINE = re.compile(
    r"^( *+)(?:[-*+] )?[*_]*+(?:step (\d++)[*_]*+[.:]|\d++[.)])[*_]*+ ", re.M | re.I
)
_TASK_HEADING = re.compile(
    rf"(?:\[[ x]\]|\W)*+(task|step) ++#?({STEP_LABEL})\b(?: ?\([^()]*\))?[*_.:) —–-]*+", re.I
)
_DONE_TASK = re.compile(
    r"\A(?:[✅✓✔☑]|~~|\[x\])|\A.*(?:[✅✓✔☑]\W*|(?:[(\[]| [—–-] )(?:done|completed?)[)\]*]*)$"
    r"|^\W*status\W*:\W*(?:done|completed?)\W*$",
    re.I | re.M,
)
_BOX = re.compile(r"^([ \t]*+)(?:[-*+]|\d{1,4}[.)])[ \t]++\[([ xX~/!-])\]\\?\*?[ \t]++(?=\S)", re.M)
_BOX_LABEL = re.compile(
    r"[*_#\[]*+(?:(?i:task) )?"
    r"([A-Z]{1,4}-?\d{2,}[a-z]?|T\d|\d++(?:\.\w++)++|\d{1,4}[a-z]?(?=[.:)]))"
)
_DECLARATION = re.compile(r"I[ '’]")  # an issue form's "I have searched the issues"
_UNINDENTED = re.compile(r"\n(?:\n(?![ \t\n])|(?=#))")

_NEVER_TASKS = frozenset(
    (*CRITERIA, "progress", "review notes", "decisions", "handoff", "implementation notes")
)
# Under these, a checkbox is a task only if it is numbered like one.
_SELDOM_TASKS = re.compile(
    r"checklist|criteria|acceptance|prerequisite|conduct|question|future|later|follow-up|notes"
    r"|rollback|out of scope|non-goals|\bnot\b|won't"
)
_ONLY_CHECKS = re.compile(r"verif|validat|\btest|\bqa\b")
_AFTER_A_BUG = re.compile(r"actual|expected(?: behaviou?r)?$")
_PHASE = re.compile(r"\W*(?:(?:phase|part|stage|milestone) )?\d", re.I)
# Under these, a numbered list is the steps only if it is the only one.
_OUTLINES = ("implementation plan", "plan", "implementation")
_DONE_STATES = ("completed", "complete", "done", "cancelled", "canceled", "true")

_Span = tuple[int, int]


class Listing(NamedTuple):
    steps: Sequence[Step] = ()
    doubt: str = ""  # why another reading is possible
    is_guess: bool = False  # no heading or checkbox says that the list holds tasks


def find_steps(outline: Outline, front_matter: Mapping[str, object], *, has_goal: bool) -> Listing:
    listing = _choose(outline, front_matter, has_goal)
    steps = [replace(step, number=number) for number, step in enumerate(listing.steps, 1)]
    return listing._replace(steps=steps)


def _choose(outline: Outline, front_matter: Mapping[str, object], has_goal: bool) -> Listing:
    sections = _task_sections(outline)
    if steps := _front_matter_steps(front_matter):
        has_table = table_steps(_joined(outline.prose, sections.get("steps", [])))
        return Listing(steps, _two_lists("its front matter", "`## Steps`") if has_table else "")
    boxes, box_doubt = _checkbox_steps(outline, has_goal)
    for name, spans in sections.items():
        if (listing := _section_steps(outline, spans, boxes)).steps:
            if listing.doubt or listing.steps == list(boxes.values()):
                return listing._replace(doubt=listing.doubt or box_doubt)
            others = (
                other
                for other, places in sections.items()
                if not any(_is_within(start, spans) for start, _ in places)
                and other != name
                and _section_steps(outline, places, boxes, bullets=False).steps
            )
            rival = next(others, None)
            return listing._replace(doubt=_two_lists(f"`{name}`", f"`{rival}`") if rival else "")
    if headed := _heading_steps(outline):
        steps, spans = headed
        left = (s for at, s in boxes.items() if s.label and not (s.done or _is_within(at, spans)))
        return Listing(steps, _two_lists("headings", "checkboxes") if any(left) else "")
    if boxes:
        return Listing(list(boxes.values()), box_doubt)
    for span in filter(None, map(outline.span, _OUTLINES)):
        if _is_one_list(outline, span):
            return Listing(_list_steps(outline.prose[slice(*span)], outline.text[slice(*span)]))
    opening = (outline.front_matter_end, opening_end(outline))
    return _section_steps(outline, [opening], {}, bullets=False)._replace(is_guess=True)


def _two_lists(one: str, other: str) -> str:
    return f"it lists steps twice, in {one} and in {other}; make them one list"


def _task_sections(outline: Outline) -> dict[str, list[_Span]]:
    """Return the sections that are named as lists of tasks, `Steps` first.

    A name may recur, as in `## Steps (phase 1)` and `## Steps (phase 2)`.
    """
    found: dict[str, list[_Span]] = {}
    goal = list(filter(None, [outline.span("goal")]))
    is_second_level = {h.name for h in outline.headings if h.level == 2}
    for index, heading in enumerate(outline.headings):
        is_title = heading.level == 1 and bool(is_second_level)
        is_hidden = heading.level != 2 and heading.name in is_second_level
        # In a bug report, the steps inside the goal or before `Expected` only show the bug.
        shows_bug = heading.name == "steps" and (
            any(map(_AFTER_A_BUG.match, outline.names[index + 1 : index + 3]))
            or _is_within(heading.start, goal)
        )
        if heading.name in TASK_LISTS and not (is_title or is_hidden):
            span = outline.body(index)
            if not shows_bug or "|" in outline.prose[slice(*span)]:
                found.setdefault(heading.name, []).append(span)
    return dict(sorted(found.items(), key=lambda item: item[0] != "steps"))


def _joined(view: str, spans: Sequence[_Span]) -> str:
    return "".join(view[start:end] for start, end in spans)


def _is_within(place: int, spans: Sequence[_Span]) -> bool:
    index = bisect_right(spans, place, key=lambda span: span[0])
    return bool(index) and place < spans[index - 1][1]


def _section_steps(
    outline: Outline, spans: Sequence[_Span], boxes: dict[int, Step], *, bullets: bool = True
) -> Listing:
    """Read a section's table, else its headings, checkboxes, numbered list or bullets."""
    prose, text = _joined(outline.prose, spans), _joined(outline.text, spans)
    outer = [box for box in _BOX.finditer(prose) if len(box[1]) < 2 and not _NUMBERED.match(box[0])]
    if steps := table_steps(prose):
        later = _numbered_on(steps[-1], prose, text)
        is_open = any(box[2] == " " for box in outer)
        return Listing(steps + later, _two_lists("a table", "checkboxes") if is_open else "")
    inside = [step for at, step in boxes.items() if _is_within(at, spans)]
    if outer and inside and not _STEP_HEADING.search(prose):
        if not inside[0].label and _BULLET.search(prose, 0, outer[0].start()):
            return Listing(_list_steps(prose, text, (_BULLET,)))  # Only some have a checkbox.
        numbered = _NUMBERED.search(prose, 0, outer[0].start())
        is_unclear = numbered and not inside[0].label
        doubt = _two_lists("a numbered list", "checkboxes") if is_unclear else ""
        return Listing(list(boxes.values()), doubt)
    steps = _list_steps(prose, text) or table_steps(prose, guess=True)
    return Listing(steps or (_list_steps(prose, text, (_BULLET,)) if bullets else []))


def _list_steps(
    prose: str, text: str, kinds: Sequence[re.Pattern[str]] = (_STEP_HEADING, _NUMBERED, _STEP_LINE)
) -> list[Step]:
    """Read a step from each item of the first kind found, with the code and lists under it."""
    items = _outermost(next(filter(None, (list(kind.finditer(prose)) for kind in kinds)), []))
    ends = [*(item.start() for item in items[1:]), len(text)]
    tasks = (text[item.end() : end].strip() for item, end in zip(items, ends, strict=False))
    unticked = map(untick, filter(None, tasks))
    return [_step(task, done) for task, done in unticked]


def _outermost(items: list[re.Match[str]]) -> list[re.Match[str]]:
    depth = len(items[0][1].expandtabs(4)) + 1 if items else 0
    return [item for item in items if len(item[1].expandtabs(4)) <= depth]


def _step(task: str, done: bool, label: str = "") -> Step:
    return Step(0, task, task, check=check_in_task(task), label=label.lower(), done=done)


def _is_finished(task: str) -> bool:
    """Return whether a task holds checkboxes, and all are ticked."""
    return {box[2].lower() for box in _BOX.finditer(Outline(task).prose)} == {"x"}


def _numbered_on(last: Step, prose: str, text: str) -> list[Step]:
    """Return the items below a table that go on with its numbers. Any other list is notes."""
    for kind in (_STEP_HEADING, _NUMBERED, _STEP_LINE) if last.label.isdecimal() else ():
        first = int(last.label) + 1
        item = kind.search(prose, max(prose.rfind("\n|"), 0))
        if item and item[2] == str(first):
            steps = _list_steps(prose[item.start() :], text[item.start() :], (kind,))
            return [replace(step, label=str(label)) for label, step in enumerate(steps, first)]
    return []


def _is_one_list(outline: Outline, span: _Span) -> bool:
    """Return whether a section is one numbered list, with no task left outside it."""
    prose = outline.prose[slice(*span)]
    items = _outermost(list(_NUMBERED.finditer(prose)))
    is_counted = [int(item[2]) for item in items] == list(range(1, len(items) + 1))
    has_more = "\n#" in prose or (items and _BULLET.search(prose, 0, items[0].start()))
    return len(items) > 1 and is_counted and not has_more


def _front_matter_steps(front_matter: Mapping[str, object]) -> list[Step]:
    steps = []
    listed = (front_matter.get(name) for name in ("todos", "tasks", "steps"))
    for item in next((items for items in listed if isinstance(items, list)), []):
        fields = item if isinstance(item, dict) else {"content": item}
        texts = (fields.get(key) for key in ("content", "task", "title", "name", "description"))
        task = "\n".join(text.strip() for text in texts if isinstance(text, str))
        if not task and len(fields) == 1:  # YAML reads `Fix: login` as a pair.
            task = "".join(f"{key}: {value}" for key, value in fields.items() if value)
        if task:
            state = str(fields.get("status", fields.get("done"))).lower()
            steps.append(_step(task, state in _DONE_STATES))
    return steps


def _sections(outline: Outline) -> Iterator[tuple[list[Heading], int]]:
    """Yield for each heading its chain of headings below the title, and where its text ends."""
    chain: list[Heading] = []
    ends = [*(heading.start for heading in outline.headings[1:]), len(outline.text)]
    for heading, end in zip(outline.headings, ends, strict=False):
        chain = [outer for outer in chain if outer.level < heading.level]
        chain += [heading] if heading.level > 1 else []
        yield chain, end


def _heading_steps(outline: Outline) -> tuple[list[Step], list[_Span]] | None:
    """Read a step from each `Task N` heading, or else `Step N`, with all that is under it."""
    found = [
        (chain[-1], match)
        for chain, _ in _sections(outline)
        if chain
        and (match := _TASK_HEADING.match(chain[-1].text))
        and not any(outer.name in _NEVER_TASKS for outer in chain)
    ]
    found = [pair for pair in found if pair[1][1].lower() == "task"] or found
    steps, spans = list[Step](), list[_Span]()
    starts = {heading.start: match for heading, match in found}
    for index, heading in enumerate(outline.headings):
        if (match := starts.get(heading.start)) and not _is_within(heading.start, spans):
            later = map(outline.headings.__getitem__, range(index + 1, len(outline.headings)))
            end = next((h.start for h in later if h.level <= heading.level), len(outline.text))
            task = (heading.text[match.end() :] + outline.text[heading.end : end]).strip("\n -")
            whole = heading.text + outline.prose[heading.end : end]
            is_done = bool(_DONE_TASK.search(whole)) or _is_finished(task)
            steps.append(_step(task or heading.text, is_done, match[2]))
            spans.append((heading.start, end))
    return (steps, spans) if steps else None


def _checkbox_steps(outline: Outline, has_goal: bool) -> tuple[dict[int, Step], str]:
    """Read a step from each checkbox that is a task. Return them by their places, and any doubt."""
    first = outline.headings[0].start if outline.headings else len(outline.text)
    tasks, unsure, checks = dict[int, Step](), dict[int, Step](), dict[int, Step]()
    start = outline.front_matter_end
    for chain, end in [([], first), *_sections(outline)]:
        names = " ".join(heading.name for heading in chain)
        is_listed = any(h.name in TASK_LISTS or _PHASE.match(h.text) for h in chain)
        is_in_goal = not chain or chain[-1].name in GOALS
        boxes = [] if any(h.name in _NEVER_TASKS for h in chain) else [*_boxes(outline, start, end)]
        for place, step in boxes:
            if step.label or is_listed:
                tasks[place] = step
            elif not (_SELDOM_TASKS.search(names) or _DECLARATION.match(step.task)):
                kind = checks if _ONLY_CHECKS.search(names) else unsure
                (tasks if is_in_goal and not step.done else kind)[place] = step
        start = end
    if not has_goal:  # Then the file is nothing but its tasks.
        return _without_groups(dict(sorted((tasks | unsure | checks).items()))), ""
    is_unclear = tasks and not all(step.done for step in unsure.values())
    doubt = _two_lists("its tasks", "checkboxes under another heading") if is_unclear else ""
    return _without_groups(tasks), doubt


def _without_groups(found: dict[int, Step]) -> dict[int, Step]:
    """Leave out a one-line item such as `2.` that only groups `2.1` and `2.2`; they name it."""
    kept, groups = {}, list[Step]()
    followers = [step.label for step in found.values()][1:]
    for (place, step), following in zip(found.items(), [*followers, ""], strict=False):
        groups = [group for group in groups if step.label.startswith(f"{group.label}.")]
        if step.label and following.startswith(f"{step.label}.") and "\n" not in step.task:
            groups.append(step)
        else:
            part_of = "".join(PART_OF + group.task for group in groups[-1:])
            kept[place] = replace(step, task=step.task + part_of)
    return kept


def _boxes(outline: Outline, start: int, end: int) -> Iterator[tuple[int, Step]]:
    """Yield the outermost checkboxes of a stretch, and inner ones with numbers such as `2.1`."""
    items: list[tuple[re.Match[str], str]] = []
    depth = None
    for box in _BOX.finditer(outline.prose, start, end):
        label = found[1] if (found := _BOX_LABEL.match(outline.prose, box.end())) else ""
        indent = len(box[1].expandtabs(4))
        if depth is None or indent <= depth + 1:
            depth = indent
        elif "." not in label:
            continue
        items.append((box, label))
    ends = [*(box.start() for box, _ in items[1:]), end]
    for (box, label), stop in zip(items, ends, strict=False):
        task = _UNINDENTED.split(outline.prose[box.end() : stop], maxsplit=1)[0]
        task = outline.text[box.end() : box.end() + len(task)].strip()
        is_done = box[2] in "xX" and not any(inner[2] == " " for inner in _BOX.finditer(task))
        yield box.start(), _step(task, is_done or untick(task)[1], label)
