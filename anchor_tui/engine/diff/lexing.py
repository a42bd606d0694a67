"""The process that runs Pygments for `syntax.py`. Requests and answers are lines of JSON.

A lexer's regular expression can run for hours, and in a thread it would stop the whole app.
"""

import functools
import json
import os
import signal
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, get_all_lexers
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String, _TokenType

_MOST_SECONDS = 3  # for one request; then the alarm ends this process

_KINDS = {
    Comment: "comment",
    Comment.Preproc: "keyword",
    Keyword: "keyword",
    Keyword.Constant: "constant",
    Keyword.Type: "constant",
    Operator.Word: "keyword",
    String: "string",
    String.Escape: "constant",
    String.Interpol: "constant",
    Number: "constant",
    Name.Builtin: "constant",
    Name.Builtin.Pseudo: "plain",
    Name.Constant: "constant",
    Name.Exception: "constant",
    Name.Attribute: "definition",
    Name.Class: "definition",
    Name.Decorator: "definition",
    Name.Function: "definition",
    Name.Tag: "definition",
    Generic.Heading: "definition",
    Generic.Subheading: "definition",
}

Runs = list[tuple[int, str]]


@functools.cache
def _kind(token: _TokenType) -> str:
    return _KINDS.get(token) or (_kind(token.parent) if token.parent else "plain")


@functools.cache
def _lexer(name: str) -> Lexer | None:
    # Pygments' own search compiles a thousand patterns and looks for plug-ins, in 0.1 s.
    found = [
        (pattern == name, find_lexer_class_by_name(aliases[0]))
        for _, aliases, patterns, _ in get_all_lexers(plugins=False)
        for pattern in patterns
        if aliases and _matches(name, pattern)
    ]
    if not found:
        return None
    _, best = max(found, key=lambda pair: (pair[0], pair[1].priority, -len(pair[1].__name__)))
    lexer: Lexer = best()
    return lexer


def _matches(name: str, pattern: str) -> bool:
    longest_part = max(pattern.partition("[")[0].split("*"), key=len)
    return longest_part in name and fnmatchcase(name, pattern)


def _lines(lexer: Lexer, text: str) -> Iterator[Runs]:
    runs: Runs = []
    for _, token, value in lexer.get_tokens_unprocessed(text):
        for number, part in enumerate(value.split("\n")):
            if number:
                yield runs
                runs = []
            if runs and (runs[-1][1] == _kind(token) or part.isspace()):
                runs[-1] = (runs[-1][0] + len(part), runs[-1][1])
            elif part:
                runs.append((len(part), _kind(token)))


@functools.lru_cache(maxsize=16)
def _progress(name: str, text: str) -> tuple[list[Runs], Iterator[Runs]]:
    """Return the lines that are lexed so far, and the rest."""
    lexer = _lexer(name)
    return [], _lines(lexer, text) if lexer else iter(())


def _serve() -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for request in sys.stdin:
        signal.alarm(_MOST_SECONDS)
        path, text, wanted = json.loads(request)
        done, rest = _progress(os.path.basename(path), text)
        done += (next(rest, []) for _ in range(max(wanted) + 1 - len(done)))
        signal.alarm(0)
        sys.stdout.write(json.dumps([done[index] for index in wanted]) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    _serve()
