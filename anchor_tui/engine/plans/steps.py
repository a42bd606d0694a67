"""Parse a plan's body: its goal, its steps with their checks, and its scope."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.plans.commands import check_in_cell, check_in_task, read_criteria
from anchor_tui.engine.plans.model import GRANT_LABEL
from anchor_tui.engine.scope import (
    CODE_SPAN,
    NOTHING,
    Scope,
    read_generated,
    read_paths,
    read_scope,
)
from anchor_tui.engine.text import means_nothing

_CELL_PART = re.compile(rf"\\\||{CODE_SPAN}|\|")
_LABEL = r"\d{1,4}(?:\.\d{1,4}){0,3}[a-z]?"
_ROW_NUMBER = re.compile(
    rf"(?:\[x\])?[\W_]*+(?:step |[st]-?)?{_LABEL}(?: ?\([^()]*\))?[\W_]*+", re.I
)
_DONE_MARK = re.compile(r"[✅✓✔☑]|~~|\[[xX]\]")
_STEPS_TITLE = re.compile(r"(?:#|no?\.?|nr\.?|id|step ?#?|task|\d+\.?|)$", re.I)
_RULE_CELL = re.compile(r":?-+:?")
_NUMBERED = re.compile(r"^([ \t]*)\d{1,9}[.)][ \t]+(?=\S)", re.M)
_STEP_HEADING = re.compile(rf"^()###++ ++(?:step ++{_LABEL}\b[.:) —–-]*+|\d++[.):] )", re.M | re.I)
_STEP_LINE = re.compile(
    r"^( *+)(?:[-*+] )?[*_]*+(?:step \d++[*_]*+[.:]|\d++[.)])[*_]*+ ", re.M | re.I
)
_COLUMNS = {
    "task": ("task", "step", "action", "description", "what"),
    "touches": ("touch", "file", "path"),
    "check": ("verif", "check"),
    "route": ("route",),
}
_USUAL_COLUMNS = {name: place for place, name in enumerate(_COLUMNS, 1)}
_TICK = re.compile(r"\s*+(?:\[([ xX])\]|([✅✓✔☑])\ufe0f?)\s*+")
_STEP_NAMES = rf"[*_]*+steps? ++((?>{_LABEL}))(?: ?(?:[-–]|to) ?(\d{{1,3}}))?\b"
_TICKED = re.compile(
    rf"^[ \t]*+[-*+] ++\[x\] ++(?:{_STEP_NAMES}|(\d{{1,4}})[.):](?!\d))", re.I | re.M
)
_ANSWERED = re.compile(rf"^[-*+ \d:]*+{_STEP_NAMES}[*_ ]*+[:.—–-][*_ ]*+\S", re.I | re.M)
_GRANT = re.compile(rf"^[-*+ \d:]*+{GRANT_LABEL}(.*)", re.I | re.M)
_LONGEST_TASK = 300
_PERSON = re.compile(r"(?:an? |the )?(?:human|person|operator|owner|user|manual|me)\b|@\w")

_LOOKS = re.compile(
    r"[*_]*(?:(?:finally|then|first|now),? )?(?:(?:re-?)?run|verify|confirm|read|review|inspect"
    r"|investigate|reproduce|look (?:at|through)|check (?:that|whether|if)"
    r"|(?:make sure|ensure|check)\b[^.]{0,80}\b(?:pass(?:es)?|green))\b",
    re.I,
)
_THEN_WRITES = re.compile(
    r"(?:[,.;:]|\band|\bthen)\s+(?:add|change|create|delete|edit|implement|move|remove|rename"
    r"|replace|rewrite|update|write|fix(?! (?:any|what)))\b",
    re.I,
)


@dataclass(frozen=True, slots=True)
class Step:
    number: int  # its place, from 1, whatever the plan calls it
    text: str  # the whole row or list item
    task: str
    touches: tuple[str, ...] = ()
    check: str | None = None  # a command
    criterion: str = ""  # a `Verify by` that is prose
    label: str = ""  # what the plan calls it, such as `2a`
    route: str = ""  # its `Route to`, in lower case
    touches_nothing: bool = False  # `Touches` says so, which an empty cell does not
    done: bool = False  # ticked, or a step for a person that has been answered
    is_review_round: bool = False  # made from a reviewer's notes
    is_whole_goal: bool = False  # the plan lists no steps

    @property
    def is_for_person(self) -> bool:
        return bool(_PERSON.match(self.route))


@dataclass(frozen=True, slots=True)
class PlanBody:
    title: str
    goal: str
    constraints: str
    done_when: str
    review_notes: str
    steps: tuple[Step, ...]
    scope: Scope | None  # None if the plan declares none
    decisions: str = ""  # a person's answers
    final_checks: tuple[str, ...] = ()  # the commands under Done when, or a like heading
    criteria: tuple[str, ...] = ()  # the other items there, which are prose
    text: str = ""
    granted: tuple[str, ...] = ()  # files that a person has added to the scope, under Decisions

    @property
    def listed_steps(self) -> tuple[Step, ...]:
        return tuple(step for step in self.steps if not step.is_whole_goal)


def read_body(text: str) -> PlanBody:
    outline = Outline(text)
    title = next((heading.text for heading in outline.headings if heading.level == 1), "")
    title, goal = title.removeprefix("Plan:").strip(), outline.section("goal") or ""
    steps = _mark_done(_read_steps(outline) or _goal_as_step(goal, title), outline)
    scope = read_scope(outline)
    if scope is None and (touched := [path for step in steps for path in step.touches]):
        scope = Scope(
            tuple(dict.fromkeys(touched)), generated=read_generated(outline), is_from_touches=True
        )
    start, end = outline.span("decisions") or (0, 0)
    grants = _GRANT.findall(outline.prose, start, end)
    granted = tuple(path for listed in grants for path in read_paths(listed))
    rules = (outline.section(name) for name in ("constraints", "conventions"))
    sections = (
        outline.section(name) for name in ("done when", "acceptance criteria", "definition of done")
    )
    done_when = "\n\n".join(filter(None, sections))
    final_checks, criteria = read_criteria(done_when)
    return PlanBody(
        title=title,
        goal=goal,
        constraints="\n".join(filter(None, rules)),
        done_when=done_when,
        review_notes=outline.section("review notes") or "",
        steps=steps,
        scope=scope and replace(scope, granted=granted),
        decisions=outline.section("decisions") or "",
        final_checks=tuple(final_checks),
        criteria=tuple(criteria),
        text=text,
        granted=granted,
    )


def _goal_as_step(goal: str, title: str) -> tuple[Step, ...]:
    if means_nothing(goal) or re.fullmatch(r"<[^<>]*>", goal):
        return ()
    is_short = len(goal) <= _LONGEST_TASK and "\n\n" not in goal
    task = goal if is_short else f"{title or 'The goal'}, as the plan describes"
    return (Step(1, goal, task, is_whole_goal=True),)


def _mark_done(steps: tuple[Step, ...], outline: Outline) -> tuple[Step, ...]:
    ticked, answered = _named(_TICKED, outline, "progress"), _named(_ANSWERED, outline, "decisions")
    labels = [step.label for step in steps]
    # If labels repeat, as when each phase counts from 1, refer to the steps by position.
    if "" in labels or len(set(labels)) < len(labels):
        labels = [str(step.number) for step in steps]
    marked = []
    for step, label in zip(steps, labels, strict=True):
        done = step.done or label in ticked or (step.is_for_person and label in answered)
        marked.append(replace(step, label=label, done=done))
    return tuple(marked)


def _named(line: re.Pattern[str], outline: Outline, section: str) -> set[str]:
    """Return the steps that such lines of a section name, singly or as a range."""
    start, end = outline.span(section) or (0, 0)
    labels: set[str] = set()
    for first, last, *bare in set(line.findall(outline.prose[start:end])):
        labels.update([first.lower(), *bare])
        if last and first.isdigit():
            labels.update(map(str, range(int(first), int(last) + 1)))
    return labels


def _untick(task: str) -> tuple[str, bool]:
    """Return a task without its checkbox, and whether that was ticked or the task struck out."""
    if tick := _TICK.match(task):
        return task[tick.end() :], tick[1] != " "
    return task, bool(re.fullmatch(r"~~[^~]+~~", task))


def _read_steps(outline: Outline) -> tuple[Step, ...]:
    # A plan may have `## Steps (phase 1)` and `## Steps (phase 2)`.
    phases = [i for i, h in enumerate(outline.headings) if (h.name, h.level) == ("steps", 2)]
    spans = list(map(outline.body, phases)) or [
        outline.span("steps") or outline.span("tasks") or _opening(outline)
    ]
    prose, text = ("".join(view[a:b] for a, b in spans) for view in (outline.prose, outline.text))
    tables = [table for table in _tables(prose) if table]
    # A table of ports or versions has numbers in its first column too.
    titled = [table for table in tables if _STEPS_TITLE.match(table[0][0].strip("*_` "))]
    # Steps may come in several tables, one for each phase, all with like headers.
    titled.sort(key=lambda table: "task" not in _columns(table[0], 0))
    steps = [step for table in titled if _alike(table, titled[0]) for step in _table_steps(table)]
    if not steps and not (steps := _list_steps(prose, text)):
        steps = next(filter(None, map(_table_steps, tables)), [])
    return tuple(replace(step, number=number) for number, step in enumerate(steps, 1))


def _alike(table: list[list[str]], first: list[list[str]]) -> bool:
    shared = _columns(table[0][:20], 0).keys() & _columns(first[0][:20], 0).keys()
    return table[0] == first[0] or len(shared) > 1


def _opening(outline: Outline) -> tuple[int, int]:
    """Return the text above the first section, which is all of a plan that is only a list."""
    sections = (heading.start for heading in outline.headings if heading.level > 1)
    return 0, next(sections, len(outline.text))


def _tables(prose: str) -> Iterator[list[list[str]]]:
    """Yield each table's rows. A header above a rule starts a new table; a blank line does not."""
    rows: list[list[str]] = []
    for line in prose.split("\n"):
        cells = _cells(line) if "|" in line and not _NUMBERED.match(line) else []
        if len(cells) < 2:
            continue
        if all(_RULE_CELL.fullmatch(cell) for cell in cells):
            yield rows[:-1]
            rows = rows[-1:]
        else:
            rows.append(cells)
    yield rows


