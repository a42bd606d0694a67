"""Which files differ between commits, or are uncommitted."""

import codecs
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.commits import Commit, list_commits
from anchor_tui.engine.git.repository import Repository, merge_base
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.text import has_hidden

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


@dataclass(frozen=True, slots=True)
class FileChange:
    path: str
    added: int
    removed: int


class BranchWork(NamedTuple):
    base: str | None  # the merge base, which is the tip itself once it is merged
    commits: list[Commit]  # parents first
    trees: dict[str, str]  # maps each tree to the newest commit that has it
    files: list[FileChange]
    hiding: list[str]  # files that gain characters which leave no mark


# What changed between two commits never changes, and the app asks again at every look.
_FILES: dict[tuple[Repository, str, str], tuple[list[FileChange], list[str]]] = {}
_MOST_REMEMBERED = 1000


def read_branch_work(repo: Repository, target: str, tips: Iterable[str]) -> dict[str, BranchWork]:
    """Read what each tip adds to `target`, in a fixed number of git calls. Keyed by tip."""
    if not (tips := set(tips)):
        return {}
    graph = {c.id: (age, c) for age, c in enumerate(list_commits(repo, tips, [target]))}
    found = {}
    for tip in tips:
        own, forks, waiting = set[str](), set[str](), [tip]
        while waiting:
            if (commit := waiting.pop()) not in graph:
                forks.add(commit)
            elif commit not in own:
                own.add(commit)
                waiting += graph[commit][1].parents
        base = forks.pop() if len(forks) == 1 else merge_base(repo, tip, target)
        commits = [commit for _, commit in sorted(graph[one] for one in own)]
        trees = {c.tree: c.id for c in commits} if own else {tree_of(repo, tip): tip}
        found[tip] = BranchWork(base, commits, trees, files=[], hiding=[])
    _add_files(repo, found)
    return found


def _add_files(repo: Repository, found: dict[str, BranchWork]) -> None:
    changes = {tip: (repo, work.base, tip) for tip, work in found.items() if work.base}
    known = {tip: kept for tip, key in changes.items() if (kept := _FILES.get(key))}
    for tip, (files, hiding) in known.items():
        found[tip].files.extend(files)
        found[tip].hiding.extend(hiding)
    new = [tip for tip in changes if tip not in known and tip != found[tip].base]
    if not (pairs := "".join(f"{tip} {found[tip].base}\n" for tip in new)):
        return
    rows = git(repo.top, "diff-tree", "--stdin", "-r", "-z", "--numstat", stdin=pairs)
    listed: list[FileChange] = []
    for row in rows.split("\0")[:-1]:
        if row in found:  # a tip heads its rows
            listed = found[row].files
        else:
            listed.append(read_numstat(repo, row))
    for tip, patches in patches_by_commit(read_patch(repo.top, "--stdin", "-U0", stdin=pairs)):
        found[tip].hiding.extend(file.path for file in patches if file.adds_hidden_text)
    if len(_FILES) > _MOST_REMEMBERED:
        _FILES.clear()
    _FILES.update({changes[tip]: (found[tip].files[:], found[tip].hiding[:]) for tip in new})


def changed_paths(repo: Repository, old: str, new: str) -> list[str]:
    listing = git(repo.top, "diff-tree", "-r", "-z", "--name-only", old, new)
    return [repo.relative(path) for path in listing.split("\0") if path]


def uncommitted_paths(repo: Repository) -> list[str]:
    """Return staged, modified and untracked files."""
    listing = git(repo.top, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    return [repo.relative(entry[3:]) for entry in listing.split("\0") if entry]


def read_numstat(repo: Repository, row: str) -> FileChange:
    added, gone, path = row.split("\t", 2)
    return FileChange(repo.relative(path), int(added.strip("-") or 0), int(gone.strip("-") or 0))


class FilePatch(NamedTuple):
    path: str
    header: list[str]  # git's lines above the first hunk, such as `new file mode 100644`
    hunks: list[str]

    @property
    def old_path(self) -> str:
        return _named_in(self.header, "rename from ", "copy from ") or self.path

    @property
    def adds_hidden_text(self) -> bool:
        """Whether it adds characters that leave no mark, other than tabs, CRLF and a BOM."""
        lines = "\n".join(self.hunks).split("\n")
        added = "".join(line[1:].removesuffix("\r") for line in lines if line.startswith("+"))
        return has_hidden(added.removeprefix("\ufeff").replace("\t", ""))


def read_patch(folder: str, *arguments: str, stdin: str = "") -> str:
    """Run `git diff-tree` for a patch. A byte that is not UTF-8 is written as an escape."""
    flags, config = ("-r", "-M", "--patch"), ("core.quotePath=false",)
    patch = git(folder, "diff-tree", *flags, *arguments, stdin=stdin, config=config)
    return with_stray_bytes_escaped(f"{patch}\n") if patch else ""


def with_stray_bytes_escaped(output: str) -> str:
    return os.fsencode(output).decode(errors="backslashreplace")


def hunk_range(hunk: str) -> tuple[int, ...]:
    """Return a hunk's old start and count, and its new start and count."""
    heading = _HUNK.match(hunk)
    return tuple(map(int, heading.groups("1"))) if heading else (1, 0, 1, 0)


def split_patch(patch: str) -> list[FilePatch]:
    files = []
    # Every line of a hunk has a prefix, so no file's content can pass for a heading.
    for section in ("\n" + patch.removesuffix("\n")).split("\ndiff --git ")[1:]:
        head, *hunks = re.split(r"\n(?=@@ )", section)
        names, *header = head.split("\n")
        files.append(FilePatch(_new_path(names, header), header, hunks))
    return files


def patches_by_commit(output: str) -> list[tuple[str, list[FilePatch]]]:
    """Split the output of `git diff-tree --stdin`."""
    # Every line of a hunk has a prefix, so only git can have put a bare commit id on a line.
    _, *parts = re.split(r"(?m)^([0-9a-f]{40,64})\n", output)
    return list(zip(parts[::2], map(split_patch, parts[1::2]), strict=True))


def sort_patch(patch: str, key: Callable[[str], bool]) -> str:
    """Reorder a patch's files by a key of their paths."""
    sections = re.split(r"(?m)^(?=diff --git )", patch)[1:]
    return "".join(sorted(sections, key=lambda section: key(split_patch(section)[0].path)))


def _new_path(names: str, header: list[str]) -> str:
    # Without a rename both names are the same, which settles where one ends even if it has spaces.
    same = names[len(names) // 2 + 1 :].replace("b/", "", 1)
    return _named_in(header, "rename to ", "copy to ") or _unquoted(same)


def _named_in(header: list[str], *starts: str) -> str:
    return next((_unquoted(h.split(" ", 2)[2]) for h in header if h.startswith(starts)), "")


def _unquoted(name: str) -> str:
    """Undo git's quoting of a name with a quote, a backslash or a control character."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    raw = codecs.decode(os.fsencode(name[1:-1]), "unicode_escape").encode("latin-1", "replace")
    return raw.decode(errors="backslashreplace")
