"""Find the code that a task is about when it names none, by ranking on its words with BM25."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from anchor_tui.engine.executors.excerpts import Excerpt, cut_into_definitions
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.executors.repository_map import is_source
from anchor_tui.engine.verification.testfiles import is_test

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # also the parts of camelCase
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ied|ies|ed|es|s|e|y)$")
_FILLER = re.compile(
    "add|also|and|are|bug|but|can|close[sd]?|does|fix(?:e[sd])?|for|from|has|have|https?|instead"
    "|into|issue|its|make|must|not|now|only|plan|should|tests?|that|the|their|then|this|use[sd]?"
    "|was|when|which|will|with"
)
_MOST_TERMS, _MOST_READ, _MOST_CUT = 32, 40, 5  # the last two count files
_MOST_TASK_CHARACTERS, _MOST_FILE_CHARACTERS = 4000, 300_000
_NAME_WEIGHT = 0.75  # of a term in a path or a definition's first line; the body gives up to 1

_Key = TypeVar("_Key")


class Ranked(NamedTuple):
    """Definitions, the best first."""

    code: list[Excerpt]
    tests: list[Excerpt]


def rank_definitions(
    reader: FileReader, task: str, within: Sequence[str], *, with_tests: bool
) -> Ranked:
    """Rank the project's code, or only that of `within` if this names any files."""
    if not (terms := _terms(task)):
        return Ranked([], [])
    # One pattern: given several, git scans the rest of a file again after each matching line.
    options = ["-i", "-E", "-e", "|".join(terms)]
    counts = reader.count_matches(options, () if with_tests else within)
    paths = sorted(
        filter(is_source, counts), key=lambda p: (-sum(t in p.lower() for t in terms), -counts[p])
    )
    code = [path for path in paths if not is_test(path) and (not within or path in within)]
    tests = [path for path in paths if with_tests and is_test(path)]
    return Ranked(_rank(reader, code, terms), _rank(reader, tests, terms))


def _terms(task: str) -> dict[str, float]:
    """Return the stems of a task's words. Those of its first line, or repeated, weigh more."""
    text = task.partition("\n")[0] + "\n" + task[:_MOST_TASK_CHARACTERS]
    words = (word.lower() for word in _WORD.findall(re.sub(r"https?://\S+", "", text)))
    stems = Counter(_ENDING.sub("", w) for w in words if len(w) > 2 and not _FILLER.fullmatch(w))
    return {stem: 1 + math.log(uses) for stem, uses in stems.most_common(_MOST_TERMS)}


def _rank(reader: FileReader, paths: Sequence[str], terms: Mapping[str, float]) -> list[Excerpt]:
    texts = {p: t[:_MOST_FILE_CHARACTERS] for p, t in reader.read(paths[:_MOST_READ]).items()}
    files = _scores({path: (path, text) for path, text in texts.items()}, terms)
    best = sorted(files, key=lambda path: -files[path])[:_MOST_CUT]
    parts = {
        part: (name, part.text)
        for path in best
        for name, part in cut_into_definitions(path, texts[path])
    }
    scores = _scores(parts, terms)
    return sorted(scores, key=lambda part: -scores[part] * files[part.path])


def _scores(
    documents: Mapping[_Key, tuple[str, str]], terms: Mapping[str, float]
) -> dict[_Key, float]:
    """Score each document, given as its name and its text. Leave out those with no term."""
    lowered = {key: (name.lower(), text.lower()) for key, (name, text) in documents.items()}
    mean_size = sum(len(text) for _, text in lowered.values()) / (len(lowered) or 1)
    scores: dict[_Key, float] = {}
    for term, weight in terms.items():
        uses = {key: text.count(term) for key, (_, text) in lowered.items() if term in text}
        rarity = math.log(1 + (len(lowered) - len(uses) + 0.5) / (len(uses) + 0.5))
        for key, count in uses.items():
            name, text = lowered[key]
            share = count / (count + 1.2 * (0.5 + 0.5 * len(text) / mean_size))
            share += _NAME_WEIGHT * (term in name)
            scores[key] = scores.get(key, 0) + weight * rarity * share
    return scores
