"""Choose a commit's subject. A private plan's must tell no more than the diff does."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from anchor_tui.engine.executors.replies import closing_words, result_of
from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.plans.steps import Step
from anchor_tui.engine.text import count, one_line

_WIDTH = 72
_QUOTED_WORDS = 4
# A plan's sentences and headings open with these, so their capitals mark no name.
_COMMON_OPENINGS = [
    "a",
    "add",
    "allow",
    "avoid",
    "change",
    "check",
    "correct",
    "create",
    "delete",
    "document",
    "done",
    "drop",
    "fix",
    "goal",
    "handle",
    "implement",
    "keep",
    "make",
    "move",
    "plan",
    "prevent",
    "refuse",
    "reject",
    "remove",
    "rename",
    "replace",
    "return",
    "set",
    "show",
    "step",
    "stop",
    "support",
    "task",
    "test",
    "the",
    "update",
    "use",
    "verify",
    "when",
    "write",
]
_LABELLED = re.compile(r"^[#*_ -]*+(?:commit )?subject[*_]*+:[*_ ]*+(.+)", re.I | re.M)
# These sentences are about the work or its tests, and not about the change.
_NO_SUBJECT = re.compile(
    r"\W*(?:done|ok|okay|yes|no|here|sure|all|let|now|success\w*|complete\w*|finished|blocked"
    r"|run|see|this|that|it|nothing|I|we|(?:the )?(?:task|step|work|tests?|checks?))\b",
    re.I,
)


def public_subject(plan: PlanBody, step: Step, replies: Sequence[str]) -> str:
    if step not in plan.steps:  # review notes, a repair or a revision
        return _tidied(next(_described(replies), step.task if step.is_review_round else step.text))
    task = plan.title if step.is_whole_goal and len(step.text) > _WIDTH else step.task
    return _tidied(next(_labelled(replies), task or step.task))


def private_subject(
    plan: PlanBody, slug: str, replies: Sequence[str], paths: list[str], diff: str
) -> str:
    subjects = map(_tidied, _described(replies))
    return next((s for s in subjects if not _quotes(s, plan, slug, diff)), _naming(paths))


def _labelled(replies: Sequence[str]) -> Iterator[str]:
    for reply in reversed(replies):
        yield from (s for s in _LABELLED.findall(closing_words(reply)) if len(s.split()) > 1)


def _described(replies: Sequence[str]) -> Iterator[str]:
    """Yield the labelled subjects, and then the closing message's opening sentences."""
    yield from _labelled(replies)
    for text in (result_of(replies[-1]), replies[-1]) if replies else ():
        for sentence in re.split(r"(?<=[.!]) +|\n", closing_words(text))[:2]:
            is_prose = len(sentence.split()) > 2 and not sentence.startswith(("#", "<"))
            if is_prose and not (_NO_SUBJECT.match(sentence) or _LABELLED.match(sentence)):
                yield sentence.lstrip("-* ")


def _tidied(text: str) -> str:
    text = one_line(text).strip('*"').removesuffix(".")
    text = text[1:-1] if re.fullmatch("`[^`]+`", text) else text
    return textwrap.shorten(text, _WIDTH, placeholder="…").lstrip("…") or text[:_WIDTH]


def _quotes(subject: str, plan: PlanBody, slug: str, diff: str) -> bool:
    """Return whether a subject has a phrase or a name from the plan that the diff lacks."""
    own, private, public = (f" {' '.join(_words(text))} " for text in (subject, plan.text, diff))
    words = own.split()
    phrases = [
        " ".join(words[at : at + _QUOTED_WORDS]) for at in range(len(words) - _QUOTED_WORDS + 1)
    ]
    # Names: an address, a word with a capital or a digit, and one that the plan always capitalises.
    names = re.findall(r"\S+[@/]\S+|(?<=.)\b\w*[A-Z\d]\w*", subject)
    capitalised = {word.lower() for word in re.findall(r"\b[A-Z]\w+", plan.text)}
    capitalised -= {*re.findall(r"\b[a-z]\w+", plan.text), *_COMMON_OPENINGS}
    names += capitalised.intersection(words)
    taken = [p for p in (*phrases, *(" ".join(_words(n)) for n in names)) if f" {p} " in private]
    titles = [" ".join(_words(text)) for text in (plan.title, slug)]
    taken += [title for title in titles if " " in title and f" {title} " in own]
    return any(f" {phrase} " not in public for phrase in taken)


def _words(text: str) -> list[str]:
    """Each character counts as a word in the scripts that put no spaces between them."""
    return re.findall(
        r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_\u0e00-\u0eff\u3040-\u9fff]+", text.lower()
    )


def _naming(paths: list[str]) -> str:
    if not paths:
        return ""
    first = one_line(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    names = (one_line(", ".join(paths)), first, count(len(paths), "file"))
    return next(subject for name in names if len(subject := f"Change {name}") <= _WIDTH)
