"""Split a change into its code and its tests, and build the trees that have only one of the two."""

import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator

from anchor_tui.engine.git.diff import read_patch, split_patch
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trees import (
    ABSENT,
    Entry,
    TreeChange,
    read_blob,
    tree_changes,
    tree_with,
    write_blob,
)
from anchor_tui.engine.scope import matches
from anchor_tui.engine.text import one_line
from anchor_tui.engine.verification.shell import ExecutedFiles, only_reads, simple_commands
from anchor_tui.engine.verification.testfiles import (
    Inseparable,
    combine,
    is_runner_setting,
    is_test,
    loses_doctests,
    may_hold_both,
)

_PROGRAM = re.compile(r"\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|rb)$")
_COMMENT = re.compile(r"\s*(?:$|#(?![\[!])|//|/\*|\*(?:\s|/|$))")
# Code under test shares a process with the runner, and so can reach into it or speak for it.
_TAMPERING = re.compile(
    r"^\s*(?:import|from)\s+(?:.*,\s*)?(?:_?pytest|unittest)\b(?!\.mock| import mock)"
    r"|(?:import_?_?|import_module|modules|require|from)\W{1,3}(?:_?pytest|unittest|(?:node:)?test)['\"]"
    r"|\bsys\.(?:modules|argv).*\b(?:pytest|unittest)|\b(?:pytest|unittest)\b.*\bin sys\."
    r"|\.(?:assert[A-Z]\w*|(?:deepS|s)trictEqual|deepEqual)\s*=[^=]|setattr\(.*['\"]assert"
    r"|\bassert(?:/strict)?\W{0,2}\.\w+\s*=[^=]|\bPYTEST_CURRENT_TEST|\bNODE_TEST_CONTEXT|\bJEST_WORKER_ID|env\.VITEST"
    r"|\bcfg!?\((?:not\()?test\)|\btesting\.Testing\(|\bdef load_tests\b"
    r"|\b_exit\(0?\)|\.Exit\(0\)|\breallyExit\b|\bexcepthook\s*=|^(?:process|sys)\.exit\(0?\)"
)
# These pass a plain script or a linter without doing what it asks.
_SHORTCUT = re.compile(
    r"\b(?:[eE]xit|quit|SystemExit)\((?:0|None)?\)|\bSystemExit\s*$|\bexitCode\s*=\s*0"
    r"|\buncaughtException\b|\bnoqa\b|\b(?:type|pyright|mypy): ?ignore|pylint: ?disable"
    r"|eslint-disable|@ts-(?:ignore|nocheck|expect-error)|#!?\[allow\(|//\s*nolint"
)
_EQUALS_ANYTHING = re.compile(r"__eq__(?:\(.{0,80}\).{0,20}:\s+return| ?= ?lambda .{0,40}:) True\b")
_MOST_RULES = 20
_MOST_QUOTED = 5


