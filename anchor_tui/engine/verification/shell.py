"""Work out from a check's text which files it executes, and whether it only reads files."""

import contextlib
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

_READERS = {
    *("grep", "egrep", "fgrep", "rg", "test", "[", "[[", "diff", "cmp", "cat", "wc", "head"),
    *("tail", "sort", "uniq", "cut", "tr", "ls", "jq", "stat", "echo", "true", "false", "cd"),
}
_SHELLS = {"sh", "bash", "dash", "zsh", "source", "."}
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|deno|bun|tsx|ts-node|ruby|perl|php|lua|run")
_RUNNERS = {"pytest", "py.test", "unittest", "jest", "vitest", "mocha", "rspec", "bats", "--test"}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_TASK_FILES = {
    "make": r"(?:GNUm|[Mm])akefile|.*\.mk",
    "just": r"\.?[Jj]ustfile",
    "task": r"Taskfile\.ya?ml",
    "rake": r"Rakefile",
}
_PREFIX = re.compile(
    r"\w+=.*|[!{]|if|then|else|do|env|exec|time|command|timeout|[\d.]+[smh]?|xvfb-run|[@-]+", re.S
)
_LOOKS_LIKE_A_CHECK = re.compile(r"check|test|verif|valid|lint|smoke|(?:^|/)ci\b", re.I)
_MOST_SCRIPTS = 50


class SimpleCommand(NamedTuple):
    words: list[str]  # without variables and wrappers such as `timeout 60`
    is_piped: bool  # so another program's exit code is the one that counts


def simple_commands(script: str) -> list[SimpleCommand]:
    """Split a script at `&&`, `;`, pipes and line ends."""
    lexer = shlex.shlex(script.replace("\\\n", " "), posix=True, punctuation_chars="();|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    tokens: list[str] = []
    with contextlib.suppress(ValueError):  # an unclosed quote
        tokens.extend(lexer)
    found, words = [], list[str]()
    for token in [*tokens, ";"]:
        if token == "&" and words and words[-1].endswith(">"):  # as in `2>&1`
            continue
        if token.strip("();|&\n") or not token:
            words += [token] if words or not _PREFIX.fullmatch(token) else []
        elif words:
            found.append(SimpleCommand(words, is_piped=token.strip("()\n") == "|"))
            words = []
    return found


def only_reads(command: str) -> bool:
    """Return whether a check executes none of the project's files, as `grep` does not."""
    programs = {simple.words[0] for simple in simple_commands(command)}
    return programs <= _READERS and not re.search(r"\$\(|`", re.sub(r"'[^']*'", "", command))


def ends_with_tests(command: str) -> bool:
    """Return whether nothing follows the tests, which a failing test could hide or skip."""
    parts = simple_commands(command)
    runs_tests = [bool(re.search(r"test|jest", " ".join(part.words[:4]))) for part in parts]
    return len(parts) < 2 or runs_tests == [False] * (len(parts) - 1) + [True]


class ExecutedFiles:
    """Finds the scripts and tests that commands name, following shell scripts and task files.

    `read` returns every version of a file's text.
    """

    def __init__(self, files: Collection[str], read: Callable[[str], list[str]]) -> None:
        self._files, self._read = files, read

    def named_by(self, command: str) -> list[str]:
        """Return the files that the command itself names as something to execute."""
        return list(dict.fromkeys(path for path, *_ in self._in_script(command, "")))

    def reached_by(self, command: str) -> set[str]:
        found, scripts = set[str](), [(command, "")]
        for script, folder in scripts:
            for path, is_followed, run_in in self._in_script(script, folder):
                if is_followed and path not in found and len(scripts) < _MOST_SCRIPTS:
                    scripts += self._scripts_in(path, run_in)
                found.add(path)
        return found

    def _scripts_in(self, path: str, folder: str) -> Iterator[tuple[str, str]]:
        for text in self._read(path):
            if posixpath.basename(path) == "package.json":
                with contextlib.suppress(ValueError, AttributeError):
                    for name, script in json.loads(text).get("scripts", {}).items():
                        if _LOOKS_LIKE_A_CHECK.search(name):
                            yield str(script), posixpath.dirname(path)
            else:
                text = re.sub(r"(?m)^\s*#.*|^\t[@-]+", "", text)
                yield re.sub(r"\$[({]?PYTHON[)}]?", "python", text), folder

    def _in_script(self, script: str, folder: str) -> Iterator[tuple[str, bool, str]]:
        """Yield each executed file, whether it holds further commands, and where it is run."""
        for words, is_piped in simple_commands(script):
            program = posixpath.basename(words[0])
            if program == "cd" and words[1:]:
                folder = posixpath.normpath(posixpath.join(folder, words[1]))
            elif program in _SHELLS and re.fullmatch(r"-\w*c", "".join(words[1:2])):
                yield from self._in_script("".join(words[2:3]), folder)
            elif program not in _READERS:
                for path, is_followed in self._in_words(words, folder):
                    # In `python app.py | grep 5`, the script is what is being checked.
                    if not is_piped or is_followed or _LOOKS_LIKE_A_CHECK.search(path):
                        yield path, is_followed, folder

    def _in_words(self, words: list[str], folder: str) -> Iterator[tuple[str, bool]]:
        names = [posixpath.basename(word) for word in words]
        if pattern := _TASK_FILES.get(names[0]):
            named = (p for p in self._files if re.fullmatch(pattern, posixpath.basename(p)))
            yield from ((path, True) for path in named)
        elif names[0] in _PACKAGE_MANAGERS:
            yield from ((path, True) for path in self._find("package.json", folder))
        elif "/" in words[0]:
            yield from ((path, _is_shell(path)) for path in self._find(words[0], folder))
        runner = next((place for place, name in enumerate(names) if name in _RUNNERS), None)
        for place, word in enumerate(words[1:], 1):
            before = [name for name in names[:place] if not name.startswith("-") or name == "-m"]
            is_module = before[-1:] == ["-m"] or "unittest" in before
            is_test = runner is not None and place > runner and "cov" not in words[place - 1]
            is_script = bool(before) and (
                before[-1] in _SHELLS or _INTERPRETER.fullmatch(before[-1])
            )
            if is_module and (is_test or _INTERPRETER.fullmatch("".join(before[-2:-1]))):
                yield from ((path, False) for path in self._find_module(word, folder))
            if is_test or (is_script and words[place - 1] not in ("-c", "--check")):
                paths = self._find(word.partition("::")[0], folder)
                yield from ((path, before[-1] in _SHELLS) for path in paths)

    def _find(self, word: str, folder: str) -> list[str]:
        path = posixpath.normpath(posixpath.join(folder, word))
        return [path] if path in self._files else []

    def _find_module(self, dotted: str, folder: str) -> list[str]:
        """Find a Python module's file. The name may go on to a class and a test."""
        parts = dotted.split(".")
        stems = ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]
        names = [*(f"{stem}.py" for stem in stems), f"{stems[0]}/__main__.py"]
        return [path for name in names for path in self._find(name, folder)][:1]


def _is_shell(path: str) -> bool:
    return posixpath.splitext(path)[1] in ("", ".sh", ".bash")
