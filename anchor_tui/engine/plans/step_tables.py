"""Read steps from markdown tables."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from anchor_tui.engine.plans.commands import check_in_cell
from anchor_tui.engine.plans.steps import STEP_LABEL, Step
from anchor_tui.engine.scope import CODE_SPAN, NOTHING, read_paths
from anchor_tui.engine.text import means_nothing

_CELL_PART = re.compile(rf"\\\||{CODE_SPAN}|\|")
_ROW_NUMBER = re.compile(
    rf"(?:\[x\])?[\W_]*+(?:step |[st]-?)?{STEP_LABEL}(?: ?\([^()]*\))?[\W_]*+", re.I
)
_DONE_MARK = re.compile(r"[✅✓✔☑]|~~|\[[xX]\]")
_STEPS_TITLE = re.compile(r"(?:#|no?\.?|nr\.?|id|step ?#?|task|\d+\.?|)$", re.I)
_RULE_CELL = re.compile(r":?-+:?")
_LIST_ITEM = re.compile(r"[ \t]*(?:\d{1,9}[.)]|[-*+] \[.\])[ \t]+\S")
_COLUMNS = {
    "task": ("task", "step", "action", "description", "what"),
    "touches": ("touch", "file", "path"),
    "check": ("verif", "check"),
    "route": ("route",),
}
_USUAL_COLUMNS = {name: place for place, name in enumerate(_COLUMNS, 1)}
_TICK = re.compile(r"\s*+(?:\[([ xX])\]|([✅✓✔☑])\ufe0f?)\s*+")


def table_steps(prose: str, *, guess: bool = False) -> list[Step]:
    """Read the tables that are headed like steps or, with `guess`, the first that could be."""
    tables = [table for table in _tables(prose) if table]
    if guess:
        return next(filter(None, map(_table_steps, tables)), [])
    # A table of ports or versions has numbers in its first column too.
    titled = [table for table in tables if _STEPS_TITLE.match(table[0][0].strip("*_` "))]
    # Steps may come in several tables, one for each phase, all with like headers.
    titled.sort(key=lambda table: "task" not in _columns(table[0], 0))
    return [step for table in titled if _alike(table, titled[0]) for step in _table_steps(table)]


def cell_spans(prose: str, step: Step) -> dict[str, tuple[int, int]]:
    """Return where each cell of a step's row lies, by column. Empty if no table has the step."""
    header = ""
    for row in re.finditer(r"^[ \t]*+\|.*", prose, re.M):
        cells = _cells(row[0])
        if all(map(_RULE_CELL.fullmatch, cells)):
            continue
        if header and step.text in (s.text for s in _table_steps([_cells(header), cells])):
            bars = [row.start() + p.start() for p in _CELL_PART.finditer(row[0]) if p[0] == "|"]
            spans = [(start + 1, end) for start, end in pairwise(bars)]
            columns = _columns(_cells(header), int(bool(_ROW_NUMBER.fullmatch(cells[0]))))
            return {name: spans[index] for name, index in columns.items() if index < len(spans)}
        header = row[0]
    return {}


def untick(task: str) -> tuple[str, bool]:
    """Return a task without its checkbox, and whether that was ticked or the task struck out."""
    if tick := _TICK.match(task):
        return task[tick.end() :], tick[1] != " "
    return task, bool(re.fullmatch(r"~~[^~]+~~", task))


def _alike(table: list[list[str]], first: list[list[str]]) -> bool:
    shared = _columns(table[0][:20], 0).keys() & _columns(first[0][:20], 0).keys()
    return table[0] == first[0] or len(shared) > 1


def _tables(prose: str) -> Iterator[list[list[str]]]:
    """Yield each table's rows. A header above a rule starts a new table; a blank line does not."""
    rows: list[list[str]] = []
    for line in prose.split("\n"):
        cells = _cells(line) if "|" in line and not _LIST_ITEM.match(line) else []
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
            label = re.search(STEP_LABEL, row[0].lower()) if numbered else None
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
    task, done = untick(cell["task"])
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