def _cells(line: str) -> list[str]:
    """Split a table row into cells. A pipe inside a code span does not split, escaped or not."""
    line = line.strip()
    bars = [part.start() for part in _CELL_PART.finditer(line) if part[0] == "|"]
    edges = zip([-1, *bars], [*bars, len(line)], strict=True)
    cells = [line[start + 1 : end].strip().replace("\\|", "|") for start, end in edges]
    return cells[line.startswith("|") : len(cells) - (not cells[-1])]


def _table_steps(rows: list[list[str]]) -> list[Step]:
    header = [] if _ROW_NUMBER.fullmatch(rows[0][0]) else rows[0]
    body = rows[bool(header) :]
    numbered = any(_ROW_NUMBER.fullmatch(row[0]) for row in body)
    first = int(numbered)
    columns = _columns(header, first) if header else _USUAL_COLUMNS
    if not numbered and "task" not in columns:
        return []
    columns.setdefault("task", first)
    steps: list[Step] = []
    for row in body:
        cell = {name: row[index] for name, index in columns.items() if index < len(row)}
        # A row whose number was left out is still a step; a caption or an empty row is not.
        is_step = not numbered or not row[0] or _ROW_NUMBER.fullmatch(row[0]) or cell.get("check")
        if cell.get("task") and is_step and row != header:
            step = _row_step(len(steps) + 1, " | ".join(row[first:]).strip(" |"), cell)
            label = re.search(_LABEL, row[0].lower()) if numbered else None
            done = step.done or bool(numbered and _DONE_MARK.search(row[0]))
            steps.append(replace(step, label=label[0] if label else "", done=done))
    return steps


