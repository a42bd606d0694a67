"""Read what a reply holds besides edits: its claim, its footer, or a markdown document.

A claim is never evidence. The ledger compares it with what the checks found.
"""

import re
from itertools import islice, pairwise
from typing import TYPE_CHECKING, Literal

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.edits.parse import without_edits
from anchor_tui.engine.fleet.messages import Reply
from anchor_tui.engine.markdown import Outline
from anchor_tui.engine.text import literal, one_line

if TYPE_CHECKING:  # The review queue reads this module, and the workspace is slow to import.
    from anchor_tui.engine.executors.base import StepContext

Claim = Literal["blocked", "should-work", "success", "unparseable"]

_OPENING_LINES = 12
_MAX_SUGGESTION = 300
_SUGGESTION = re.compile(r"[*_`]*SUGGEST-(?:ESCALATE|DOWNGRADE|REROUTE)", re.I)
_RESULT = re.compile(r"## Results?\b(.*?)(?=\n {0,3}##? |\Z)", re.S)

_BLOCKED = (
    r"\b(?:blocked|(?:cannot|can't|cant|will not) proceed|stuck|escalate|escalation|refusing"
    r"|hold(?:ing)? (?:for|on)|needs? (?:an? )?(?:human|planner|bigger model)|out of scope)\b"
)
_HEDGED = (
    r"\b(?:should (?:work|pass|be (?:fine|ok|okay))|ought to work|likely|probably|presumably"
    r"|i believe|i think|seems to|appears to|unverified|hopefully|fingers crossed)\b"
)
_SUCCESS = (
    r"\b(?:success|succeeded|done|completed?|ok|okay|pass(?:ed)?|works|working|fixed|implemented"
    r"|shipped|green|all good|verified|ready)\b"
)
_NOT = (
    r"(?:\b(?:not|no|never|nothing|none|cannot|cant|without|unable to|failed to|far from"
    r"|partly|partially|half|almost|nearly)|n't)[ -]"
    r"(?:(?:yet|be|been|is|was|were|are|get|got|it|all|of|the|longer|fully|quite|really|entirely"
    r"|completely|actually|currently|tests?|checks?|need|to) ){0,4}"
)

_BLOCKED_LINE = re.compile(r"^[ *_#>]*+(?:(?i:status)[*_:]++ [*_]*+)?BLOCKED\b.*", re.M)

_NO_CHANGE = re.compile(
    r"\b(?:no (?:further |code )?(?:change|edit)s? (?:is |are |was |were )?"
    r"(?:needed|required|necessary)"
    r"|needs? no (?:change|edit)|nothing (?:to (?:change|do)|need(?:s|ed))"
    r"|already (?:done|there|in place|covered|implemented|holds|exists))",
    re.I,
)
_FENCE = re.compile(r"^ {0,3}(`{3,}+|~{3,}+)[ \t]*+([^`\s]*+)[ \t]*+$", re.M)
_HEADING = re.compile(r"\s*##? ")
_SIGN_OFF = re.compile(
    r"\s*(?:-{3,}\s*\Z|(?:please )?let me know|(?:i )?hope th|feel free|would you like|shall i )",
    re.I,
)
_FOOTER_NEXT = re.compile(r"[\s-]*## Result")
_CLOSING_CHARACTERS = 3000
_FOOTER_HEADINGS = ("result", "how to verify", "deferred / concerns")


def has_footer(reply: str) -> bool:
    return "## Result" in reply and "## How to verify" in reply


def read_claim(reply: str) -> Claim:
    """Classify the claim in the first `## Result` section.

    A denial such as "not done" is `blocked`, or `unparseable` if a word of success is there too.
    """
    # An edit to a markdown file may hold such a heading too, inside its fence.
    section = has_footer(reply) and (_RESULT.search(Outline(reply).prose) or _RESULT.search(reply))
    if not section:
        return "unparseable"
    words = re.sub(r"[*`]", "", section[1].lower().replace("’", "'"))
    words = " ".join(re.sub(r"(?<=\w) *\n", " .\n", words).split())
    words = re.sub(_NOT + _BLOCKED, "", words)
    if re.search(_BLOCKED, words):
        return "blocked"
    words = re.sub(rf"{_NOT}verified\b", "unverified", words)
    words, denials = re.subn(rf"{_NOT}(?:{_SUCCESS}|(?:work|succeed|finish(?:ed)?)\b)", "", words)
    if denials:
        return "unparseable" if re.search(_SUCCESS, words) else "blocked"
    if re.search(_HEDGED, words):
        return "should-work"
    return "success" if re.search(_SUCCESS, words) else "unparseable"


