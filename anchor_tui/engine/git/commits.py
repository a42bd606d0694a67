"""List commits: those that a merge or a push would bring, and those that a branch once had."""

from collections.abc import Iterable
from dataclasses import dataclass

from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.text import one_line


@dataclass(frozen=True, slots=True)
class Commit:
    id: str
    tree: str
    parents: tuple[str, ...]
    author: str
    time: int
    message: str

    @property
    def subject(self) -> str:
        return one_line(self.message.partition("\n")[0])

    @property
    def in_words(self) -> str:
        return f"{self.id[:10]} {self.subject[:200]} ({one_line(self.author)[:80]})"


def list_commits(
    repo: Repository, tips: Iterable[str], without: Iterable[str], *options: str
) -> list[Commit]:
    """Return the commits that `tips` hold and `without` do not, parents first."""
    shape = "--format=%x00%H %T %ct %P%x00%an%x00%B%x00"
    flags = ("--topo-order", "--reverse", "--encoding=UTF-8", shape, *options)
    fields = _walk(repo, tips, without, *flags).split("\0")
    commits = []
    for facts, author, message in zip(fields[1::4], fields[2::4], fields[3::4], strict=True):
        commit, tree, time, *parents = facts.split()
        commits.append(Commit(commit, tree, tuple(parents), author, int(time), message))
    return commits


def commit_ids(repo: Repository, tips: Iterable[str], without: Iterable[str]) -> set[str]:
    return set(_walk(repo, tips, without).split())


def once_on(repo: Repository, refs: list[str], without: Iterable[str]) -> set[str]:
    """Return the commits that these refs once held, by their reflogs, and now lack."""
    return commit_ids(repo, earlier_tips(repo, refs), [*refs, *without]) if refs else set()


def earlier_tips(repo: Repository, refs: list[str]) -> set[str]:
    listed = try_git(repo.top, "rev-list", "--walk-reflogs", "--ignore-missing", *refs, "--")
    return set((listed or "").split())


def without_plain_merges(repo: Repository, commits: list[Commit]) -> list[Commit]:
    """Leave out each merge commit whose every line comes from one of its parents."""
    plain, merge = {commit.id for commit in commits if len(commit.parents) > 1}, ""
    if listing := "".join(f"{commit}\n" for commit in plain):
        for line in git(repo.top, "diff-tree", "--stdin", "--cc", "-U0", stdin=listing).split("\n"):
            if line in plain:
                merge = line
            elif line.startswith("diff --cc "):
                plain.discard(merge)
    return [commit for commit in commits if commit.id not in plain]


def _walk(repo: Repository, tips: Iterable[str], without: Iterable[str], *options: str) -> str:
    wanted = "".join([*(f"{tip}\n" for tip in tips), *(f"^{other}\n" for other in without)])
    return git(repo.top, "rev-list", *options, "--ignore-missing", "--stdin", stdin=wanted)
