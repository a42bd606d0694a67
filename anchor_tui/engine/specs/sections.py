"""A spec cut at its headings. Areas are made of these pieces, so an edit is traced to its areas."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_text
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.text import literal, one_line

_MAX_SECTION = 12_000  # characters
_MAX_PREAMBLE = 2_000
_MAX_SECTIONS = 200
_NUMBERING = re.compile(r"^\d+(?:\.\d+)*[.)]?\s+")


@dataclass(frozen=True)
class Spec:
    preamble: str  # what stands above the first section; every area is told it
    sections: dict[str, str]  # by heading


def read_spec(path: str) -> Spec:
    text = literal(read_text(path))
    headings = Outline(text).headings
    levels = Counter(heading.level for heading in headings)
    level = min((level for level in levels if levels[level] > 1), default=0)
    cuts = [heading for heading in headings if heading.level <= level]
    if cuts and cuts[0].level < level:
        del cuts[0]  # the title
    starts = [*(heading.start for heading in cuts), len(text)]
    preamble = text[: starts[0]].strip()
    bodies = [
        (_NUMBERING.sub("", one_line(heading.text))[:80] or "Section", text[heading.end : end])
        for heading, end in zip(cuts, starts[1:], strict=True)
    ]
    bodies = [(title, body) for title, body in bodies if body.strip()]
    if not bodies or len(preamble) > _MAX_PREAMBLE:
        preamble, bodies = "", [("Overview", preamble if bodies else text), *bodies]
    sections: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for title, body in bodies:
        for piece in _pieces(body.strip()):
            seen[title] += 1
            sections[f"{title} (part {seen[title]})" if seen[title] > 1 else title] = piece
    if not sections:
        raise AnchorError(f"{path} is empty; write what is wanted in it first")
    if len(sections) > _MAX_SECTIONS:
        raise AnchorError(f"{path} has over {_MAX_SECTIONS} sections; divide it into several specs")
    return Spec(preamble, sections)


def _pieces(body: str) -> Iterator[str]:
    while len(body) > _MAX_SECTION:
        breaks = (body.rfind(gap, _MAX_SECTION // 2, _MAX_SECTION) for gap in ("\n\n", "\n", " "))
        end = next((found for found in breaks if found > 0), _MAX_SECTION)
        yield body[:end]
        body = body[end:].lstrip("\n")
    if body:
        yield body
