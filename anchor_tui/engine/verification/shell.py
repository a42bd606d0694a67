"""Work out from a check's text which files it executes, and whether it only reads files."""

import contextlib
import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from anchor_tui.engine.scope import select

_READERS = {
    *("grep", "egrep", "fgrep", "rg", "test", "[", "[[", "diff", "cmp", "cat", "wc", "head"),
    *("tail", "sort", "uniq", "cut", "tr", "ls", "jq", "stat", "echo", "true", "false", "cd"),
}
_SHELLS = {"sh", "bash", "dash", "zsh", "source"}
_INTERPRETER = re.compile(r"python[\d.]*|pypy3?|node|deno|bun|tsx|ts-node|ruby|perl|php|lua")
_RUNNERS = {"pytest", "py.test", "unittest", "jest", "vitest", "mocha", "rspec", "bats", "--test"}
_PACKAGE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_TASK_FILES = {
    "make": r"(?:GNUm|[Mm])akefile|.*\.mk",
    "just": r"\.?[Jj]ustfile",
    "task": r"Taskfile\.ya?ml",
    "rake": r"Rakefile",
}
_PREFIX = re.compile(
    r"\w+=.*|[!{]|if|then|else|do|env|exec|time|command|timeout|[\d.]+[smh]?|xvfb-run|nice|@+|-.*",
    re.S,
)
_LOOKS_LIKE_A_CHECK = re.compile(r"check|test|verif|valid|lint|smoke|(?:^|/)ci\b", re.I)
_TEST_WORD = re.compile(r"(?:py\.?|unit|nex|vi|--)?test(?::.*)?|jest|tox|nox")
_MOST_SCRIPTS = 50
_SCRIPT_ORDER = ("pre", "", "post")  # npm also runs `pretest` and `posttest`
_MAKEFILES = ("GNUmakefile", "makefile", "Makefile")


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


def ends_with_tests(command: str, read: Callable[[str], str]) -> bool:
    """Return whether the tests are a command's last part, so that their failure skips nothing.

    `read` returns a file's text, or nothing. Package scripts and make's targets are followed.
    """

    def runs_tests(words: list[str]) -> bool:
        names = map(posixpath.basename, words)
        return words[0] not in _READERS and any(map(_TEST_WORD.fullmatch, names))

    parts: list[list[str]] = []
    waiting, folder, followed = simple_commands(command)[::-1], "", 0
    while waiting:
        words = waiting.pop().words
        if words[0] == "cd":
            folder = posixpath.join(folder, *words[1:2])
        elif followed < _MOST_SCRIPTS and (script := _called_script(words, folder, read)):
            waiting += simple_commands(script)[::-1]
            followed += 1
        else:
            parts.append(words)
    return len(parts) < 2 or (runs_tests(parts[-1]) and not any(map(runs_tests, parts[:-1])))


