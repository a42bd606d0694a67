"""The edits that a reply can ask for, their paths, and the error that refuses one."""

import os
import posixpath
import re
import unicodedata
from dataclasses import dataclass, field

from anchor_tui.engine.errors import AnchorError

USE_A_BLOCK = "send a SEARCH/REPLACE block for just the lines that change"

Lines = tuple[str, ...]

LINE_END = re.compile(r"(\r\n|\n|\r)")


_MAX_LINE = 500
_DECORATION = re.compile(r"(?:#{1,6}|//|[-*+>]|\d{1,3}[.)])\s+")
_LABEL = re.compile(
    r"[*_]*(?:new |updated )?(?:file|file ?name|file ?path|path)[*_]*:[*_]{0,2}\s", re.I
)
_ANNOUNCEMENT = re.compile(
    r"[*_]*(?:\d{1,3}[.)] )?(?:(?:now|next|then|finally),? )?(?:create|add)"
    r"(?: (?:a|the|new|file|named|called))* `([^`]+)`(?: file)?(?: with (?:\w+ ){1,2}\w+)?[*_:. ]*"
    r"|[*`]*([^\s*`]+)[*`]* \(new(?: file)?\)[*_: ]*",
    re.I,
)
_UNCHANGED = re.compile(r"\b(no changes?|unchanged|not changed|not modified)\b", re.I)
_PLACEHOLDER = re.compile(r"/?(\w+/)?path/to/|<.*>$|path$")
_WORD = re.compile(r"[\w./\\@+\[\]-]+")
_FILE_NAME = re.compile(
    r".*\.(pyi?|[cm]?[jt]sx?|json|ya?ml|toml|ini|cfg|md|rst|txt|csv|sh|html?|[st]?css|xml|sql|go|rs"
    r"|[ch](pp)?|cc|cs|java|kt|swift|rb|php|lua|vue|svelte)|.*/[^/]*\.\w+"
    r"|(.*/)?(Makefile|Dockerfile|\.\w+ignore)"
)


class EditError(AnchorError):
    """A reply was refused, and nothing was changed. Only the model is shown the `advice`."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}" if advice else problem)
        self.problem, self.advice = problem, advice


class NothingChanged(EditError):
    def __init__(self) -> None:
        super().__init__("The edits left every file as it was.", "Make the change that is asked.")


class NoEdit(EditError):
    def __init__(self, cause: str, *, has_tools: bool) -> None:
        with_tools = "Make the change with the tools. If you cannot, call `ask` or `give_up`."
        advice = with_tools if has_tools else "Write a `File:` line, then the change."
        super().__init__(cause or "The reply held no edit.", advice)


@dataclass(frozen=True)
class Edit:
    path: str
    # An error quotes only files that the model has seen: any other may be an ignored secret.
    shown_paths: Lines = field(default=(), kw_only=True, repr=False, compare=False)


@dataclass(frozen=True)
class WholeFile(Edit):
    lines: Lines
    guessed: bool = False  # the reply gave no path, so the content must match the file
    final_newline: bool = True  # for a new file


@dataclass(frozen=True)
class Replace(Edit):
    """A SEARCH/REPLACE block. Several of its lines may look like the divider."""

    lines: Lines
    dividers: tuple[int, ...]


@dataclass(frozen=True)
class Substitute(Edit):
    """The `edit` tool's change. Unlike a block's, its text need not be whole lines."""

    old: str
    new: str


@dataclass(frozen=True)
class Hunk:
    old: Lines
    new: Lines
    start: int | None = None  # where its header says that `old` begins, from 0
    final_newline: bool | None = None


@dataclass(frozen=True)
class Patch(Edit):
    hunks: tuple[Hunk, ...]


@dataclass(frozen=True)
class Delete(Edit):
    pass


@dataclass(frozen=True)
class Rename(Edit):
    source: str


@dataclass(frozen=True)
class SetMode(Edit):
    executable: bool


def is_document(path: str) -> bool:
    """Return whether fences, rules and sample code are ordinary content in such a file."""
    return path.lower().endswith((".md", ".markdown", ".mdx", ".rst", ".txt", ".adoc"))


def tidy(path: str) -> str:
    return posixpath.normpath(path.strip().replace("\\", "/"))


def labelled_path(line: str, shown: Lines) -> str | None:
    """Return the path of a `File: path` line."""
    line = _undecorated(line)
    if not (label := _LABEL.match(line)) or _UNCHANGED.search(line.partition(" (")[2]):
        return None
    rest = line[label.end() :].strip()
    if quoted := re.match(r"\**([`\"'])(.+?)\1", rest):
        path = tidy(quoted[2])
    else:
        path = tidy(_unwrapped(re.split(r" \(| [-–—] ", rest)[0]).rstrip("."))
        if " " in path and path not in shown and not _FILE_NAME.fullmatch(path):
            return None
    return None if path == "." or _is_placeholder(path, shown) else path


def bare_path(line: str, shown: Lines) -> str | None:
    """Return the path of a line that holds nothing else."""
    word = _unwrapped(_undecorated(line))
    path = tidy(word)
    if path in shown:
        return path
    is_path = _WORD.fullmatch(word) and _FILE_NAME.fullmatch(path)
    return path if is_path and not _is_placeholder(path, shown) else None


def announced_path(line: str, shown: Lines) -> str | None:
    """Return the new file of a line such as "Create `a.py`:"."""
    match = _ANNOUNCEMENT.fullmatch(_undecorated(line))
    path = bare_path(match[1] or match[2], shown) if match else None
    return None if path in shown else path


def mentioned_paths(line: str, shown: Lines) -> set[str]:
    """Return the files that a sentence names."""
    words = {tidy(word.rstrip(".")) for word in _WORD.findall(line[:_MAX_LINE])}
    named = {word for word in words if word in shown or _FILE_NAME.fullmatch(word)}
    return {word for word in named if not _is_placeholder(word, shown)}


def _undecorated(line: str) -> str:
    line = line.strip() if len(line) < _MAX_LINE else ""
    decoration = _DECORATION.match(line)
    return line[decoration.end() :] if decoration else line


def _unwrapped(word: str) -> str:
    return word.strip("*`\"': ")


def _is_placeholder(path: str, shown: Lines) -> bool:
    return path not in shown and bool(_PLACEHOLDER.match(path))


def place_in_tree(root: str, path: str) -> str:
    """Return where `path` is on disk, if a model may write there."""
    parts = path.split("/")
    if re.match(r"/|~/|[A-Za-z]:/", path) or ".." in parts or path == ".":
        raise EditError(f"{path} is outside the project.", "Give a path relative to its root.")
    if any(map(_is_git_folder, parts)):
        raise EditError(f"{path} is inside .git, which may not be edited.")
    if not path.isprintable() or len(path) > 1000 or any(len(p.encode()) > 255 for p in parts):
        raise EditError(f"{path[:80]!r} is not a usable file name.")
    place = root
    for part in parts:
        if place != root and os.path.lexists(os.path.join(place, ".git")):
            raise EditError(f"{path} is in another repository, which may not be edited.")
        place = os.path.join(place, part)
        if os.path.islink(place):
            link = os.path.relpath(place, root)
            raise EditError(f"{path}: {link} is a symbolic link.", "Edit the real file instead.")
    return place


def _is_git_folder(name: str) -> bool:
    """Return whether this names `.git`, in any spelling that macOS or Windows accepts."""
    visible = "".join(char for char in name if unicodedata.category(char) != "Cf")
    return visible.casefold().partition(":")[0].rstrip(". ") in (".git", "git~1")
