"""What a pooled worktree keeps between plans: what `setup` made, and copied dependencies."""

import contextlib
import glob
import hashlib
import marshal
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from anchor_tui.engine.commands.dependencies import copies
from anchor_tui.engine.commands.dependencies.copies import Relocation
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_bytes, read_text, remove_tree, replace_file
from anchor_tui.engine.git.command import try_git
from anchor_tui.engine.git.untracked import Inventory, restore, stamp, take_inventory
from anchor_tui.engine.git.worktree import Checkout
from anchor_tui.engine.project import is_within

PROJECT_VARIABLE = "ANCHOR_PROJECT"
_FROM_PROJECT = re.compile(rf"\$\{{?{PROJECT_VARIABLE}\}}?\"?/\"?([\w./*@+-]+)")
_DEPENDENCY_FILE = re.compile(
    r"(?:package(?:-lock)?\.json|pnpm-lock\.yaml|pyproject\.toml|setup\.(?:py|cfg)|Pipfile|Gemfile"
    r"|(?:requirements|constraints)[\w.-]*\.(?:txt|in)|environment\.ya?ml|go\.(?:mod|sum)|mix\.exs"
    r"|Cargo\.toml|composer\.json|pom\.xml|build\.gradle(?:\.kts)?|\.gitmodules|.*\.lockb?)"
)


@dataclass
class Installed:
    """The files that a pooled worktree keeps between plans besides its commit.

    Paths are absolute.
    """

    recipe: str = ""  # identifies the `setup` that last passed
    commit: str = ""  # on which it did
    by_setup: dict[str, Inventory] = field(default_factory=dict)
    copied: dict[str, Inventory] = field(default_factory=dict)
    # For each copy, its source's fingerprint and where its links lead outside the repository.
    origins: dict[str, tuple[str, list[str]]] = field(default_factory=dict)

    @classmethod
    def load(cls, file: str) -> "Installed":
        try:
            return cls(*marshal.loads(read_bytes(file, 1 << 30)))
        except (FileNotFoundError, ValueError, EOFError, TypeError):
            return cls()

    def save(self, file: str) -> None:
        replace_file(file, marshal.dumps(tuple(vars(self).values())))

    def restore(self, present: list[str]) -> None:
        """Delete untracked entries, except those that are recorded here and unchanged."""
        for path in present:
            if path not in self.by_setup and path not in self.copied:
                remove_tree(path)
        for listed in (self.by_setup, self.copied):
            for path in list(listed):
                if path not in present or not restore(path, listed[path]):
                    del listed[path]
                    self.recipe = "" if listed is self.by_setup else self.recipe

    def remove_copies(self, keeping: Collection[str] = ()) -> None:
        for path in self.copied.keys() - set(keeping):
            remove_tree(path)
            del self.copied[path]

    def copy_from(self, sources: list[str], relocation: Relocation) -> None:
        """Bring the worktree's copies of these dependency folders up to date."""
        wanted = {relocation.worktree + s[len(relocation.checkout) :]: s for s in sources}
        # What `setup` installed is complete, so do not mix the checkout's packages into it.
        own = [os.path.dirname(path) for path in self.by_setup if copies.is_node_modules(path)]
        wanted = {t: s for t, s in wanted.items() if not any(is_within(t, top) for top in own)}
        fingerprints = {target: copies.fingerprint(source) for target, source in wanted.items()}
        current = [t for t, (old, _) in self.origins.items() if fingerprints.get(t) == old]
        self.remove_copies(keeping=current)
        for target in filter(is_vacant, wanted):
            own_relocation = Relocation(relocation.checkout, relocation.worktree)
            copies.copy_into_worktree(wanted[target], target, own_relocation)
            self.copied[target] = take_inventory(target)
            self.origins[target] = fingerprints[target], sorted(own_relocation.outside)
        for target in self.copied:
            relocation.outside.update(self.origins[target][1])


def is_dependency_file(path: str) -> bool:
    return bool(_DEPENDENCY_FILE.fullmatch(path.rpartition("/")[2]))


def is_vacant(path: str) -> bool:
    """Return whether something can be created at this path without writing through a link."""
    folder = os.path.dirname(path)
    return (
        not os.path.lexists(path) and os.path.isdir(folder) and os.path.realpath(folder) == folder
    )


def setup_inputs(checkout: Checkout, project_root: str, command: str) -> list[str]:
    """Return the files under `$ANCHOR_PROJECT` that the command or its scripts use."""
    texts = [command]
    for path in _named_files(checkout, command):
        with contextlib.suppress(AnchorError, OSError):
            texts.append(read_text(os.path.join(checkout.root, path)))
    patterns = (os.path.normpath(name) for text in texts for name in _FROM_PROJECT.findall(text))
    names = (
        name
        for pattern in patterns
        if pattern.split("/")[0] not in ("", ".", "..")
        for name in glob.glob(pattern, root_dir=project_root)
    )
    return [os.path.join(project_root, n) for n in sorted(names) if _is_safe(project_root, n)]


def _is_safe(project_root: str, name: str) -> bool:
    """Return whether a path may be followed.

    A link that came with the clone could lead anywhere. A link that the operator made is trusted.
    """
    if is_within(os.path.realpath(os.path.join(project_root, name)), project_root):
        return True
    parts = name.split("/")
    ways = ("/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
    link = next(way for way in ways if os.path.islink(os.path.join(project_root, way)))
    return not try_git(project_root, "--literal-pathspecs", "ls-files", "--", link)


def setup_recipe(checkout: Checkout, command: str, inputs: list[str]) -> str:
    """Return a digest of the `setup` command, the files that it names, and the dependency files."""
    declared = (p for p in checkout.files if is_dependency_file(p))
    tracked = sorted({*declared, *_named_files(checkout, command)})
    digest = hashlib.sha256(ascii([command, tracked, inputs, [*map(stamp, inputs)]]).encode())
    for path in tracked:
        if os.path.isfile(place := os.path.join(checkout.root, path)):
            with open(place, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def _named_files(checkout: Checkout, command: str) -> set[str]:
    return checkout.files.intersection(map(os.path.normpath, re.findall(r"[\w./-]+", command)))