def _called_script(words: list[str], folder: str, read: Callable[[str], str]) -> str:
    """Return what a command such as `npm test` or `make test` runs, if that can be told."""
    names = [word for word in words[1:] if not re.fullmatch(r"run(-script)?|-.*|.*=.*|\d+", word)]
    if words[0] in _PACKAGE_MANAGERS and names:
        with contextlib.suppress(ValueError, AttributeError):
            scripts = json.loads(read(posixpath.join(folder, "package.json"))).get("scripts", {})
            return "\n".join(str(scripts.get(f"{when}{names[0]}", "")) for when in _SCRIPT_ORDER)
    if words[0] == "make" and names[1:]:
        return "\n".join(f"make {shlex.quote(name)}" for name in names)
    if words[0] == "make" and names:
        text = "\n".join(read(posixpath.join(folder, name)) for name in _MAKEFILES)
        text = re.sub(r"\$[({](\w+)[)}]", lambda use: use[1].lower(), text.replace("\\\n", " "))
        text = re.sub(r"(?m)^[ \t]*#.*\n|(?<=^\t)[@+-]+", "", text)
        if rule := re.search(rf"(?m)^{re.escape(names[0])} *:(?!=)([^#\n]*).*((?:\n+\t.*)*)", text):
            return (f"make {rule[1]}" if rule[1].strip() else "") + rule[2]
    return ""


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
                    scripts += self._scripts_in(path, run_in, script)
                found.add(path)
        return found

    def _scripts_in(self, path: str, folder: str, caller: str) -> Iterator[tuple[str, str]]:
        for text in self._read(path):
            if posixpath.basename(path) == "package.json":
                with contextlib.suppress(ValueError, AttributeError):
                    scripts = json.loads(text).get("scripts", {})
                    checks = [
                        str(scripts[name]) for name in scripts if _LOOKS_LIKE_A_CHECK.search(name)
                    ]
                    called = [str(scripts[name]) for name in scripts if name in caller.split()]
                    yield from ((script, posixpath.dirname(path)) for script in checks + called)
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
                    if (
                        not is_piped
                        or program in (*_TASK_FILES, *_PACKAGE_MANAGERS)
                        or _LOOKS_LIKE_A_CHECK.search(path)
                    ):
                        yield path, is_followed, folder

    def _in_words(self, words: list[str], folder: str) -> Iterator[tuple[str, bool]]:
        words = ["source", *words[1:]] if words[0] == "." else words
        names = [posixpath.basename(word) for word in words]
        if pattern := _TASK_FILES.get(names[0]):
            named = (p for p in self._files if re.fullmatch(pattern, posixpath.basename(p)))
            yield from ((path, True) for path in named)
        elif names[0] in _PACKAGE_MANAGERS:
            yield from ((path, True) for path in self._find("package.json", folder))
        elif names[0] == "for":
            patterns = [posixpath.join(folder, word) for word in words if "*" in word]
            scripts = (path for path in select(self._files, patterns) if path.endswith(".sh"))
            yield from ((path, True) for path in scripts)
        elif "/" in words[0]:
            yield from ((path, _is_shell(path)) for path in self._find(words[0], folder))
        if (place := _first(names, _RUNNERS.__contains__)) is not None:
            for previous, word in pairwise(words[place:]):
                if "cov" not in previous:
                    paths = self._find(word.partition("::")[0], folder)
                    paths += self._find(f"tests/{word}.rs", folder) if previous == "--test" else []
                    paths += self._find_module(word, folder) if "unittest" in names else []
                    yield from ((path, False) for path in paths)
        if (place := _first(names, _is_interpreter)) is not None:
            is_shell = names[place] in _SHELLS
            yield from ((path, is_shell) for path in self._run_by(words[place:], is_shell, folder))
        elif "run" in names[1:2]:  # as in `uv run check.py`
            yield from ((path, False) for path in self._find("".join(words[2:3]), folder))

    def _run_by(self, words: list[str], is_shell: bool, folder: str) -> Iterator[str]:
        """Yield the script that an interpreter is given, and what it is told to load first."""
        for previous, word in pairwise(words):
            if previous == "-m" and not is_shell:
                yield from self._find_module(word, folder)
                return
            if previous in (("-n",) if is_shell else ("-c", "-e", "--check")):
                return
            if found := self._find(word.removeprefix("<"), folder):
                yield from found
                if previous not in ("-r", "--require", "--import", "--loader"):
                    return

    def _find(self, word: str, folder: str) -> list[str]:
        if "$" in word:  # As in "$DIR/smoke.sh", only the end of the path is known.
            ending = re.sub(r"(?s).*\$[^/]*(?:/\.\.?)*", "", word)
            return (
                [path for path in self._files if f"/{path}".endswith(ending)]
                if "." in ending
                else []
            )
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


def _first(names: list[str], is_wanted: Callable[[str], bool]) -> int | None:
    return next((place for place, name in enumerate(names) if is_wanted(name)), None)


def _is_interpreter(name: str) -> bool:
    return name in _SHELLS or bool(_INTERPRETER.fullmatch(name))
