"""One step of a plan, and what its words say of the kind of work."""

import re
from dataclasses import dataclass

STEP_LABEL = r"\d{1,4}(?:\.\d{1,4}){0,3}[a-z]?"
PART_OF = "\nThis is part of: "  # ends a task that stands under a grouping item
_PERSON = re.compile(
    r"(?:.{0,40}(?:[+&,]|\band) )?"  # as in `reasoner + human`
    r"(?:(?:an? |the )?(?:human|person|operator|owner|user|manual|me)\b|@\w)"
)
# Such as `T012 [P] [US1] ` or `1.2 **`.
_LEAD = re.compile(rf"(?:[A-Z]{{0,4}}-?{STEP_LABEL}[.:)]? ++)?(?:\[\w{{1,5}}\] *+)*+[*_]*+")
_LOOKS = re.compile(
    r"(?:(?:finally|then|first|now),? )?(?:(?:re-?)?run|verify|confirm|read|review|inspect"
    r"|investigate|reproduce|look (?:at|through)|check (?:that|whether|if)|do not|don't"
    r"|(?:leave|keep)\b.{0,120}\b(?:unchanged|untouched|alone|intact|as (?:it |they )?(?:is|are))"
    r"|(?:make sure|ensure|check)\b[^.]{0,80}\b(?:pass(?:es)?|green|unchanged))\b",
    re.I,
)
_THEN_WRITES = re.compile(
    r"(?:[,.;:]|\band|\bthen)\s+(?:add|change|create|delete|edit|implement|move|remove|rename"
    r"|replace|rewrite|update|write|fix(?! (?:any|what)))\b",
    re.I,
)
_CHORE = re.compile(
    r"(?:git )?(?:commit|stage)(?: (?:all|the|your|these|this))*"
    r"(?: (?:changes?|work|it|results?|files|everything))?"
    r"(?: (?:with|using) (?:an? |the )?[\w ]{0,20}message.*)?"
    r"|(?:git mv|move|archive|mark) (?:this|the) (?:plan|task)(?: file)?"
    r"(?: (?:to|into|as) \S{1,40}(?: lane| folder)?)?"
    r"|push(?: (?:the |your )?(?:branch|changes|it))?(?: to origin)?"
    r"|(?:open|create|submit) (?:an?|the) (?:pr|pull request|merge request)(?: for review)?",
    re.I,
)
_NEXT_CLAUSE = re.compile(r"[,;]? (?:and then|and|then|&) |[,;] ")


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
    done: bool = False  # ticked, housekeeping, or a step for a person that has been answered
    is_review_round: bool = False  # made from a reviewer's notes
    is_whole_goal: bool = False  # the plan lists no steps

    @property
    def is_for_person(self) -> bool:
        return bool(_PERSON.match(self.route))

    @property
    def is_housekeeping(self) -> bool:
        """Whether it only asks for what a run or a landing does anyway, such as a commit."""
        if self.is_whole_goal or self.is_for_person or len(self.task) > 200:
            return False
        clauses = _NEXT_CLAUSE.split(_own_words(self).strip("*_. ").replace("`", ""))
        return all(map(_CHORE.fullmatch, clauses))


def may_change_nothing(step: Step) -> bool:
    """Return whether a step needs no edit: `Touches` says so, or the task only looks or runs."""
    words = _own_words(step)
    only_looks = not step.is_whole_goal and _LOOKS.match(words) and not _THEN_WRITES.search(words)
    forbids = words.lower().startswith(("leave", "keep", "do not", "don't"))
    return step.touches_nothing or bool(only_looks and (forbids or not step.touches))


def _own_words(step: Step) -> str:
    return _LEAD.sub("", step.task.partition(PART_OF)[0], count=1)
