"""What a reply says about itself. None of it is evidence; the ledger sets it against the checks."""

import re
from itertools import islice
from typing import Literal

from anchor_tui.engine.markdown import Outline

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


def has_footer(reply: str) -> bool:
    return "## Result" in reply and "## How to verify" in reply


def read_claim(reply: str) -> Claim:
    """The claim in the first `## Result` section.

    "Not done" and its kin are `blocked`, or `unparseable` beside a word of success.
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
    """The SUGGEST-ESCALATE, -DOWNGRADE or -REROUTE line among the first twelve, outside code."""
    prose = Outline(reply).prose[1:]
    for line in islice(re.finditer(r"\S.*", reply), _OPENING_LINES):
        if _SUGGESTION.match(prose, line.start()):
            return line[0].rstrip()[:_MAX_SUGGESTION]
    return None
