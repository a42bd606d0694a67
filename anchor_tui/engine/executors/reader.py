"""Read and search what a model may see: never a plan, a link, or an ignored or secret file."""

import contextlib
import os
from collections.abc import Callable, Collection, Sequence

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.worktree import WorkingTree
from anchor_tui.engine.secrets import Secrets, is_secret_file

_MOST_BYTES = 8 << 20


class FileReader:
    """Reads a worktree as it is now. Secrets are masked in all that it returns."""

    def __init__(
        self,
        tree: WorkingTree,
        list_files: Callable[[], set[str]],
        secrets: Secrets,
        specs: Collection[str] = (),
    ) -> None:
        self._tree, self._list_files, self._secrets, self._specs = tree, list_files, secrets, specs
        self._is_ignored: dict[str, bool] = {}
        self._revision: tuple[str, ...] = ()

    @property
    def files(self) -> set[str]:
        return self._list_files()

    def exists(self, path: str) -> bool:
        return os.path.lexists(os.path.join(self._tree.root, path))

    def relative(self, path: str) -> str:
        """Shorten a whole path into the worktree, which a model may have seen in a traceback."""
        return f"{path}/".removeprefix(f"{self._tree.root}/")[:-1]

    def may_name(self, path: str) -> bool:
        return not (path.startswith(".plans/") or path in self._specs)

    def showable(self, paths: Sequence[str]) -> list[str]:
        files = self.files
        paths = [p for p in paths if p in files and self.may_name(p) and not is_secret_file(p)]
        if unknown := [path for path in paths if path not in self._is_ignored]:
            ignored = set(self._tree.ignored(unknown))
            self._is_ignored.update((path, path in ignored) for path in unknown)
        return [p for p in paths if not self._is_ignored[p] and self._tree.is_plain(p)]

    def read(self, paths: Sequence[str]) -> dict[str, str]:
        """Return the text of those paths that can be shown."""
        texts = ((path, self._text(path)) for path in self.showable(paths))
        return {path: self._secrets.hide(text) for path, text in texts if text is not None}

    def count_matches(self, options: Sequence[str], paths: Sequence[str] = ()) -> dict[str, int]:
        """Count each file's matching lines. `options` are those of `git grep`."""
        rows = self._grep(["--count", *options], paths)
        return {
            path: int(n) for path, n in rows if self.may_name(path) and not is_secret_file(path)
        }

    def matching_lines(self, options: Sequence[str], paths: Sequence[str]) -> list[tuple[str, str]]:
        """Return a path and `NUMBER:TEXT` for each match. The paths must be `showable`."""
        rows = self._grep(["--line-number", *options], paths)
        return [(path, self._secrets.hide(rest.replace("\0", ":", 1))) for path, rest in rows]

    def _grep(self, options: Sequence[str], paths: Sequence[str]) -> list[tuple[str, str]]:
        lines = self._tree.grep([*options, *self._revision], paths).split("\n")
        prefix = "".join(f"{revision}:" for revision in self._revision)
        rows = (line.removeprefix(prefix).partition("\0") for line in lines)
        return [(path, rest) for path, _, rest in rows if rest]

    def _text(self, path: str) -> str | None:
        with contextlib.suppress(FileNotFoundError, IsADirectoryError, UnreadableFile):
            return read_text(os.path.join(self._tree.root, path), _MOST_BYTES)
        return None


class CommitReader(FileReader):
    """Reads a commit, for a critic that has no worktree."""

    def __init__(self, repo: Repository, commit: str, secrets: Secrets) -> None:
        tree = WorkingTree(repo)
        files = set((try_git(tree.root, "ls-tree", "-rz", "--name-only", commit) or "").split("\0"))
        files.discard("")
        super().__init__(tree, lambda: files, secrets)
        self._revision = (commit,)

    def _text(self, path: str) -> str | None:
        name = f"{self._revision[0]}:./{path}"
        if int(try_git(self._tree.root, "cat-file", "-s", name) or 0) > _MOST_BYTES:
            return None
        text = try_git(self._tree.root, "cat-file", "blob", name)
        return None if text is None or "\0" in text else f"{text}\n"
