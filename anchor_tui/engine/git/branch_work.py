"""What each of many branches adds to another, in two calls of git however many there are."""

from collections.abc import Iterable
from typing import NamedTuple

from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.repository import Repository, merge_base
from anchor_tui.engine.git.tree import FileChange, read_numstat


class BranchWork(NamedTuple):
    base: str | None  # the merge base, which is the tip itself once it is merged
    commits: dict[str, str]  # by tree, the newest that has it
    files: list[FileChange]


def read_branch_work(repo: Repository, target: str, tips: Iterable[str]) -> dict[str, BranchWork]:
    """By tip."""
    if not (tips := set(tips)):
        return {}
    wanted = "".join(f"{commit}\n" for commit in (f"^{target}", *tips))
    flags = ("--topo-order", "--reverse", "--format=%H %T %P", "--stdin")
    rows = map(str.split, git(repo.top, "rev-list", *flags, stdin=wanted).split("\n")[1::2])
    graph = {commit: (age, tree, parents) for age, (commit, tree, *parents) in enumerate(rows)}
    found = {}
    for tip in tips:
        own, forks, waiting = set[str](), set[str](), [tip]
        while waiting:
            if (commit := waiting.pop()) not in graph:
                forks.add(commit)
            elif commit not in own:
                own.add(commit)
                waiting += graph[commit][2]
        base = forks.pop() if len(forks) == 1 else merge_base(repo, tip, target)
        trees = {graph[commit][1]: commit for commit in sorted(own, key=graph.__getitem__)}
        merged = {} if own else {git(repo.top, "rev-parse", f"{tip}^{{tree}}"): tip}
        found[tip] = BranchWork(base, trees | merged, [])
    _add_files(repo, found)
    return found


def _add_files(repo: Repository, found: dict[str, BranchWork]) -> None:
    pairs = "".join(f"{tip} {w.base}\n" for tip, w in found.items() if w.base not in (None, tip))
    rows = git(repo.top, "diff-tree", "--stdin", "-r", "-z", "--numstat", stdin=pairs)
    files: list[FileChange] = []
    for row in rows.split("\0")[:-1]:
        if row in found:  # a tip heads its rows
            files = found[row].files
        else:
            files.append(read_numstat(repo, row))
