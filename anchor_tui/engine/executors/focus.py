"""For a small model: find the one function that a step is about, and put its rewrite in place."""

import ast
import re
import textwrap
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace

from anchor_tui.engine.executors.edits.model import Edit, WholeFile

_SUBJECT = re.compile(
    r"(?i:fix|correct|repair|make|change|update) (?:the )?(?:function |method )?`?(?:\w+\.)*(\w+)"
)
_IMPORT = re.compile(r"import [\w., ]+|from [\w.]+ import [\w, ]+")
# Limits for asking for one function. For a longer file, a short reply is more likely a bad rewrite.
_MOST_CHARACTERS = 1500
_MOST_HIDDEN_LINES = 10

_Function = ast.FunctionDef | ast.AsyncFunctionDef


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
