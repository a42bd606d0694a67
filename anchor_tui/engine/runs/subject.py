"""Choose a commit's subject. A private plan's must tell no more than the diff does."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from anchor_tui.engine.executors.replies import closing_words, result_of
from anchor_tui.engine.git.diff import split_patch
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
# These tell how the work came about, and nothing of the change.
_BOOKKEEPING = re.compile(
    r"\W*(?:(?:address|appl[iy]|respond|incorporat|follow|handl|implement|fix|resolv)\w* (?:to )?"
    r"(?:all )?(?:the )?(?:review\w*|critic)(?:'s)? (?:notes?|comments?|feedback|findings?)\b"
    r"|(?:work by hand|after the steps|step \d+ of \d+)$)",
    re.I,
)
_NAMES_FILES = re.compile(r"Change (?:\d+ files?|(?:.+ in )?\S*[./]\S+(?:, \S+| and \d+ more)*)")
_DEFINITION = re.compile(
    r"(\s*)(?:(?:export|default|pub|async) )*(?:def|class|function|func|fn) (?:\(.*?\) )?(\w+)"
)


def is_bookkeeping(subject: str) -> bool:
    return bool(_BOOKKEEPING.match(subject))


def only_names_files(subject: str) -> bool:
    """Return whether a subject has the form that `subject_from_files` gives."""
    return bool(_NAMES_FILES.fullmatch(subject))


def public_subject(plan: PlanBody, step: Step, replies: Sequence[str]) -> str:
    """Return "" if only the diff can tell what the change was."""
    if step not in plan.steps:  # review notes, a repair or a revision
        return _tidied(next(_described(replies), ""))
    is_too_long = len(step.text if step.is_whole_goal else step.task) > _WIDTH
    task = plan.title if is_too_long and len(plan.steps) == 1 else step.task
    return _tidied(next(_labelled(replies), task or step.task))


def private_subject(plan: PlanBody, slug: str, replies: Sequence[str], diff: str) -> str:
    subjects = map(_tidied, _described(replies))
    return next((s for s in subjects if not _quotes(s, plan, slug, diff)), "")


def _labelled(replies: Sequence[str]) -> Iterator[str]:
    for reply in reversed(replies):
        subjects = _LABELLED.findall(closing_words(reply))
        yield from (s for s in subjects if len(s.split()) > 1 and not is_bookkeeping(s))


def _described(replies: Sequence[str]) -> Iterator[str]:
    """Yield the labelled subjects, and then the closing message's opening sentences."""
    yield from _labelled(replies)
    for text in (result_of(replies[-1]), replies[-1]) if replies else ():
        for sentence in re.split(r"(?<=[.!]) +|\n", closing_words(text))[:2]:
            is_prose = len(sentence.split()) > 2 and not sentence.startswith(("#", "<"))
            is_about_work = _NO_SUBJECT.match(sentence) or is_bookkeeping(sentence)
            if is_prose and not (is_about_work or _LABELLED.match(sentence)):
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


def subject_from_files(paths: Sequence[str], diff: str = "") -> str:
    """Name the files that changed and, where there is room, the functions in the first."""
    if not paths:
        return ""
    first = one_line(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
    names = [one_line(", ".join(paths)), first, count(len(paths), "file")]
    hunks = (h for file in split_patch(diff) if file.path.endswith(paths[0]) for h in file.hunks)
    if defined := ", ".join(dict.fromkeys(name for h in hunks for name in _definitions(h))):
        names.insert(0, f"{defined} in {first}")
    return next(subject for name in names if len(subject := f"Change {name}") <= _WIDTH)


def _definitions(hunk: str) -> Iterator[str]:
    """Yield the function or class that each changed line is in, if the hunk shows it."""
    heading, *lines = hunk.split("\n")
    enclosing = _DEFINITION.match(heading.split("@@ ", 2)[-1])
    for line in lines:
        if not (code := line[1:].rstrip()) or line[0] == "\\":
            continue
        if found := _DEFINITION.match(code):
            enclosing = found
        elif enclosing and len(code) - len(code.lstrip()) <= len(enclosing[1]):
            enclosing = None
        if enclosing and line[0] in "+-":
            yield enclosing[2]
