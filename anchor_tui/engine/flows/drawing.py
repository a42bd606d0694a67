"""Draw flows as rows of text, or as a Mermaid flowchart."""

import re
import textwrap
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple
from unicodedata import east_asian_width

from anchor_tui.engine.flows.model import Flow, FlowSet, FlowStep, Link
from anchor_tui.engine.text import one_line

LEGEND = "► entry  ● step  ■ end"
_LABEL_COLUMN = 32

DIRECTIONS = ("TD", "LR", "RL", "BT")

# In Mermaid, ASCII punctuation can be syntax, HTML or markdown. Its lexer also takes any line that
# contains `direction TB` for a statement.
_UNSAFE = re.compile(r"[^A-Za-z0-9 ,.'?/\x80-\U0010ffff-]|(?<=direction) ")
_COLOURS = {
    "entry": "fill:#dbeafe,stroke:#1d4ed8,color:#111",
    "terminal": "fill:#dcfce7,stroke:#15803d,color:#111",
}


class Row(NamedTuple):
    lead: str = ""
    text: str = ""
    tone: Literal["strong", "plain", "muted", "warn", "bad"] = "plain"
    hang: str = ""  # the prefix of its continuation lines

    def folded(self, width: int) -> list[tuple[str, str]]:
        """Wrap the text, and return each line's prefix and text."""
        # textwrap counts characters and not cells, so pad each wide character while it wraps.
        text = "".join(c + ("\0" if east_asian_width(c) in "WF" else "") for c in self.text)
        # A line break may separate a character from its padding.
        room = width - len(self.lead) - ("\0" in text)
        lines = textwrap.wrap(text, max(room, 10), break_on_hyphens=False) or [""]
        leads = [self.lead, *[self.hang.ljust(len(self.lead))] * (len(lines) - 1)]
        return [(lead, line.replace("\0", "")) for lead, line in zip(leads, lines, strict=True)]


def draw_flow(flow_set: FlowSet, flow: Flow) -> list[Row]:
    rows = [Row("", one_line(f"{flow.name} · {flow.file or 'built in'}"), "strong")]
    rows.append(Row("", LEGEND if flow.steps else "It has no steps.", "muted"))
    for step in flow.steps:
        rows += [Row(), *draw_step(flow_set, step, is_entry=step is flow.steps[0])]
    return rows


def draw_step(flow_set: FlowSet, step: FlowStep, *, is_entry: bool = False) -> list[Row]:
    mark = ("►" if is_entry else "") + ("■" if step.terminal else "") or "●"
    rows = [Row(f"{mark} ", f"{step.code}  {step.title}".rstrip(), "strong")]
    branches = list(_branches(flow_set, step))
    if step.action:
        lacks = flow_set.lacks_action(step)
        fits = f"fits {step.action}" + (", which is not declared" if lacks else "")
        rail = "│ " if branches else "  "
        rows.append(Row(rail, fits, "warn" if lacks else "muted", rail))
    for number, (branch, *notes) in enumerate(branches, 1):
        fork, rail = ("└─ ", " ") if number == len(branches) else ("├─ ", "│")
        rows.append(branch._replace(lead=fork, hang=rail))
        rows += (note._replace(lead=f"{rail}    ", hang=rail) for note in notes)
    return rows


def _branches(flow_set: FlowSet, step: FlowStep) -> Iterator[list[Row]]:
    """Return each link out of a step, followed by its notes.

    Links that differ only in target share a branch.
    """
    groups = [
        (_caption(flow_set, links[0]), links)
        for _, group in groupby(step.links, key=lambda link: (link.result, link.condition))
        if (links := list(group))
    ]
    column = min(max((len(caption) for caption, _ in groups), default=0), _LABEL_COLUMN)
    for caption, links in groups:
        missing = any(link.target not in flow_set.steps for link in links)
        shaft = f"{caption} ".lstrip().ljust(column + 1, "─")
        text = f"{shaft}─► {_destinations(flow_set, links)}"
        rows = [Row("", text, "bad" if missing else "plain")]
        if (result := flow_set.result_of(links[0])) and result.suggestion:
            rows.append(Row("", f"suggests: {result.suggestion}", "muted"))
        yield rows
    for result in flow_set.unrouted(step):
        yield [Row("", one_line(f"{result.code} {result.name} is not routed"), "warn")]
    if step.is_dead_end:
        yield [Row("", "dead end: it has no exit, and is not marked @terminal", "bad")]


def _caption(flow_set: FlowSet, link: Link) -> str:
    result = flow_set.result_of(link)
    name = result.name if result and not link.condition.startswith(result.name) else ""
    return " ".join(filter(None, (link.result, name, link.condition)))


def _destinations(flow_set: FlowSet, links: list[Link]) -> str:
    def name(code: str) -> str:
        if not (step := flow_set.steps.get(code)):
            return f"{code} (no such step)"
        # A built-in step's code is a word, which needs no title.
        return f"{code} {step.title}".rstrip() if step.file else code

    return ", ".join(name(link.target) for link in links)


def flowchart(flow_set: FlowSet, flows: list[Flow], direction: str = "TD") -> str:
    direction = direction.upper() if direction.upper() in DIRECTIONS else "TD"
    lines = []
    for number, flow in enumerate(flows, 1):
        nodes = list(map(_node, flow.steps))
        if len(flows) > 1:
            title = f'subgraph flow{number}["{_escaped(flow.name)}"]'
            nodes = [title, f"  direction {direction}", *(f"  {node}" for node in nodes), "end"]
        lines += nodes
    steps = [step for flow in flows for step in flow.steps]
    outside = {link.target for step in steps for link in step.links} - {s.code for s in steps}
    lines += (
        _node(flow_set.steps.get(c) or FlowStep(c, "no such step", ())) for c in sorted(outside)
    )
    for step in steps:
        for link in step.links:
            label = _escaped(flow_set.label(link))
            arrow = f'-->|"{label}"|' if label else "-->"
            lines.append(f"{_id(step.code)} {arrow} {_id(link.target)}")
    entries = [flow.steps[0] for flow in flows if flow.steps]
    for name, members in (("entry", entries), ("terminal", [s for s in steps if s.terminal])):
        if members:
            ids = ",".join(_id(step.code) for step in members)
            lines += [f"classDef {name} {_COLOURS[name]}", f"class {ids} {name}"]
    return "\n  ".join([f"flowchart {direction}", *lines])


def _node(step: FlowStep) -> str:
    name = " — ".join(filter(None, (step.code, step.title)))
    label = "<br/>".join(_escaped(line) for line in (name, step.action) if line)
    return _id(step.code) + (f'(["{label}"])' if step.terminal else f'["{label}"]')


def _id(code: str) -> str:
    return code.replace("-", "_")


def _escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"#{ord(match[0])};", one_line(text))
