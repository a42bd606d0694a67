"""Finding the markdown document in a reply that also has chatter, a fence or a footer."""

import re

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.messages import Reply
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.text import literal

_FENCE = re.compile(r"^ {0,3}(`{3,}+|~{3,}+)[ \t]*+([^`\s]*+)[ \t]*+$", re.M)
_HEADING = re.compile(r"\s*##? ")
_SIGN_OFF = re.compile(
    r"\s*(?:-{3,}\s*\Z|(?:please )?let me know|(?:i )?hope th|feel free|would you like|shall i )",
    re.I,
)
_FOOTER_NEXT = re.compile(r"[\s-]*## Result")
_FOOTER = ("result", "how to verify", "deferred / concerns")


class UnusableReply(AnchorError):
    """The model answered, but not with what was asked for."""


def whole_text(reply: Reply) -> str:
    """The reply's text. Raises UnusableReply if it is empty or was cut off."""
    if reply.is_cut:
        raise UnusableReply("the reply was cut off before its end")
    if not reply.text.strip():
        raise UnusableReply(f"the reply held {'only reasoning' if reply.reasoning else 'nothing'}")
    return reply.text.strip()


def read_document(reply: str, kind: str) -> str:
    """From the title (`# <kind>: …`) or the first section, up to the footer."""
    text = _unfenced(literal(reply))
    headings = Outline(text).headings
    own = [heading for heading in headings if heading.name not in _FOOTER]
    titles = [heading for heading in own if heading.text.lower().startswith(f"{kind.lower()}:")]
    start = next((heading.start for heading in titles or own), 0)
    footer = (h.start for h in headings if h.name in _FOOTER and h.start > start)
    paragraphs = text[start : next(footer, len(text))].strip().split("\n\n")
    while len(paragraphs) > 1 and _SIGN_OFF.match(paragraphs[-1]):
        paragraphs.pop()
    return "\n\n".join(paragraphs) + "\n"


def _unfenced(text: str) -> str:
    """Models nest ``` inside ```, so an inner fence is told by its language or by what follows."""
    sections = (h.start for h in Outline(text).headings if h.name in ("goal", "steps"))
    first_section = next(sections, len(text))
    fences = list(_FENCE.finditer(text))
    for index, opener in enumerate(fences):
        if opener.start() > first_section:
            break
        if opener[2].lower() in ("", "md", "markdown") and _HEADING.match(text, opener.end()):
            return text[opener.end() : _closing(opener, fences[index + 1 :], text)]
    return text


def _closing(opener: re.Match[str], later: list[re.Match[str]], text: str) -> int:
    alike = [fence for fence in later if fence[1].startswith(opener[1])]
    last_section = text.partition("\n## Result")[0].rfind("\n## ")
    is_inside = False
    for index, fence in enumerate(alike):
        has_partner = index + 1 < len(alike) and not alike[index + 1][2]
        is_early = index + 2 < len(alike) or fence.start() < last_section
        opens = fence[2] or (has_partner and is_early)
        if not is_inside and (not opens or _FOOTER_NEXT.match(text, fence.end())):
            return fence.start()
        is_inside = not is_inside
    return len(text)
