"""Find, parse and check a project's flow files."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import list_names, read_text
from anchor_tui.engine.flows.model import Flow, FlowResult, FlowSet, FlowStep, Link
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.project import Project, folders_upward, locate_project
from anchor_tui.engine.text import literal, one_line

CODE = r"(?<![A-Za-z0-9])[A-Z0-9]{3,6}-[A-Z]{1,2}[0-9]{2}(?![A-Za-z0-9])"

_ARROW = r"(?:→|⟶|➔|➜|⇒|--?>|=>)"
_BULLET = r"(?:[-*+•–]|\d{1,3}[.)]) "
_HEADING = re.compile(rf"([*_`]*+)({CODE})(.*)")
_FIELD = re.compile(rf"(?:> ?|{_BULLET})?[*_]*+(fits|suggests)[*_ ]*+:(?:[*_]++ )? ?(.*)", re.I)
_TERMINAL = re.compile(rf"(?:> ?|{_BULLET})?[*_`]*+@terminal(?![a-z0-9])", re.I)
_ACTION = re.compile(r"[*_`]*+([\w]+)")
_MENTION = re.compile(rf"({_ARROW} ?)?[*_]{{0,2}}(`?)({CODE})`?[*_]{{0,2}}")
_EDGES = " -–—:|*_"

_Lines = list[tuple[int, str]]

MAX_NODES = 5000
_KINDS = {"flows/actions": ".action.md", "flows": ".flow.md"}

_WARNINGS = ("unrouted result", "undeclared action", "empty flow")


def read_nodes(text: str, file: str) -> Iterator[FlowStep | FlowResult]:
    for code, title, line, body in _sections(literal(text)):
        fields = [(m[1].lower(), m[2]) for _, text in body if (m := _FIELD.match(text))]
        if _is_result(code):
            name, _, explanation = title.partition(":")
            advice = "; ".join(value for field, value in fields if field == "suggests")
            yield FlowResult(code, name.strip(" *`"), explanation.lstrip(" *"), advice, file, line)
            continue
        fits = (_ACTION.match(value) for field, value in fields if field == "fits")
        action = next((match[1].upper() for match in fits if match), None)
        links = [link for number, text in body if (link := _link(text, number))]
        links.sort(key=lambda link: link.result or "")
        terminal = any(_TERMINAL.match(text) for _, text in body)
        yield FlowStep(code, title, tuple(links), terminal, action, file, line)


def _sections(text: str) -> list[tuple[str, str, int, _Lines]]:
    """Return the code, title, line number and body of each heading that has a code."""
    outline = Outline(text)
    headings = {heading.start: heading.text for heading in outline.headings}
    sections: list[tuple[str, str, int, _Lines]] = []
    start = 0
    # Blanking keeps offsets but removes line ends, so take line numbers from the source.
    for number, source in enumerate(text.split("\n"), 1):
        end = start + 1 + len(source)
        if match := _HEADING.match(one_line(headings.get(start, ""))):
            title = match[3].replace(match[1][::-1], "", 1).lstrip(" -–—:")
            sections.append((match[2], title, number, []))
        elif sections and (line := one_line(outline.prose[start:end])):
            sections[-1][3].append((number, line))
        start = end
    return sections


def _link(text: str, line: int) -> Link | None:
    mentions = _MENTION.finditer(text)
    first, second = next(mentions, None), next(mentions, None)
    if not first or _FIELD.match(text):
        return None
    bullet = re.match(_BULLET, text)
    start = bullet.end() if bullet else 0
    is_plain = bullet and first.start() == start and first[2] and not _is_result(first[3])
    if second and (second[1] or second[2]) and not (is_plain and _is_result(second[3])):
        words = (
            text[start : first.start()],
            text[first.end() : second.start()],
            text[second.end() :],
        )
        return Link(second[3], _condition(*words), first[3], line)
    return Link(first[3], _condition(text[first.end() :]), None, line) if is_plain else None


def _condition(*pieces: str) -> str:
    return one_line(" ".join(re.sub(_ARROW, " ", piece).strip(_EDGES) for piece in pieces))


def _is_result(code: str) -> bool:
    return code.partition("-")[2][0] in "OR"


def locate_flows(folder: str | None) -> Project:
    """Return the named folder, or else the nearest one upward that has flow files or `.plans/`."""
    if folder is None:
        for project in map(Project, folders_upward(os.getcwd())):
            if _files(project):
                return project
            if os.path.isdir(project.plans):
                break
    return locate_project(folder)


def load_flows(project: Project) -> FlowSet:
    """Read a folder's flow files. Raise UnreadableFile if one cannot be read."""
    flows: list[Flow] = []
    results: list[FlowResult] = []
    room = MAX_NODES
    for name, file in _files(project):
        nodes = list(islice(read_nodes(read_text(project.path(file)), file), room + 1))
        if (room := room - len(nodes)) < 0:
            raise UnreadableFile(
                file, f"the flows pass the limit of {MAX_NODES:,} steps and results"
            )
        results += (node for node in nodes if isinstance(node, FlowResult))
        steps = tuple(node for node in nodes if isinstance(node, FlowStep))
        if steps or os.path.dirname(file) == "flows":
            flows.append(Flow(name, steps, file))
    return FlowSet(tuple(flows), tuple(results))


