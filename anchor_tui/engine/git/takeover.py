"""Taking over what another program left in a pooled checkout: an agent's work, or a dead run's."""

from collections.abc import Callable

from anchor_tui.engine.git.base import changed_paths
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.tree import WorkingTree


class Takeover(WorkingTree):
    def __init__(self, checkout: Checkout) -> None:
        super().__init__(checkout._repo)
        self._checkout = checkout

    def adopt(self, is_scratch: Callable[[str], bool]) -> tuple[str, list[str]]:
        """Stage what an agent changed in a pooled checkout, and sweep away its other files.

        Returns the tree, and all that it wrote but caches and scratch, ignored files included.
        """
        checkout = self._checkout
        status = checkout.status()
        others = self._git("ls-files", "--others", "--exclude-standard", "-z").split("\0")[:-1]
        # A repository of its own is listed as a folder.
        new = [self._repo.relative(p).rstrip("/") + "/" * p.endswith("/") for p in others]
        new = [path for path in checkout.strays.not_kept(new) if not is_scratch(path)]
        written, _ = checkout.strays.tidy(status, keep_output=False)
        strays = [path for path in written if not is_scratch(path)]
        tree = checkout.stage([*status.modified, *(path for path in new if not path.endswith("/"))])
        checkout.clean()
        return tree, sorted({*changed_paths(self._repo, checkout.head, tree), *new, *strays})

    def salvage(self, keep: Callable[[str], None]) -> None:
        """Hand over everything uncommitted as a patch, and only then clear it away."""
        checkout = self._checkout
        status = checkout.status()
        paths = "".join(f":(literal){path}\0" for path in self._from_top(status.untracked))
        self._git("update-index", "--remove", "-z", "--stdin", stdin=self._list(status.modified))
        if paths:
            self._git("add", "--pathspec-from-file=-", "--pathspec-file-nul", stdin=paths)
        keep(self._git("diff-index", "--cached", "--patch", "--binary", "HEAD") + "\n")
        checkout.reset()
        checkout.strays.forget_bytecode(status.dirty, self._tracked())
