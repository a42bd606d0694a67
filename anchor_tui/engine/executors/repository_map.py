"""A map of the repository: its most used source files with what they define, then its folders.

It depends on the files alone, so that plans on one base share it in the server's cache.
"""

import functools
import posixpath
import re
from collections import Counter, defaultdict

from anchor_tui.engine.executors.excerpts import defined_name, split_lines
from anchor_tui.engine.executors.reader import FileReader
from anchor_tui.engine.verification.testfiles import is_test

_SOURCE = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|rb|php|swift|cs|cc?|[ch]pp|h|lua|exs?)$")
_SECONDARY = re.compile(
    r"^(?:build|docs?|examples?|samples?|benchmarks?)/|\.min\.js$|\.d\.[cm]?ts$"
    r"|(?:^|/)(?:dist|_?vendor(?:ed)?|third_party|node_modules)/"
)
_IMPORT = r"^[[:space:]]*(import|from|use|mod|using|#include|export .* from) |require[(_ ]"
_ENTRY_POINTS = ("__init__", "index", "mod", "lib")  # imported by their folder's name
_MOST_SCANNED, _MOST_DESCRIBED = 400, 30
_MOST_NAMES, _MOST_LISTED = 6, 12


def is_source(path: str) -> bool:
    """Return whether a file is the project's own code, and not built, copied in or an example."""
    return bool(_SOURCE.search(path)) and not _SECONDARY.search(path)


@functools.lru_cache(maxsize=4)  # A run's later steps reuse it, and so hit the server's cache.
def repository_map(reader: FileReader, room: int) -> str:
    """Return at most `room` characters, and a line that counts the folders left out."""
    paths = sorted(reader.files, key=lambda path: (path.count("/"), path))
    paths = [path for path in paths if reader.may_name(path) and not path.startswith(".")]
    sources = [path for path in paths[: 50 * _MOST_SCANNED] if is_source(path)]
    lines, described = list[str](), set[str]()
    ranked = _by_use(reader, sources[:_MOST_SCANNED])[:_MOST_DESCRIBED]
    for path, text in reader.read(ranked).items():
        names = _top_level_names(text)
        line = f"{path}: {_listed(names, _MOST_NAMES)}"
        if names and len(line) + sum(map(len, lines)) <= room * 2 // 3:
            lines.append(line)
            described.add(path)
    # A folder without source is counted under the nearest one above it that has some.
    shown = {"", *(p.partition("/")[0] for p in paths), *map(posixpath.dirname, sources)}
    folders: dict[str, dict[str, None]] = defaultdict(dict)
    for path in paths:
        folder = posixpath.dirname(path)
        while folder not in shown:
            folder = posixpath.dirname(folder)
        if path not in described:
            folders[folder]["".join(path.removeprefix(f"{folder}/").partition("/")[:2])] = None
    room -= sum(len(line) + 1 for line in lines)
    for number, (folder, entries) in enumerate(folders.items()):
        has_source = any(map(is_source, entries)) and len(folders) <= _MOST_LISTED
        most = _MOST_LISTED if has_source or not folder else 3
        line = f"{folder or '.'}/ {_listed(list(entries), most)}"
        if (room := room - len(line) - 1) < 0:
            lines.append(f"({len(folders) - number:,} more folders)")
            break
        lines.append(line)
    return "\n".join(lines)


def _by_use(reader: FileReader, sources: list[str]) -> list[str]:
    """Sort the files that are not tests by how many others import them."""
    words = defaultdict(set)
    for path, line in reader.matching_lines(["-E", "-e", _IMPORT], sources) if sources else ():
        words[path].update(re.findall(r"[\w-]+", line[:300]))
    uses = Counter(word for found in words.values() for word in found)
    names = {path: _module_name(path) for path in sources if not is_test(path)}
    namesakes = Counter(names.values())
    return sorted(names, key=lambda path: -uses[names[path]] / namesakes[names[path]])


def _module_name(path: str) -> str:
    folder, name = posixpath.split(path)
    stem = name.partition(".")[0]
    return posixpath.basename(folder) if stem in _ENTRY_POINTS or name.endswith(".go") else stem


def _top_level_names(text: str) -> list[str]:
    """Return the public ones, those that the file itself uses most first."""
    found = (
        defined_name(line)
        for line in split_lines(text)
        if line[:1].isalpha() and "require(" not in line
    )
    names = list(dict.fromkeys(name for name in found if name and not name.startswith("_")))
    names = [name for name in names if not name.isupper()] or names
    return sorted(names[:100], key=lambda name: -text.count(name))


def _listed(names: list[str], most: int) -> str:
    more = f" +{len(names) - most:,}" if len(names) > most else ""
    return ", ".join(names[:most]) + more