def _files(project: Project) -> list[tuple[str, str]]:
    return [
        (name[: -len(suffix)], f"{folder}/{name}")
        for folder, suffix in _KINDS.items()
        for name in sorted(list_names(project.path(folder)))
        if name.lower().endswith(suffix) and name[0] != "."
    ]


class FlowFinding(NamedTuple):
    file: str
    line: int
    kind: str
    message: str

    @property
    def severity(self) -> str:
        return "warning" if self.kind in _WARNINGS else "error"


def audit(flow_set: FlowSet) -> list[FlowFinding]:
    found = list(_duplicates(flow_set))
    reached = _reachable(flow_set)
    for flow in flow_set.flows:
        if not flow.steps:
            advice = "a step is a heading that starts with a code, as in `### TIDY-P01 - lint`"
            found.append(FlowFinding(flow.file, 1, "empty flow", advice))
    for step in flow_set.steps.values():
        found += _faults(flow_set, step)
        if step.code not in reached:
            message = f"no path from a flow's first step leads to {step.code}"
            found.append(FlowFinding(step.file, step.line, "unreachable step", message))
    return sorted(found)


def _duplicates(flow_set: FlowSet) -> Iterator[FlowFinding]:
    nodes: list[FlowStep | FlowResult] = [step for flow in flow_set.flows for step in flow.steps]
    for node in (*nodes, *flow_set.declared_results):
        if (first := flow_set.steps.get(node.code) or flow_set.results[node.code]) is not node:
            message = f"{node.code} is already declared at {first.file}:{first.line}"
            yield FlowFinding(node.file, node.line, "duplicate code", message)


def _faults(flow_set: FlowSet, step: FlowStep) -> Iterator[FlowFinding]:
    def finding(kind: str, message: str, line: int = step.line) -> FlowFinding:
        return FlowFinding(step.file, line, kind, f"{step.code} {message}")

    if step.is_dead_end:
        yield finding("dead end", "has no exit; add one, or `> @terminal`")
    if flow_set.lacks_action(step):
        yield finding("undeclared action", f"fits {step.action}, which declares no results")
    for result in flow_set.unrouted(step):
        yield finding("unrouted result", f"has no exit for {result.code} {result.name}".rstrip())
    for link in step.links:
        if link.target not in flow_set.steps:
            yield finding("dangling link", f"leads to {link.target}, which is no step", link.line)
        if link.result and not flow_set.result_of(link):
            yield finding("dangling link", f"routes {link.result}, which is no result", link.line)


def _reachable(flow_set: FlowSet) -> set[str]:
    waiting = [flow.steps[0].code for flow in flow_set.flows if flow.steps]
    reached: set[str] = set()
    while waiting:
        if (code := waiting.pop()) not in reached and code in flow_set.steps:
            reached.add(code)
            waiting += (link.target for link in flow_set.steps[code].links)
    return reached
