"""Find the hooks that judge a commit, and the tracked files that decide what they accept."""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from anchor_tui.engine.files import read_bytes
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.trees import ABSENT, Entry, TreeChange, read_blob, tree_entries
from anchor_tui.engine.project import is_within
from anchor_tui.engine.secrets import is_secret_file

PRE_COMMIT, PRE_MERGE_COMMIT = "pre-commit", "pre-merge-commit"
MESSAGE_HOOKS = ("prepare-commit-msg", "commit-msg")
_NAMES = (PRE_COMMIT, PRE_MERGE_COMMIT, *MESSAGE_HOOKS)
_USUAL_FOLDER = ".git/hooks"
_LARGEST_HOOK = 1 << 28  # It can be a compiled program.
_LARGEST_SCRIPT = 1 << 20

# The settings of hook managers, message linters and secret scanners. An attribute can hide a
# file's content from `git diff`, and so from a scanner.
_SETTINGS_FILE = re.compile(
    r"(?:.*/)?(?:\.husky(?:/.*)?|\.lefthook(?:/.*)?|\.?lefthook(?:-local)?\.\w+|prek\.toml"
    r"|\.pre-commit-config\.ya?ml|\.(?:lintstaged|commitlint|husky|talisman|secretlint)rc[\w.]*"
    r"|(?:lint-staged|commitlint)\.config\.\w+|\.?simple-git-hooks\.\w+|\.overcommit\.yml"
    r"|\.gitlint|\.gitleaks\.toml|\.gitleaksignore|\.secrets\.baseline|\.gitallowed|\.gitattributes)"
)
_PACKAGE_KEYS = ("lint-staged", "commitlint", "husky", "simple-git-hooks", "pre-commit")
_INTERPRETED = re.compile(
    r"(?:\b(?:sh|bash|zsh|source|python[\d.]*|node|ruby|perl)|(?<!\S)\.) +(?:-\S+ +)*(\S+)"
)
_WORD = re.compile(r"[\w./+-]+")
# Git's settings that describe the operator's git folder, or that hold logins.
_NOT_COPIED = re.compile(
    r"core\.(?:bare|worktree|repositoryformatversion|hookspath|fsmonitor|sparse\w+|splitindex)$"
    r"|(?:extensions|include|includeif|credential|http|submodule|index|lfs)\."
    r"|.*\.[\w-]*(?:token|pass|password|secret|key)$"
)
_LOGIN_IN_ADDRESS = re.compile(r"https?://[^/\s]*@")


@dataclass(frozen=True, slots=True)
class Hooks:
    """The operator's hooks as plain data, so that any worktree can run them, on a node too.

    Relative paths start at the top of a worktree.
    """

    folder: str  # absolute if it lies outside the checkout
    files: dict[str, tuple[bytes, int]]  # the content and mode of what may be in no commit
    links: dict[str, str]  # the hooks that are links to tracked files
    settings: tuple[tuple[str, str], ...]  # git's, which hooks such as git-secrets read

    def path(self, name: str) -> str:
        return os.path.normpath(f"{self.folder}/{name}")

    def may_have(self, name: str) -> bool:
        """A tracked folder of hooks may hold others in a commit than in the checkout."""
        is_tracked = not os.path.isabs(self.folder) and self.folder != _USUAL_FOLDER
        return is_tracked or self.path(name) in self.files or self.path(name) in self.links

    @property
    def scripts(self) -> list[str]:
        contents = (content for content, _ in self.files.values())
        return [os.fsdecode(content) for content in contents if len(content) < _LARGEST_SCRIPT]

    @property
    def digest(self) -> str:
        return hashlib.sha256(ascii([self.folder, self.files, self.links]).encode()).hexdigest()


def find_hooks(repo: Repository) -> Hooks | None:
    """Return the repository's hooks, or None if none of them judges a commit."""
    usual = os.path.realpath(f"{repo.common_dir}/hooks")
    named = try_git(repo.top, "config", "--type=path", "core.hooksPath")
    place = os.path.realpath(os.path.join(repo.top, named)) if named else usual
    is_in_checkout = place != usual and _is_in_checkout(repo, place)
    if not (is_in_checkout or any(os.access(f"{place}/{name}", os.X_OK) for name in _NAMES)):
        return None
    # Hooks in another folder often go on to run the usual ones.
    folders = {usual: _USUAL_FOLDER}
    folders.setdefault(place, os.path.relpath(place, repo.top) if is_in_checkout else place)
    files, links = {}, {}
    for source, folder in folders.items():
        for name in _NAMES if source == repo.top else _files_under(source):
            file, path = f"{source}/{name}", os.path.normpath(f"{folder}/{name}")
            if not os.path.isfile(real := os.path.realpath(file)) or is_secret_file(name):
                continue
            if real != file and _tracks(repo, file):
                continue  # A link that came with the clone could lead anywhere.
            if real != file and not os.path.isabs(path) and _tracks(repo, real):
                links[path] = os.path.relpath(real, repo.top)
            else:
                files[path] = read_bytes(real, _LARGEST_HOOK), os.stat(real).st_mode & 0o777
    return Hooks(folders[place], files, links, tuple(_settings(repo)))


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git", "node_modules", "__pycache__"})
        places = (f"{parent}/{name}" for name in sorted(names) if not name.endswith(".sample"))
        yield from (os.path.relpath(place, folder) for place in places)


