"""Choose the files, and the parts of long files, that a step's first message shows."""

import os
import re
from dataclasses import dataclass, field

from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.excerpts import (
    DEFINING_WORDS,
    Excerpt,
    definitions,
    relevant_parts,
)
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.scope import is_inside, is_pattern, named_files, normalise, select
from anchor_tui.engine.verification.testfiles import is_test

_MOST_FILES = 24
_SMALL_PROJECT = 12
SHORT_ENOUGH = 12_000  # characters of one file that are worth showing unasked
# A word with an underscore, an inner capital or a bracket after it, or a capital inside a sentence.
_LOOKS_LIKE_CODE = re.compile(r"\b\w+_\w+|\b\w*[a-z][A-Z]\w*|\b\w+(?=\()|(?<=[a-z,] )[A-Z][a-z]\w+")
_NAME = re.compile(r"[A-Za-z_]\w{2,}", re.A)
_MOST_NAMES, _MOST_MENTIONS, _MOST_SEARCHED = 16, 8, 300


@dataclass(frozen=True, slots=True)
class Sources:
    shown: dict[str, str] = field(default_factory=dict)  # path to text, the most relevant first
    excerpts: tuple[Excerpt, ...] = ()  # of files that are not shown whole
    missing: tuple[str, ...] = ()  # named by the step, and yet to be made
    withheld: tuple[str, ...] = ()  # meant for the step, but not text or with no room left
    mentions: tuple[str, ...] = ()  # other files that hold the names in the step
    editable: tuple[str, ...] = ()  # of those shown, the ones that the step is about
    has_more: bool = False  # the project has files that are not shown whole

    @property
    def excerpted(self) -> list[str]:
        return list(dict.fromkeys(excerpt.path for excerpt in self.excerpts))

    @property
    def size(self) -> int:
        texts = [*self.shown.items(), *((part.path, part.text) for part in self.excerpts)]
        return sum(len(path) + len(text) + 40 for path, text in texts)


def gather_sources(context: StepContext, reader: FileReader, room: int, longest: int) -> Sources:
    """Choose at most `room` characters: files of up to `longest` whole, and parts of others."""
    step, files = context.step, reader.files
    about = f"{step.task} {step.criterion} {context.plan.goal}"
    named = [normalise(path) for path in step.touches] + named_files(step.task, files)
    wanted, background = _candidates(context, files, named)
    names = _code_names(about)
    mentions, defining = _find_names(reader, names)
    shown: dict[str, str] = {}
    excerpts: list[Excerpt] = []
    for path, text in reader.read(list(dict.fromkeys(wanted + background + defining))).items():
        most = longest if path in wanted else SHORT_ENOUGH if path in background else 0
        if len(text) <= min(room, most):
            shown[path] = text
            room -= len(text) + len(path) + 20
            continue
        share = min(room // 2, SHORT_ENOUGH // 2)
        parts = list(definitions(path, text, names, share))
        if not parts and (path in named or [path] == wanted):
            parts = list(definitions(path, text, set(_NAME.findall(step.task)), share))
            parts = parts or relevant_parts(path, text, about, share)
        excerpts += parts
        room -= sum(len(part.text) + len(path) + 50 for part in parts)
    concrete = (path for path in dict.fromkeys(named) if is_inside(path) and not is_pattern(path))
    seen = {*shown, *(excerpt.path for excerpt in excerpts)}
    return Sources(
        shown,
        tuple(excerpts),
        missing=tuple(p for p in concrete if "." in os.path.basename(p) and not reader.exists(p)),
        withheld=tuple(path for path in wanted if path in named and path not in seen),
        mentions=tuple(path for path in mentions if path not in shown)[:_MOST_MENTIONS],
        editable=tuple(path for path in wanted if path in shown and context.gate.in_scope(path)),
        has_more=any(path not in shown and not path.startswith(".") for path in files),
    )


def _candidates(
    context: StepContext, files: set[str], named: list[str]
) -> tuple[list[str], list[str]]:
    """Return the files that the step is about, and those that may help."""
    step, scope = context.step, context.gate.scope
    background = named_files(f"{context.plan.goal}\n{step.criterion}", files)
    wanted = select(files, [*step.touches, *named])
    if not step.touches:
        editable = select(files, scope.allowed) if scope else []
        is_small = not scope and not wanted and not background and len(files) <= _SMALL_PROJECT
        wanted += editable or (sorted(files) if is_small else [])
    wanted += select(files, scope.granted) if scope else []
    background += [path for path in context.related if path in files]
    # In a folder of many files, those that the plan mentions come first.
    mentioned = {*named, *background}
    wanted = sorted(dict.fromkeys(wanted), key=lambda path: path not in mentioned)
    return wanted[:_MOST_FILES], background[:_MOST_FILES]


def _code_names(text: str) -> list[str]:
    """Return the words of a text that are probably names in the code."""
    spans = [span for span in re.findall(r"`([^`\n]{1,80})`", text) if "/" not in span]
    words = " ".join([*spans, *_LOOKS_LIKE_CODE.findall(text[:SHORT_ENOUGH])])
    return list(dict.fromkeys(_NAME.findall(words)))[:_MOST_NAMES]


def _find_names(reader: FileReader, names: list[str]) -> tuple[list[str], list[str]]:
    """Return the files that hold these names, the fullest first, and those that define one."""
    if not names:
        return [], []
    counts = reader.count_matches(["-w", "-F", *(f"-e{name}" for name in names)])
    mentions = sorted(counts, key=lambda path: -counts[path])
    sources = [path for path in mentions[: 10 * _MOST_SEARCHED] if not is_test(path)]
    choice = "|".join(names)
    pattern = rf"({DEFINING_WORDS}|const|\)) ({choice})([^[:alnum:]_]|$)|({choice})(\(.*[{{]$| = )"
    defining = (
        reader.count_matches(["-E", "-e", pattern], sources[:_MOST_SEARCHED]) if sources else {}
    )
    return mentions, [path for path in sources if path in defining][:_MOST_MENTIONS]