def _columns(header: list[str], first: int) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, title in enumerate(header[first:], first):
        for name, starts in _COLUMNS.items():
            if title.lower().strip("*_` ").startswith(starts):
                columns.setdefault(name, index)
    return columns


def _row_step(number: int, text: str, cell: dict[str, str]) -> Step:
    verify = cell.get("check", "")
    check = check_in_cell(verify)
    criterion = "" if check or verify.lower() in NOTHING else verify
    touches = tuple(read_paths(cell.get("touches", "")))
    task, done = _untick(cell["task"])
    said = cell.get("touches", "").partition("(")[0].lower().strip("*_`. ")
    return Step(
        number,
        text.replace(cell["task"], task, 1),
        task,
        touches,
        check,
        criterion,
        route=cell.get("route", "").lower().strip("*_` "),
        touches_nothing=said == "no files" or bool(said and means_nothing(said)),
        done=done,
    )


def _list_steps(prose: str, text: str) -> list[Step]:
    """Read a step from each numbered item, with the code and inner lists under it."""
    kinds = (list(kind.finditer(prose)) for kind in (_STEP_HEADING, _NUMBERED, _STEP_LINE))
    items = next(filter(None, kinds), [])
    depth = len(items[0][1].expandtabs(4)) + 1 if items else 0
    items = [item for item in items if len(item[1].expandtabs(4)) <= depth]
    ends = [*(item.start() for item in items[1:]), len(text)]
    tasks = (text[item.end() : end].strip() for item, end in zip(items, ends, strict=False))
    unticked = enumerate(map(_untick, filter(None, tasks)), 1)
    return [
        Step(number, task, task, check=check_in_task(task), done=done)
        for number, (task, done) in unticked
    ]


def may_change_nothing(step: Step) -> bool:
    """Return whether a step needs no edit: `Touches` says so, or the task only looks or runs."""
    only_looks = (
        not step.is_whole_goal and _LOOKS.match(step.task) and not _THEN_WRITES.search(step.task)
    )
    return step.touches_nothing or bool(only_looks and not step.touches)