def _settings(repo: Repository) -> Iterator[tuple[str, str]]:
    for row in git(repo.top, "config", "--list", "-z").split("\0")[:-1]:
        key, has_value, value = row.partition("\n")
        if not (_NOT_COPIED.match(key) or _LOGIN_IN_ADDRESS.search(row)):
            yield key, value if has_value else "true"


def _is_in_checkout(repo: Repository, place: str) -> bool:
    return is_within(place, repo.top) and not is_within(place, repo.common_dir)


def _tracks(repo: Repository, place: str) -> bool:
    if not _is_in_checkout(repo, place):
        return False
    return bool(try_git(repo.top, "--literal-pathspecs", "ls-files", "--", place))


class HookRules:
    """The tracked files that decide what the hooks accept, as one commit has them.

    They are the hooks, the settings of known hook tools, and the scripts that any of those runs.
    """

    def __init__(self, repo: Repository, hooks: Hooks, commit: str) -> None:
        self._repo, self._folder = repo, hooks.folder
        self._entries = tree_entries(repo, commit)
        self._paths = {*filter(self._is_named, self._entries), *hooks.links.values()}
        self._paths.update(map(hooks.path, _NAMES))
        texts = [*hooks.scripts, *map(self._read, sorted(self._paths))]
        for text in texts:  # The scripts that are found are appended on the way.
            found = sorted(self._scripts_run_by(text) - self._paths)
            self._paths.update(found)
            texts += map(self._read, found)
        self.text = "\n".join(texts)
        identities = [hooks.digest, *(self._entries.get(path) for path in sorted(self._paths))]
        self.digest = hashlib.sha256(ascii(identities).encode()).hexdigest()[:16]

    def undoing(self, changes: Iterable[TreeChange]) -> dict[str, Entry]:
        """Return the old entries of those changes that alter the rules."""
        return {change.path: change.old for change in changes if self._alters_rules(change)}

    def _alters_rules(self, change: TreeChange) -> bool:
        if os.path.basename(change.path) == "package.json":
            old, new = (self._package_rules(entry) for entry in (change.old, change.new))
            # A new script changes nothing, since no hook runs it.
            keys = (key for key in (*old, *new) if key in old or key in _PACKAGE_KEYS)
            return any(old.get(key) != new.get(key) for key in keys)
        return change.path in self._paths or self._is_named(change.path)

    def _package_rules(self, entry: Entry) -> dict[str, object]:
        with contextlib.suppress(ValueError, AttributeError):
            package = json.loads(read_blob(self._repo, entry))
            scripts = {f"run {name}": line for name, line in package.get("scripts", {}).items()}
            return scripts | {key: package[key] for key in _PACKAGE_KEYS if key in package}
        return {}

    def _is_named(self, path: str) -> bool:
        is_in_folder = is_within(path, self._folder) or is_within(self._folder, path)
        return is_in_folder or bool(_SETTINGS_FILE.fullmatch(path))

    def _read(self, path: str) -> str:
        return read_blob(self._repo, self._entries.get(path, ABSENT))[:_LARGEST_SCRIPT]

    def _scripts_run_by(self, text: str) -> set[str]:
        """Return the tracked files that a text names, if executable or given to an interpreter."""

        def tracked(words: Iterable[str]) -> set[str]:
            # What leads to the top, such as `$(dirname "$0")/../`, is left out.
            paths = (re.sub(r"^(?:\.{0,2}/)+", "", word) for word in words)
            return self._entries.keys() & set(paths)

        words = _WORD.findall(re.sub(r"\$\w+", "", text))
        arguments = _WORD.findall(re.sub(r"\$\w+", "", " ".join(_INTERPRETED.findall(text))))
        programs = {p for p in tracked(words) if self._entries[p].mode in ("100755", "120000")}
        return programs | tracked(arguments)
