"""Read and change a plan's text, files and check, keeping every other byte.

As with fields, edits are proposed, and the first after which all else reads as before is taken.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.markdown import Outline, fenced
from anchor_tui.engine.plans.body import PlanBody, read_body
from anchor_tui.engine.plans.drafts import code_span, inline
from anchor_tui.engine.plans.edit import Splice, append_to_section, end_of_line, goal_heading
from anchor_tui.engine.plans.field_edits import Edit, applied, last_first
from anchor_tui.engine.plans.front_matter import read_front_matter
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.sections import CRITERIA, GOALS, find_goal, opening_end
from anchor_tui.engine.plans.step_tables import cell_spans, table_steps
from anchor_tui.engine.plans.steps import may_change_nothing
from anchor_tui.engine.scope import CODE_SPAN, read_generated, read_paths
from anchor_tui.engine.text import means_nothing

_LONGEST_TITLE = 80
_LEAD = "Resolve this:\n\n"  # Anchor's scripts would take a goal that is all code for none.
_QUOTED = re.compile(rf"{_LEAD}(`{{3,}}+)text\n(.*)\n\1", re.S)
# Lines that may be structure to some reader of plans, if not to ours today.
_STRUCTURE = re.compile(r"^\s*+(?:#|[-*+] \[|- \*\*[\w ]+:|\||\d+[.)] |```|~~~)|<!--", re.M)

_Span = tuple[int, int]


class CannotEdit(AnchorError):
    pass


def title_of(text: str) -> str:
    """Make a title of a text's first line: short, and with nothing that would hold the plan."""
    line = inline(text.strip().partition("\n")[0][:1000]).strip("# ")
    if len(line) > _LONGEST_TITLE:
        cut = line[:_LONGEST_TITLE]
        line = f"{cut.rpartition(' ')[0] if ' ' in cut[_LONGEST_TITLE // 2 :] else cut[:-1]}…"
    line = line.removeprefix("Plan:").strip()
    title = f"Plan: {line}"
    if parse_header(f"# {title}\n", "") != parse_header("# A\n", "")._replace(title=title):
        line = " ".join(re.findall(r"[\w'…-]+", line))
    return line or "Untitled"


def task_of(title: str) -> str:
    """Return the table cell for a plan's one step. "Read fails" must not ask only to read."""
    cell = title.replace("|", "\\|")
    steps = table_steps(f"| 1 | {cell} |")
    if steps and steps[0].task == title and "`" not in title:
        step = steps[0]
        if not (step.done or step.is_housekeeping or may_change_nothing(step)):
            return cell
    return f"Resolve: {cell.replace('`', '')}".strip()


def goal_of(text: str) -> str:
    """Return the goal as it was typed or pasted, or loose text that would become the goal."""
    return unquoted(text[slice(*span)] if (span := _goal_span(text)) else "")


def unquoted(goal: str) -> str:
    return quoted[2] if (quoted := _QUOTED.fullmatch(goal)) else goal


def files_of(body: PlanBody) -> tuple[str, ...] | None:
    """Return the plan's files, or None if several steps have their own."""
    if body.scope and body.scope.is_from_touches and len(body.steps) > 1:
        return None
    return body.scope.allowed if body.scope else ()


def check_of(body: PlanBody) -> str | None:
    """Return the plan's check, or None if it has several."""
    of_steps = [step.check for step in body.steps if step.check]
    checks = {*of_steps, *body.final_checks}
    if len(checks) > 1 or (of_steps and len(body.steps) > 1):
        return None
    return checks.pop() if checks else ""


def goal_edit(text: str, goal: str) -> Edit:
    """Put the goal in as it is, or in a fence if some of it would be read as part of the plan."""
    span, quoted = _goal_span(text), _LEAD + fenced(goal, "text")
    old = text[slice(*span)] if span else ""
    has_new_structure = len(_STRUCTURE.findall(goal)) > len(_STRUCTURE.findall(old))
    is_plain = not (_QUOTED.fullmatch(old) or (has_new_structure and not _STRUCTURE.search(old)))

    def edits() -> Iterator[Edit]:
        for new in (goal, quoted) if is_plain else (quoted,):
            if span:
                gap = "" if old else "\n"
                yield [_smallest(span[0], old, gap + new)]
            else:
                yield [_new_section(text, "Goal", new)]

    def is_set(edited: str) -> bool:
        body = read_body(edited)
        can_run = bool(body.steps) or not read_body(text).steps
        # A fence must not hide a line of the old goal that held the plan.
        hides = quoted in edited and _doubts(edited) != _doubts(text)
        return goal_of(edited) == goal and can_run and not hides

    why = "The plan's steps or fields would change with this text"
    return _first_good(text, edits(), is_set, "goal", why)


def task_edit(text: str, old_title: str, title: str) -> Edit:
    """If the plan's one step is only named after its title, rename that too."""
    span = _cell(text, "task")
    if span and text[slice(*span)].strip() in (task_of(old_title), old_title):
        return [_into_cell(span, task_of(title))]
    return []


def files_edit(text: str, files: Sequence[str]) -> Edit:
    scope, spans = read_body(text).scope, [code_span(path) for path in files]

    def edits() -> Iterator[Edit]:
        if (not scope or scope.is_from_touches) and (cell := _cell(text, "touches")):
            yield [_into_cell(cell, ", ".join(spans).replace("|", "\\|"))]
        elif section := Outline(text).span("files in scope"):
            yield _scope_edit(text, section, files)
        else:
            yield [append_to_section(text, None, "Files in scope", _bullets(files))]

    def is_set(edited: str) -> bool:
        after = read_body(edited).scope
        if not files:
            return after is None
        return bool(after and set(after.allowed) == set(read_paths(", ".join(spans))))

    return _first_good(text, edits(), is_set, "files", "The plan would not read these as its files")


