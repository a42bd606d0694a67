"""The files in a run's worktree that no commit holds: what setup made, and what checks leave."""

import glob
import json
import os
import re
import shutil
from collections.abc import Collection, Iterable

from anchor_tui.engine.files import read_bytes, remove_file, replace_file
from anchor_tui.engine.git.state import Status, differing, stamp, without_caches

_ENVIRONMENT_FILE = re.compile(r"(?:^|/)\.env(?:rc|\.[^/]*)?$")


class Strays:
    def __init__(self, root: str, git_dir: str) -> None:
        self._root, self._record = root, os.path.join(git_dir, "anchor-tui-kept")
        self._stamps: dict[str, str] | None = None
        self.kept: list[str] = []  # what was set up or borrowed, and git does not ignore
        if os.path.exists(self._record):
            self.kept = json.loads(read_bytes(self._record, 1 << 30))

    def keep(self, paths: list[str]) -> None:
        if paths != self.kept:
            self.kept = paths
            replace_file(self._record, json.dumps(paths).encode())

    def not_kept(self, untracked: list[str]) -> list[str]:
        files, folders = set(self.kept), tuple(path for path in self.kept if path.endswith("/"))
        return [path for path in untracked if path not in files and not path.startswith(folders)]

    def look(self, status: Status) -> list[str]:
        """The ignored and kept files that changed since the last look, caches aside."""
        paths = without_caches(self._root, [*status.ignored, *self.kept])
        before, self._stamps = self._stamps, {path: stamp(self._place(path)) for path in paths}
        return [] if before is None else differing(before, self._stamps)

    def tidy(self, status: Status, keep_output: bool = True) -> tuple[list[str], list[str]]:
        """Keep a check's writes from deciding later checks.

        Returns all that it wrote, and the environment files among them that it found there.
        """
        before = self._stamps or {}
        changed = self.look(status)
        tampered = [path for path in changed if path in before and _ENVIRONMENT_FILE.search(path)]
        for path in changed:
            # A new folder that the project ignores is a build's output under a name of its own.
            is_output = keep_output and path.endswith("/") and not path.startswith(".plans/")
            if path in tampered or not (path in before or is_output):
                self._remove(path)
        return changed, tampered

    def forget_bytecode(self, sources: Iterable[str], tracked: Collection[str]) -> None:
        """Python would run a cached module whose source kept its size and its second."""
        for path in sources:
            folder, name = os.path.split(self._place(path))
            if name.endswith(".py"):
                pattern = glob.escape(os.path.join(folder, "__pycache__", name[:-3])) + ".*.pyc"
                for cached in glob.glob(pattern):
                    if os.path.relpath(cached, self._root) not in tracked:
                        remove_file(cached)

    def _remove(self, path: str) -> None:
        (shutil.rmtree if path.endswith("/") else remove_file)(self._place(path))
        if self._stamps:
            self._stamps.pop(path, None)
            if path in self.kept:
                self._stamps[path] = ""

    def _place(self, path: str) -> str:
        return os.path.join(self._root, path)