class SplitChange:
    """The difference between two trees. Paths are relative to the project's folder.

    `files` must hold the files of the new tree. `failing` are the tests that fail on the old one.
    """

    def __init__(
        self,
        repo: Repository,
        old: str,
        new: str,
        files: Collection[str],
        *,
        commands: Iterable[str],
        patterns: Collection[str],
        failing: Collection[str],
    ) -> None:
        self._repo, self._old, self._new, self._patterns = repo, old, new, patterns
        self._changes = {repo.relative(c.path): c for c in tree_changes(repo, old, new)}
        self._files = {*files, *self._changes}
        self._executed = ExecutedFiles(self._files, self._versions)
        commands = [command for command in commands if not only_reads(command)]
        self._scripts = {path for c in commands for path in self._executed.reached_by(c)}
        self._failing_files = _files_of(failing, self._changes)
        self._runs_doctests = any("doctest" in text for text in (*commands, *failing))
        # For each test file, its version for the tree with the old code, and for that with the new.
        self._new_tests: dict[str, Entry] = {}
        self._old_tests: dict[str, Entry] = {}
        self.inseparable: list[str] = []
        for path, change in self._changes.items():
            try:
                self._classify(path, change)
            except Inseparable:
                self.inseparable.append(path)
        self.new_tests_on_old_code = self._tree(old, self._new_tests)
        self._code_only = self._tree(new, self._old_tests)

    @property
    def has_tests(self) -> bool:
        return bool(self._new_tests)

    @functools.cached_property
    def has_code(self) -> bool:
        return bool(tree_changes(self._repo, self._old, self._code_only))

    def old_tests_on_new_code(self, command: str) -> str | None:
        """Return the tree on which a command must still pass, or None if all its tests are new."""
        named = self._executed.named_by(command)
        parts = [part.words for part in simple_commands(command) if part.words[0] != "cd"]
        folders = {f"{word.removeprefix('./').rstrip('/')}/" for words in parts for word in words}
        new = {path for path in self._old_tests if self._changes[path].old == ABSENT}
        # A folder that the command names counts as a new test file if all that it holds is new.
        for folder in folders & {f"{posixpath.dirname(path)}/" for path in new}:
            inside = [path for path in self._files if path.startswith(folder)]
            named += inside if new.issuperset(inside) else []
        # A new `pytest.py` or `GNUmakefile` would take the place of what the check ran before.
        needed = {
            path
            for path in new.intersection(named)
            if is_test(path, self._patterns) or posixpath.basename(path) in command
        }
        if not needed:
            return self._code_only
        has_old_folder = any(
            path.startswith(tuple(folders)) for path in self._files - new if is_test(path)
        )
        if len(parts) == 1 and needed == set(named) and not has_old_folder:
            return None
        return self._tree(self._new, {p: e for p, e in self._old_tests.items() if p not in needed})

    def test_files(self) -> tuple[list[str], list[str]]:
        """Return the test files that were changed, and those that only gained tests."""
        patch = read_patch(self._repo.top, "-U0", "--no-renames", self._code_only, self._new)
        shortened = {
            self._repo.relative(file.path)
            for file in split_patch(patch)
            if not file.hunks or any(re.search(r"\n-.*\w", hunk) for hunk in file.hunks)
        }

        def only_gained(path: str) -> bool:
            is_plain = is_test(path, self._patterns) or path.endswith(".rs")
            return is_plain and path not in shortened and not is_runner_setting(path)

        added = [path for path in self._new_tests if only_gained(path)]
        return [path for path in self._new_tests if path not in added], added

    def read_code(self, mask: Callable[[str], str]) -> tuple[bool, list[str], list[str]]:
        """Return `only_comments`, `tampering` and `shortcuts`, as `Proof` describes them."""
        patch = split_patch(mask(read_patch(self._repo.top, "-U0", self._old, self._code_only)))
        only_comments, tampering, shortcuts = bool(patch), list[str](), list[str]()
        for file in patch:
            path = self._repo.relative(file.path)
            added, removed = (list(_signed(file.hunks, sign)) for sign in "+-")
            if posixpath.basename(path) in (".gitignore", ".ignore"):  # Linters obey these.
                rules = filter(self._hides_code, added[:_MOST_RULES])
                shortcuts += (f"{path}: `{one_line(rule)}`" for rule in rules)
            if not _PROGRAM.search(path):
                only_comments = False
                continue
            if any("#![deny(" in line for line in set(removed) - set(added)):
                shortcuts.append(f"{path}: a `#![deny]` is removed")
            only_comments &= bool(file.hunks) and all(map(_COMMENT.match, added + removed))
            if found := _EQUALS_ANYTHING.search("\n".join(added)):
                tampering.append(f"{path}: `{one_line(found[0])}`")
            moved = {line.strip() for line in removed}
            for line in (line for line in added if line.strip() not in moved):
                quoted = f"{path}: `{one_line(line)[:80]}`"
                tampering += (
                    [quoted] if _TAMPERING.search(line) and not _COMMENT.match(line) else []
                )
                shortcuts += [quoted] if _SHORTCUT.search(line) else []
        return only_comments, tampering[:_MOST_QUOTED], shortcuts[:_MOST_QUOTED]

    def _hides_code(self, rule: str) -> bool:
        name = rule.strip().strip("/")
        patterns = [name, f"{name}/", f"**/{name}", f"**/{name}/"]
        return bool(name) and any(matches(p, patterns) for p in self._files if _PROGRAM.search(p))

    def _classify(self, path: str, change: TreeChange) -> None:
        is_whole = is_test(path, self._patterns) or is_runner_setting(path)
        is_named = path in self._scripts or path in self._failing_files
        has_examples = path.endswith(".rs") or self._runs_doctests or path in self._failing_files
        if not is_whole and (has_examples or may_hold_both(path)):
            old, new = (read_blob(self._repo, entry) for entry in (change.old, change.new))
            if has_examples and loses_doctests(path, old, new):
                raise Inseparable
            if may_hold_both(path):
                self._separate(path, change, old, new)
                return
            is_named = is_named and ">>>" not in old  # Its tests are its unchanged examples.
        if is_whole or is_named:
            self._new_tests[path], self._old_tests[path] = change.new, change.old

    def _separate(self, path: str, change: TreeChange, old: str, new: str) -> None:
        with_new_tests = combine(path, code_from=old, tests_from=new)
        if with_new_tests == old:
            return
        with_old_tests = combine(path, code_from=new, tests_from=old)
        self._new_tests[path] = write_blob(self._repo, with_new_tests)
        has_new_code = with_old_tests.split() != old.split()
        self._old_tests[path] = (
            write_blob(self._repo, with_old_tests) if has_new_code else change.old
        )

    def _tree(self, tree: str, entries: dict[str, Entry]) -> str:
        return tree_with(self._repo, tree, {self._changes[p].path: e for p, e in entries.items()})

    def _versions(self, path: str) -> list[str]:
        if change := self._changes.get(path):
            return [read_blob(self._repo, entry) for entry in (change.old, change.new)]
        name = posixpath.normpath(self._repo.prefix + path)
        return [read_blob(self._repo, Entry("100644", f"{self._new}:{name}"))]


def _signed(hunks: list[str], sign: str) -> Iterator[str]:
    lines = (line for hunk in hunks for line in hunk.split("\n"))
    return (line[1:1000] for line in lines if line.startswith(sign))


def _files_of(tests: Collection[str], paths: Collection[str]) -> set[str]:
    """Return those of the paths that hold these tests, as far as the tests' names tell."""
    named = {re.split(r"[\s:]", name.removeprefix("./"))[0] for name in tests}
    # unittest writes `test_a (package.module.Class.test_a)`.
    dotted = (found[1] for name in tests if (found := re.search(r" \(([\w.]+)\.\w+\.\w+\)$", name)))
    named |= {f"{module.replace('.', '/')}.py" for module in dotted}
    # The runner may have started in a subfolder.
    endings = tuple(f"/{name}" for name in named if "." in name)
    return {path for path in paths if f"/{path}".endswith(endings)}