def read_suggestion(reply: str) -> str | None:
    """Find a SUGGEST-ESCALATE, -DOWNGRADE or -REROUTE line in the first twelve of prose."""
    prose = Outline(reply).prose[1:]
    for line in islice(re.finditer(r"\S.*", reply), _OPENING_LINES):
        if _SUGGESTION.match(prose, line.start()):
            return line[0].rstrip()[:_MAX_SUGGESTION]
    return None


def require_whole(reply: Reply) -> None:
    if reply.is_cut and reply.reasoning and not reply.text.strip():
        raise EditError(
            "The reply was cut off while reasoning, at the most that the endpoint allows.",
            "Take one small step at a time.",
        )
    if reply.is_cut:
        raise EditError("The reply was cut off before its end.", "Send only the lines to change.")
    if not reply.text.strip():
        what = "only reasoning" if reply.reasoning else "nothing"
        raise EditError(f"The reply held {what}.", "Put the edits in the answer itself.")


def require_believable(text: str, context: "StepContext") -> None:
    """Raise EditError if a closing message casts a doubt that no check could settle."""
    is_plainly_blocked = _BLOCKED_LINE.search(Outline(text).prose) and not context.has_failing_check
    if (is_plainly_blocked or not context.is_checked) and (
        cause := why_blocked(text, context.step.task)
    ):
        raise EditError(cause)
    if not (context.is_checked or has_footer(text)):
        raise EditError("The reply has no footer.", "End with `## Result` and `## How to verify`.")


def must_change(context: "StepContext", closing_message: str) -> bool:
    """Return whether a hand-in with no edit is a failure.

    One step among several may turn out to need none, if the model says so or its check shows it.
    """
    if not (context.needs_change and context.is_one_of_several):
        return context.needs_change
    is_done_already = context.has_failing_check and context.diff_so_far
    return not (is_done_already or _NO_CHANGE.search(Outline(closing_message).prose))


def why_blocked(text: str, task: str) -> str:
    """Return the words in which a reply says that the model is blocked, if it does."""
    if line := _BLOCKED_LINE.search(Outline(text).prose):
        said = line[0]
    elif read_claim(text) == "blocked" and read_claim(_without_echoes(text, task)) == "blocked":
        said = result_of(text)
    else:
        return ""
    return f"The reply says that it is blocked: {one_line(said)[:300]}"


def result_of(text: str) -> str:
    """Return what the reply says under `## Result`."""
    return Outline(text).section("result") or text.rpartition("## Result")[2].strip()


def closing_words(reply: str) -> str:
    """Return what a reply says in prose, without its edits and its footer's headings."""
    lines = (line.rstrip() for line in without_edits(reply))
    said = [line for line in lines if line and line.lower().strip("# ") not in _FOOTER_HEADINGS]
    return "\n".join(said)[-_CLOSING_CHARACTERS:]


def _without_echoes(text: str, task: str) -> str:
    """Remove phrases that repeat the task.

    Otherwise "listed the blocked users" would be read as the model being blocked.
    """
    for first, second in set(pairwise(re.findall(r"\w+", task.lower())[:200])):
        if first not in ("not", "no", "is", "was", "am", "are", "to", "how"):
            text = re.sub(rf"\b{first} {second}\b", "it", text, flags=re.I)
    return text


class UnusableReply(AnchorError):
    """The model answered, but not with what was asked for."""


def whole_text(reply: Reply) -> str:
    """Return the reply's text. Raises UnusableReply if it is empty or was cut off."""
    if reply.is_cut:
        raise UnusableReply("the reply was cut off before its end")
    if not reply.text.strip():
        raise UnusableReply(f"the reply held {'only reasoning' if reply.reasoning else 'nothing'}")
    return reply.text.strip()


def read_document(reply: str, kind: str) -> str:
    """Cut the document out of a reply, from its title or first section up to the footer."""
    text = _unfenced(literal(reply))
    headings = Outline(text).headings
    own = [heading for heading in headings if heading.name not in _FOOTER_HEADINGS]
    titles = [heading for heading in own if heading.text.lower().startswith(f"{kind.lower()}:")]
    start = next((heading.start for heading in titles or own), 0)
    footer = (h.start for h in headings if h.name in _FOOTER_HEADINGS and h.start > start)
    paragraphs = text[start : next(footer, len(text))].strip().split("\n\n")
    while len(paragraphs) > 1 and _SIGN_OFF.match(paragraphs[-1]):
        paragraphs.pop()
    return "\n\n".join(paragraphs) + "\n"


def _unfenced(text: str) -> str:
    """Remove a fence around the whole document. Models nest ``` inside ```, so this is a guess."""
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
