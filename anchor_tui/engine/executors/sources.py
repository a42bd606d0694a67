"""Choose the files, the parts of files, or the one function that a step's prompt shows."""

import ast
import contextlib
import os
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.executors.base import StepContext
from anchor_tui.engine.executors.edits.model import Edit, WholeFile
from anchor_tui.engine.executors.workspace import Workspace
from anchor_tui.engine.files import read_text
from anchor_tui.engine.scope import is_inside, is_pattern, named_files, normalise, select
from anchor_tui.engine.secrets import is_secret_file

_SUBJECT = re.compile(
    r"(?i:fix|correct|repair|make|change|update) (?:the )?(?:function |method )?`?(?:\w+\.)*(\w+)"
)
_IMPORT = re.compile(r"import [\w., ]+|from [\w.]+ import [\w, ]+")
# Limits for asking for one function. For a longer file, a short reply is more likely a bad rewrite.
_MOST_CHARACTERS = 1500
_MOST_HIDDEN_LINES = 10

_Function = ast.FunctionDef | ast.AsyncFunctionDef

_WORD = re.compile(r"\w{3,}")
_LINES_BEFORE, _LINES_AFTER = 8, 24
_MOST_PLACES = 6


_MOST_FILES = 24
_SMALL_PROJECT = 12
_BACKGROUND_CHARACTERS = 12_000


@dataclass(frozen=True, slots=True)
class Focus:
    path: str
    lines: tuple[str, ...]  # the whole file's
    module: ast.Module
    function: _Function

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def source(self) -> str:
        return "\n".join(self.lines[self.function.lineno - 1 : _stop(self.function)])

    def without_body(self) -> str | None:
        """Return the file without this function's body, if that is short enough to rewrite."""
        body = self.function.body[ast.get_docstring(self.function) is not None :]
        stop = _stop(self.function)
        if not body or not self.function.lineno < body[0].lineno > stop - _MOST_HIDDEN_LINES:
            return None
        gap = self.lines[body[0].lineno - 1][: body[0].col_offset] + "..."
        return "\n".join([*self.lines[: body[0].lineno - 1], gap, *self.lines[stop:]])

    def in_place(self, edit: Edit) -> Edit:
        """Turn a reply that holds only this function into the whole file.

        Other edits are unchanged.
        """
        if not isinstance(edit, WholeFile) or edit.path != self.path:
            return edit
        sent = textwrap.dedent("\n".join(edit.lines)).split("\n")
        module = _parse("\n".join(sent))
        function = module and _only_function(module, self.name)
        if not module or not function:
            return edit
        own = sent[function.lineno - 1 : _stop(function)]
        around = [line for line in sent[: function.lineno - 1] + sent[_stop(function) :] if line]
        known = set(map(str.strip, self.lines))
        new = [line for line in around if line.strip() not in known]
        leaves_out = _names(self.module) - _names(module) or all(map(_IMPORT.fullmatch, around))
        if not leaves_out or not all(map(_IMPORT.fullmatch, new)):
            return edit
        return replace(edit, lines=self._with(own, function.col_offset, new), guessed=False)

    def _with(self, function: list[str], depth: int, imports: list[str]) -> tuple[str, ...]:
        start = self.function.lineno - 1
        indent = self.lines[start][: self.function.col_offset]
        lines = list(self.lines)
        if indent != function[0][:depth]:
            function = [
                line and indent + line.removeprefix(function[0][:depth]) for line in function
            ]
        lines[start : _stop(self.function)] = function
        after_imports = self._end_of_imports()
        lines[after_imports:after_imports] = imports
        return tuple(lines)

    def _end_of_imports(self) -> int:
        end = sum(line.startswith("#!") for line in self.lines[:1])
        for statement in self.module.body:
            if not isinstance(statement, ast.Import | ast.ImportFrom) and not _is_text(statement):
                break
            end = _stop(statement)
        return end


def find_focus(task: str, editable: Mapping[str, str]) -> Focus | None:
    """Find the one function that a task such as "Fix total in cart.py" is about.

    Asked for a whole file, a small model tends to copy it, bug included.
    """
    subject = _SUBJECT.match(task)
    if not subject or len(editable) != 1:
        return None
    ((path, text),) = editable.items()
    module = _parse(text) if path.endswith(".py") and len(text) <= _MOST_CHARACTERS else None
    function = module and _only_function(module, subject[1])
    if not module or not function:
        return None
    return Focus(path, tuple(text.removesuffix("\n").split("\n")), module, function)


def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _only_function(module: ast.Module, name: str) -> _Function | None:
    found = [node for node in ast.walk(module) if isinstance(node, _Function) and node.name == name]
    return found[0] if len(found) == 1 else None


def _names(module: ast.Module) -> set[str]:
    return {node.name for node in ast.walk(module) if isinstance(node, _Function | ast.ClassDef)}


