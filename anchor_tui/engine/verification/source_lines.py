"""Tell what a file does from what only describes it: comments, docstrings and documents."""

import ast
import posixpath
import re
import warnings

from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, String, is_token_subtype

from anchor_tui.engine.verification.testfiles import Inseparable, combine, may_hold_both

_NOT_SOURCE = re.compile(
    r"docs?/.*|(?:.*/)?(?:"
    r"[^/]*\.(?:md|markdown|mdx|rst|adoc)"
    r"|(?:README|CHANGES|CHANGELOG|NEWS|HISTORY|LICEN[CS]E|COPYING|NOTICE|AUTHORS)(?:\.txt)?"
    r"|[^/]*[.-]lock(?:\.json|\.yaml)?|go\.sum"
    r"|\.[^./].*"  # the settings of git, editors and CI, and plans
    r")",
    re.S,
)
_DIRECTIVES = (Comment.Preproc, Comment.PreprocFile, Comment.Hashbang)
_MOST_LEXED = 500_000  # characters


def may_be_source(path: str) -> bool:
    return not _NOT_SOURCE.fullmatch(path)


def code_by_line(path: str, text: str) -> list[str]:
    """Return each line without its comments and trailing space. A docstring's lines are empty.

    In an unknown language, and in a very long file, all the text counts as code.
    """
    lines = text.split("\n")
    if len(text) > _MOST_LEXED:
        return [line.rstrip() for line in lines]
    if lexer := find_lexer_class_for_filename(posixpath.basename(path)):
        kept = []
        for _, kind, value in lexer().get_tokens_unprocessed(f"{text}\n"):
            is_comment = is_token_subtype(kind, Comment) and kind not in _DIRECTIVES
            # Python's lexer takes any string that opens a line for a docstring.
            if is_comment or (kind is String.Doc and not path.endswith(".py")):
                value = "\n" * value.count("\n")
            elif is_token_subtype(kind, String):  # There, even an empty line has a meaning.
                value = value.replace("\r\n", "\n").replace("\n", "\\n\n")
            kept.append(value)
        if len(lexed := "".join(kept).split("\n")[:-1]) == len(lines):
            lines = lexed
    for number in _docstring_lines(path, text):
        lines[number - 1 : number] = [""]
    return [line.rstrip() for line in lines]


def has_same_code(path: str, one: str, other: str) -> bool:
    """Return whether two versions of a file that holds code and tests differ only in the tests."""
    try:
        one, other = (combine(path, code_from=text, tests_from="") for text in (one, other))
    except Inseparable:
        return False
    return one.split() == other.split()


def with_tests_of(path: str, text: str, other: str) -> str:
    """Return a file's text with the tests of another version, if it holds any."""
    try:
        return combine(path, code_from=text, tests_from=other) if may_hold_both(path) else text
    except Inseparable:
        return text


def has_syntax_error(path: str, text: str) -> bool:
    """This is known only for Python."""
    return path.endswith(".py") and _parse(text) is None


def _docstring_lines(path: str, text: str) -> list[int]:
    module = _parse(text) if path.endswith(".py") else None
    if module is None:
        return []
    lines = text.split("\n")
    found: list[int] = []
    for node in ast.walk(module):
        if not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
            continue
        opens_its_line = not "".join(lines[node.lineno - 1 : node.lineno])[
            : node.col_offset
        ].strip()
        if isinstance(node.value.value, str) and opens_its_line:
            found += range(node.lineno, (node.end_lineno or node.lineno) + 1)
    return found


def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.encode(errors="surrogateescape"))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
