"""Choose the files, and the parts of long files, that a step's first message shows."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field

from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.excerpts import (
    DEFINING_WORDS,
    Excerpt,
    definitions,
    line_range,
    relevant_parts,
    split_lines,
)
from anchor_tui.engine.executors.ranking import rank_definitions
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.executors.repository_map import is_source
from anchor_tui.engine.plans.comment_notes import Place, commented_places
from anchor_tui.engine.scope import is_inside, is_pattern, named_files, normalise, select
from anchor_tui.engine.verification.testfiles import is_test

_MOST_FILES = 24
_SMALL_PROJECT = 12
SHORT_ENOUGH = 12_000  # characters of one file that are worth showing unasked
# A word with an underscore, an inner capital or a bracket after it, or a capital inside a sentence.
_LOOKS_LIKE_CODE = re.compile(r"\b\w+_\w+|\b\w*[a-z][A-Z]\w*|\b\w+(?=\()|(?<=[a-z,] )[A-Z][a-z]\w+")
_NAME = re.compile(r"[A-Za-z_]\w{2,}", re.A)
_MOST_NAMES, _MOST_MENTIONS, _MOST_SEARCHED = 24, 6, 300
_DEFINITION_CHARACTERS, _EXAMPLE_CHARACTERS = 7000, 1200
_MOST_NAMESAKES = 2
_LINES_AROUND = 12
_RANKED_CHARACTERS, _MOST_RANKED = 5200, 4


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
    about = f"{step.task}\n{step.criterion}\n{context.plan.goal}"
    commented = commented_places(step.text) if step.is_review_round else []
    named = [normalise(path) for path in (*step.touches, *(place.path for place in commented))]
    named += named_files(step.task, files)
    wanted, background = _candidates(context, files, named)
    names = _code_names(about)
    mentions, defining = _find_names(reader, names)
    shown, others = {}, {}
    for path, text in reader.read(list(dict.fromkeys(wanted + background + defining))).items():
        most = longest if path in wanted else SHORT_ENOUGH if path in background else 0
        if len(text) <= min(room, most):
            shown[path] = text
            room -= len(text) + len(path) + 20
        else:
            others[path] = text
    excerpts = _around(commented, others, room // 2)
    defined = _definitions(
        others, names, wanted, min((room - _size(excerpts)) // 2, _DEFINITION_CHARACTERS)
    )
    excerpts += [part for part in defined if not any(map(part.overlaps, excerpts))]
    room -= _size(excerpts)
    for path, text in others.items():
        if (path in named or [path] == wanted) and all(part.path != path for part in excerpts):
            share = min(room // 2, _DEFINITION_CHARACTERS)
            parts = _definitions({path: text}, _NAME.findall(step.task), wanted, share)
            excerpts += (parts := parts or relevant_parts(path, text, about, share))
            room -= _size(parts)
    needs_code = not (wanted or named) or any(path not in shown for path in wanted)
    if needs_code or context.wants_test:
        ranked = rank_definitions(reader, about, wanted, with_tests=context.wants_test)
        if needs_code:
            share = min(room // 2, _RANKED_CHARACTERS - _size(excerpts) // 2)
            excerpts += _best(ranked.code, shown, excerpts, share)
        if context.wants_test:  # The nearest test shows how to write one.
            share = min(room // 4, _EXAMPLE_CHARACTERS)
            excerpts += _best(ranked.tests, shown, excerpts, share)[:1]
    concrete = (path for path in dict.fromkeys(named) if is_inside(path) and not is_pattern(path))
    seen = {*shown, *(excerpt.path for excerpt in excerpts)}
    return Sources(
        shown,
        tuple(sorted(excerpts)),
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


def _around(places: list[Place], texts: dict[str, str], room: int) -> list[Excerpt]:
    """Choose the lines around those that a reviewer commented on."""
    places = sorted(place for place in places if place.first and place.path in texts)
    chosen: list[Excerpt] = []
    for path, first, last in places:
        lines = split_lines(texts[path])
        done = max((part.last for part in chosen if part.path == path), default=0)
        first, last = max(first - _LINES_AROUND, done + 1), min(last + _LINES_AROUND, len(lines))
        if first <= last and (part := line_range(path, lines, first, last, room // len(places))):
            chosen.append(part)
    return chosen


def _definitions(
    texts: dict[str, str], names: list[str], wanted: list[str], room: int
) -> list[Excerpt]:
    """Choose definitions that fit, in the order of the names. One defined often says too little."""
    found = [pair for path, text in texts.items() for pair in definitions(path, text, names)]
    uses, chosen = Counter(name for name, _ in found), list[Excerpt]()
    for name, part in sorted(
        found, key=lambda f: (f[1].path not in wanted, uses[f[0]], names.index(f[0]))
    ):
        overlaps = any(map(part.overlaps, chosen))
        if (uses[name] <= _MOST_NAMESAKES or part.path in wanted) and not overlaps:
            # The first is cut to fit, and a later one is left out.
            lines = split_lines(texts[part.path])
            fitting = line_range(part.path, lines, part.first, part.last, room)
            if fitting and (fitting == part or not chosen):
                chosen.append(fitting)
                room -= len(fitting.text)
    return sorted(chosen)


def _best(
    ranked: list[Excerpt], shown: dict[str, str], earlier: list[Excerpt], room: int
) -> list[Excerpt]:
    """Choose those of the leading definitions that fit, and are not shown already."""
    chosen: list[Excerpt] = []
    for part in ranked[:_MOST_RANKED]:
        is_new = part.path not in shown and not any(map(part.overlaps, [*earlier, *chosen]))
        if is_new and _size([*chosen, part]) <= room:
            chosen.append(part)
    return chosen


def _size(excerpts: list[Excerpt]) -> int:
    return sum(len(part.text) + len(part.path) + 50 for part in excerpts)


def _code_names(text: str) -> list[str]:
    """Return the words of a text that are probably names in the code."""
    spans = [span for span in re.findall(r"`([^`\n]{1,80})`", text) if "/" not in span]
    words = " ".join([*spans, *_LOOKS_LIKE_CODE.findall(text[:SHORT_ENOUGH])])
    return list(dict.fromkeys(_NAME.findall(words)))[:_MOST_NAMES]


def _find_names(reader: FileReader, names: list[str]) -> tuple[list[str], list[str]]:
    """Return the files that hold these names, the fullest first, and those that define one."""
    if not names:
        return [], []
    choice = "|".join(names)
    counts = reader.count_matches(["-w", "-E", "-e", choice])
    mentions = sorted(counts, key=lambda path: (not is_source(path), -counts[path]))
    sources = [p for p in mentions[: 10 * _MOST_SEARCHED] if is_source(p) and not is_test(p)]
    pattern = rf"({DEFINING_WORDS}|const|\)) ({choice})([^[:alnum:]_]|$)|({choice})(\(.*[{{]$| = )"
    defining = (
        reader.count_matches(["-E", "-e", pattern], sources[:_MOST_SEARCHED]) if sources else {}
    )
    return mentions, [path for path in sources if path in defining][:_MOST_MENTIONS]
