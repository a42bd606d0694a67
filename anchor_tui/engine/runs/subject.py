"""Choose a commit's subject. A private plan's must tell no more than the diff does."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from anchor_tui.engine.executors.replies import closing_words, result_of
from anchor_tui.engine.plans.steps import PlanBody, Step
from anchor_tui.engine.text import count, one_line

_WIDTH = 72
_QUOTED_WORDS = 4
_LABELLED = re.compile(r"^[#*_ -]*+(?:commit )?subject[*_]*+:[*_ ]*+(.+)", re.I | re.M)
# These sentences are about the work or its tests, and not about the change.
_NO_SUBJECT = re.compile(
    r"\W*(?:done|ok|okay|yes|no|here|sure|all|let|now|success\w*|complete\w*|finished|blocked"
    r"|run|see|this|that|it|nothing|I|we|(?:the )?(?:task|step|work|tests?|checks?))\b",
    re.I,
)


def public_subject(plan: PlanBody, step: Step, replies: Sequence[str]) -> str:
    task = plan.title if step.is_whole_goal and len(step.text) > _WIDTH else step.task
    is_unlisted = step.is_review_round or not step.label
    said = _described(replies) if is_unlisted else _labelled(replies)
    return _tidied(next(said, task or step.task))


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
    # Names: a word with a capital or a digit, and a first word that the plan capitalises as one.
    names = re.findall(r"(?<=.)\b\w*[A-Z\d]\w*", subject)
    names += (
        word for word in re.findall(r"(?<=[a-z,] )[A-Z]\w+", plan.text) if word.lower() in words
    )
    taken = [
        p for p in (*phrases, *(" ".join(_words(name)) for name in names)) if f" {p} " in private
    ]
    titles = [" ".join(_words(text)) for text in (plan.title, slug)]
    taken += [title for title in titles if " " in title and f" {title} " in own]
    return any(f" {phrase} " not in public for phrase in taken)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def _naming(paths: list[str]) -> str:
    if not paths:
        return ""
    first = one_line(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    names = (one_line(", ".join(paths)), first, count(len(paths), "file"))
    return next(subject for name in names if len(subject := f"Change {name}") <= _WIDTH)