def check_edit(text: str, check: str) -> Edit:
    old, outline = check_of(read_body(text)), Outline(text)
    new, cell = code_span(check) if check else "", _cell(text, "check")
    sections = [span for span in map(outline.span, CRITERIA) if span]

    def edits() -> Iterator[Edit]:
        if not old:
            if cell and means_nothing(text[slice(*cell)].strip()):
                yield [_into_cell(cell, new.replace("|", "\\|"))]
            section = sections[0] if sections else None
            yield [append_to_section(text, section, "Done when", f"- {new} passes.")]
            return
        is_in_cell = cell and read_body(text).steps[0].check
        in_cell = [_into_cell(cell, new.replace("|", "\\|"))] if cell and is_in_cell else []
        places = sections if is_in_cell else [*sections, *filter(None, [outline.span("steps")])]
        named = [
            (found.start() - 1, found.end() - 1)
            for place in places
            for found in re.compile(CODE_SPAN).finditer(outline.prose, *place)
            if found[2].strip() == old
        ]
        if new:
            yield last_first([*in_cell, *(Splice(*span, new) for span in named)])
        yield last_first([*in_cell, *(_without_line(text, start) for start, _ in named)])

    why = "The plan would not read this as its check"
    return _first_good(text, edits(), lambda t: check_of(read_body(t)) == check, "check", why)


def _first_good(
    text: str, edits: Iterable[Edit], is_set: Callable[[str], bool], part: str, why: str
) -> Edit:
    before, doubts = _all_but(part, text), _doubts(text)
    for edit in edits:
        edited = applied(edit, text)
        if is_set(edited) and _doubts(edited) <= doubts and _all_but(part, edited) == before:
            return edit
    raise CannotEdit(why)


def _doubts(text: str) -> set[str]:
    return set(parse_header(text, "").doubts)


def _all_but(part: str, text: str) -> object:
    """Read everything in a plan that must survive a change to this part."""
    header = parse_header(text, "")._replace(doubts=(), goal="")
    body = replace(read_body(text), text="")
    steps = body.listed_steps
    if part == "goal":
        return header, replace(body, goal="", steps=steps), read_generated(Outline(text))
    if part == "files":
        steps = tuple(replace(step, text="", touches=(), touches_nothing=False) for step in steps)
        forbidden = body.scope.forbidden if body.scope else ()
        return header, replace(body, steps=steps, scope=None), forbidden
    # In a list, a step's check is among its words.
    tasks = [(re.sub(CODE_SPAN, "", step.task), step.touches, step.route) for step in steps]
    return header, replace(body, steps=(), done_when="", final_checks=()), tasks


def _goal_span(text: str) -> _Span | None:
    outline = Outline(text)
    goal, start = find_goal(outline, read_front_matter(outline))
    if start is not None:
        end = next(span[1] for span in map(outline.span, GOALS) if span and span[0] == start)
        return _stripped(text, start - 1, end - 1)
    if goal := goal.strip():  # in a `**Goal:**` line or the front matter, or else the title
        found = re.search(rf"(?i:{'|'.join(GOALS)})[*_]*:[*_\s\"']*({re.escape(goal)})", text)
        return found.span(1) if found else None
    if (heading := goal_heading(text)).text:
        loose = _stripped(text, heading.start, max(opening_end(outline) - 1, heading.start))
        return loose if loose[0] < loose[1] else None
    return None


def _stripped(text: str, start: int, end: int) -> _Span:
    part = text[start:end].rstrip()
    blank_lines = re.match(r"(?:[ \t]*+\n)*+", part)
    return start + (blank_lines.end() if blank_lines else 0), start + len(part)


def _smallest(start: int, old: str, new: str) -> Splice:
    """Replace only what differs, so that the rest keeps its own line ends."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    return Splice(start + head, start + len(old) - tail, new[head : len(new) - tail])


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are not paths)


def _new_section(text: str, title: str, lines: str) -> Splice:
    at = len(text[: opening_end(Outline(text)) - 1].rstrip())
    return Splice(at, at, ("\n\n" if at else "") + f"## {title}\n{lines}" + ("" if at else "\n"))


def _cell(text: str, column: str) -> _Span | None:
    """Return where a cell of the plan's only step lies, if that is a table's row."""
    steps, prose = read_body(text).listed_steps, Outline(text).prose[1:]
    return cell_spans(prose, steps[0]).get(column) if len(steps) == 1 else None


def _into_cell(span: _Span, value: str) -> Splice:
    return Splice(*span, f" {value} " if value else " ")


def _without_line(text: str, offset: int) -> Splice:
    return Splice(max(text.rfind("\n", 0, offset), 0), end_of_line(text, offset), "")


def _bullets(files: Iterable[str]) -> str:
    return "\n".join(f"- {code_span(path)}" for path in files)


def _scope_edit(text: str, section: _Span, files: Sequence[str]) -> Edit:
    """Drop the lines of files that are no longer wanted, and add new ones at the top."""
    start, end = section[0] - 1, section[1] - 1
    if not files:  # An empty section would allow no file.
        return [Splice(_without_line(text, start).start, min(end, len(text.rstrip())), "")]
    had = set(files_of(read_body(text)) or ())
    kept, splices = had.intersection(files), []
    for line in re.compile(r"\n.+").finditer(text, start, end):
        named = had.intersection(read_paths(line[0].strip().lstrip("-*+ ")))
        if not named.issubset(files):
            splices.append(Splice(*line.span(), ""))
            kept -= named
    added = _bullets(path for path in files if path not in kept)
    return last_first([*splices, Splice(start, start, added and f"\n{added}")])
