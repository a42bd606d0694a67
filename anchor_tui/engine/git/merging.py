"""Merges in a scratch worktree."""

from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.command import GitError
from anchor_tui.engine.git.tree import WorkingTree


class Merger(WorkingTree):
    def __init__(self, checkout: Checkout) -> None:
        super().__init__(checkout._repo)
        self._checkout = checkout

    def head(self) -> str:
        return self._git("rev-parse", "HEAD")

    def conflicts(self) -> list[str]:
        return [self._repo.relative(path) for path in self._unmerged()]

    def conflict_text(self) -> str:
        return self._git("diff-files", "--cc", "--diff-filter=U")

    def abandon(self) -> None:
        """Forget any merge under way, even a dead process's."""
        self._git("reset", "--quiet", "--hard")
        self._checkout.show_life()

    def combine(self, other: str, *, favour_other: bool) -> str:
        """The tree of a merge with `other`, where one side wins each conflict. HEAD stays."""
        side, winner = ("theirs", other) if favour_other else ("ours", self.head())
        flags = ("--no-commit", "--no-ff", "--no-verify-signatures", f"--strategy-option={side}")
        self.abandon()
        try:
            try:
                self._git("merge", *flags, other, env=self._checkout.identity)
            except GitError:
                # A file that one side deleted or renamed has no lines to choose between.
                if not (paths := self._unmerged()):
                    raise
                listing = "".join(f"{path}\0" for path in paths)
                self._git("update-index", "--force-remove", "-z", "--stdin", stdin=listing)
                entries = self._git("--literal-pathspecs", "ls-tree", "-rz", winner, "--", *paths)
                self._git("update-index", "--replace", "-z", "--index-info", stdin=entries)
            return self._git("write-tree")
        finally:
            self.abandon()
            self._checkout.roll_back()

    def commit(self, tree: str, parents: tuple[str, str], message: str) -> str:
        arguments = ("-p", parents[0], "-p", parents[1], tree)
        return self._git("commit-tree", *arguments, stdin=message, env=self._checkout.identity)

    def _unmerged(self) -> list[str]:
        entries = self._git("ls-files", "--unmerged", "-z").split("\0")[:-1]
        return sorted({entry.partition("\t")[2] for entry in entries})