def _is_text(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _stop(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


class Excerpt(NamedTuple):
    path: str
    first: int  # line numbers, from 1
    last: int
    total: int
    text: str


def line_range(path: str, lines: list[str], first: int, last: int, room: int) -> Excerpt | None:
    """Return whole lines from `first`, as far towards `last` as `room` characters go."""
    kept = []
    for line in lines[first - 1 : last]:
        if (room := room - len(line) - 1) < 0:
            break
        kept.append(line)
    last = first + len(kept) - 1
    return Excerpt(path, first, last, len(lines), "\n".join(kept) + "\n") if kept else None


def split_lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def relevant_parts(path: str, text: str, about: str, room: int) -> list[Excerpt]:
    """Return the lines around the words of `about` that are rarest in the file, else its start."""
    lines, wanted = split_lines(text), set(_WORD.findall(about.lower()))
    words = [wanted.intersection(_WORD.findall(line.lower())) for line in lines]
    uses = Counter(word for found in words for word in found)
    scores = {n: sum(len(w) / uses[w] for w in found) for n, found in enumerate(words, 1) if found}
    best = max(scores.values(), default=0)
    places = sorted((n for n in scores if scores[n] >= best / 8), key=lambda n: -scores[n])
    parts: list[Excerpt] = []
    for place in places[:_MOST_PLACES] or [1]:
        if any(part.first <= place <= part.last for part in parts):
            continue
        first = max([1, place - _LINES_BEFORE, *(p.last + 1 for p in parts if p.last < place)])
        last = min([place + _LINES_AFTER, *(p.first - 1 for p in parts if p.first > place)])
        if part := line_range(path, lines, first, last, room):
            parts.append(part)
            room -= len(part.text)
    return sorted(parts)


@dataclass(frozen=True, slots=True)
class Sources:
    shown: dict[str, str] = field(default_factory=dict)  # path to text, the most relevant first
    excerpts: tuple[Excerpt, ...] = ()  # of files too large to show whole
    missing: tuple[str, ...] = ()  # named by the step, and yet to be made
    withheld: tuple[str, ...] = ()  # meant for the step, but not text or with no room left
    found: tuple[str, ...] = ()  # answers to the model's own requests
    has_more: bool = False  # the project has files that are not shown whole
    focus: Focus | None = None  # the one function that the step is about

    @property
    def excerpted(self) -> list[str]:
        return list(dict.fromkeys(excerpt.path for excerpt in self.excerpts))


class FileReader:
    """Reads the files that a model may see: never a plan, a link, or an ignored or secret file."""

    def __init__(self, workspace: Workspace, written: Collection[str]) -> None:
        checkout = self._checkout = workspace.checkout
        self.root, self.files = checkout.root, checkout.files.union(written)
        self._specs, self._secrets = workspace.gate.specs, workspace.journal.secrets

    def showable(self, paths: list[str]) -> list[str]:
        paths = [p for p in paths if p in self.files and p not in self._specs]
        paths = [p for p in paths if not p.startswith(".plans/") and self._checkout.is_plain(p)]
        paths = [p for p in paths if not is_secret_file(p)]
        ignored = set(self._checkout.ignored(paths))
        return [path for path in paths if path not in ignored]

    def read(self, paths: list[str]) -> dict[str, str]:
        texts = {}
        for path in self.showable(paths):
            with contextlib.suppress(FileNotFoundError, IsADirectoryError, UnreadableFile):
                texts[path] = self._secrets.hide(read_text(os.path.join(self.root, path)))
        return texts


def gather_sources(
    context: StepContext, reader: FileReader, related: list[str], room: int
) -> Sources:
    """Choose at most `room` characters to show: whole files first, then parts of long ones."""
    step, files = context.step, reader.files
    named = [normalise(path) for path in step.touches] + named_files(step.task, files)
    wanted, background = _candidates(context, files, named, related)
    texts = reader.read(list(dict.fromkeys(wanted + background)))
    shown: dict[str, str] = {}
    excerpts: list[Excerpt] = []
    for path, text in texts.items():
        if len(text) <= (room if path in wanted else min(room, _BACKGROUND_CHARACTERS)):
            shown[path] = text
            room -= len(text) + len(path) + 20
        elif path in named or (path in wanted and len(wanted) == 1):
            about = f"{step.task} {step.criterion} {context.plan.goal}"
            parts = relevant_parts(path, text, about, min(room // 2, _BACKGROUND_CHARACTERS))
            excerpts += parts
            room -= sum(len(part.text) + len(path) + 50 for part in parts)
    missing = tuple(
        path
        for path in dict.fromkeys(named)
        if is_inside(path) and not is_pattern(path) and "." in os.path.basename(path)
        if not os.path.lexists(os.path.join(reader.root, path))
    )
    seen = {*shown, *(excerpt.path for excerpt in excerpts)}
    withheld = tuple(path for path in wanted if path in named and path not in seen)
    has_more = any(path not in shown and not path.startswith(".") for path in files)
    editable = {
        path: shown[path] for path in wanted if path in shown and context.gate.in_scope(path)
    }
    focus = None if excerpts or missing else find_focus(step.task, editable)
    return Sources(shown, tuple(excerpts), missing, withheld, has_more=has_more, focus=focus)


def _candidates(
    context: StepContext, files: set[str], named: list[str], related: list[str]
) -> tuple[list[str], list[str]]:
    """Return the files that the step is about, and those that may help."""
    step, scope = context.step, context.gate.scope
    background = named_files(f"{context.plan.goal}\n{step.criterion}", files)
    wanted = select(files, [*step.touches, *named])
    if not step.touches:
        editable = select(files, scope.allowed) if scope else []
        is_small = not scope and not wanted and not background and len(files) <= _SMALL_PROJECT
        wanted += editable or (sorted(files) if is_small else [])
    background += [path for path in related if path in files]
    # In a folder of many files, those that the plan mentions come first.
    mentioned = {*named, *background}
    wanted = sorted(dict.fromkeys(wanted), key=lambda path: path not in mentioned)
    return wanted[:_MOST_FILES], background[:_MOST_FILES]
