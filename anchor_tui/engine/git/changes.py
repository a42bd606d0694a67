"""Everything that changed in a checkout since a task began, git's hooks and config included."""

import hashlib
import json
import os
import posixpath
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from anchor_tui.engine.errors import AnchorError, UnreadableFile
from anchor_tui.engine.files import read_text, replace_file
from anchor_tui.engine.git.branches import TRUNKS, find_mainline
from anchor_tui.engine.git.command import git, try_git
from anchor_tui.engine.git.diff import changed_paths
from anchor_tui.engine.git.repository import Repository
from anchor_tui.engine.git.untracked import STATUS, differing, read_status, stamp, without_caches
from anchor_tui.engine.project import is_own_record

_SECTION = re.compile(r"^(?=[ \t]*\[)", re.M)
# Config sections that ordinary work writes: `push -u`, editors, Git LFS.
_EVERYDAY = re.compile(r"\s*\[(?:branch|submodule|lfs|gui)\b[^\]\n]*\]\s*\n", re.I)
_CONFIG = "config"

_LARGEST_START = 256 << 20


def _read_controls(common_dir: str) -> dict[str, str]:
    """Read git's hooks and config. Map each path to its mode, a newline and its content."""
    hooks = os.path.join(common_dir, "hooks")
    names = [f"hooks/{name}" for name in os.listdir(hooks)] if os.path.isdir(hooks) else []
    found = {}
    for name in (_CONFIG, "config.worktree", "info/attributes", *names):
        path = os.path.join(common_dir, name)
        if os.path.islink(path):
            found[name] = f"link\n{os.readlink(path)}"
        elif os.path.isfile(path) and not name.endswith(".sample"):
            text = _unusual_sections(path) if name == _CONFIG else _read(path)
            found[name] = f"{os.stat(path).st_mode & 0o777:o}\n{text}"
    return found


def control_digests(common_dir: str) -> dict[str, str]:
    return {
        f".git/{name}": hashlib.sha256(os.fsencode(text)).hexdigest()
        for name, text in _read_controls(common_dir).items()
    }


def _unusual_sections(path: str) -> str:
    sections = filter(str.strip, _SECTION.split(_read(path)))
    return "".join(f"{s.rstrip()}\n" for s in sections if not _EVERYDAY.match(s))


def _read(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


@dataclass(frozen=True, slots=True)
class SavedState:
    """A commit, and a fingerprint of each file that differed from it or that git ignores."""

    commit: str  # or the empty tree, before the first commit
    files: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, str] | None = None  # None if only the commit is known


@dataclass(frozen=True, slots=True)
class Changes:
    certain: list[str]
    suspected: list[str]  # ignored, and written after the start's commit was made


def fork_point(repo: Repository, revision: str | None) -> SavedState:
    """Find the commit at which HEAD forked from `revision`, or else from the trunk branches."""
    head = try_git(repo.top, "rev-parse", "--verify", "--quiet", "HEAD")
    if revision:
        arguments = ("--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if not (tip := try_git(repo.top, "rev-parse", *arguments)):
            raise AnchorError(f"no commit named {revision!r} in {repo.top}")
        tips = [tip]
    elif head is None:
        return SavedState(_empty_tree(repo))
    else:
        places = ("refs/heads/", "refs/remotes/origin/")
        refs = [place + name for place in places for name in TRUNKS]
        listing = git(repo.top, "for-each-ref", "--format=%(refname) %(objectname)", *refs)
        known = dict(line.split(" ") for line in listing.splitlines())
        tips = [known[ref] for ref in refs if ref in known] or [find_mainline(repo).commit]
    if not (fork := try_git(repo.top, "merge-base", "HEAD", *tips)):
        raise AnchorError(
            f"HEAD shares no history with {revision or 'mainline'}:"
            " fetch more of it, or name the task's first commit with --base"
        )
    return SavedState(fork)


def present_state(repo: Repository) -> SavedState:
    root = os.path.join(repo.top, repo.prefix)
    status = read_status(repo, git(repo.top, *STATUS, "--untracked-files=all"))
    ignored = _not_ours(without_caches(root, status.ignored))
    # Treat these as ordinary files although git ignores them: private plans, and files that only an
    # ignored `.gitignore` hides.
    hiding = tuple(p.removesuffix(".gitignore") for p in ignored if p.endswith("/.gitignore"))
    plain = {path for path in ignored if path.startswith(hiding)}
    plans = {path for path in _files_under(root, ignored, ".plans/") if path.endswith(".md")}
    stamps = {p: stamp(root + p) for p in ignored if p not in plain and not p.startswith(".plans/")}
    stamps |= _fingerprints(root, _not_ours(sorted(plans))) | control_digests(repo.common_dir)
    head = _empty_tree(repo) if status.head == "(initial)" else status.head
    paths = _not_ours(sorted(status.dirty | plain | _hidden(repo)))
    return SavedState(head, _fingerprints(root, paths), stamps)


def changes_since(
    repo: Repository, start: SavedState, before_notes: Callable[[str], set[str]]
) -> Changes:
    """List the paths changed by commits, edits and new files, except plans that only moved.

    Given a plan's path, `before_notes` returns the blob ids that it had before its moves' notes.
    """
    now = present_state(repo)
    ignored = now.ignored or {}
    before, after = start.files | (start.ignored or {}), now.files | ignored
    paths = {*_not_ours(changed_paths(repo, start.commit, now.commit))}
    paths.update(differing(before, now.files if start.ignored is None else after))
    if any(path.startswith(".plans/") for path in paths):
        before = _committed_plans(repo, start.commit) | before
        after = _committed_plans(repo, now.commit) | after
        paths -= _moved_plans(paths, before, after, before_notes)
    suspected = _written_after(repo, start.commit, ignored) if start.ignored is None else []
    return Changes(sorted(paths), suspected)


def save_start(repo: Repository, path: str) -> None:
    start = present_state(repo)
    replace_file(path, json.dumps({"root": repo.top + "/" + repo.prefix, **asdict(start)}).encode())


def load_start(repo: Repository, path: str) -> SavedState:
    try:
        saved = json.loads(read_text(path, _LARGEST_START))
        root, commit = saved["root"], saved["commit"]
        int(commit, 16)
        start = SavedState(commit, dict(saved["files"]), dict(saved["ignored"]))
    except (ValueError, TypeError, KeyError):
        raise UnreadableFile(path, "not written by `anchor-tui scope --save`") from None
    if root != repo.top + "/" + repo.prefix:
        raise UnreadableFile(path, f"it was saved for {root}")
    return start


def _not_ours(paths: list[str]) -> list[str]:
    return [path for path in paths if not is_own_record(path)]


def _files_under(root: str, paths: list[str], top: str) -> list[str]:
    """Return those of the paths that lie in `top`, with folders opened."""
    found = [path for path in paths if path.startswith(top)]
    for path in [path for path in found if path.endswith("/")]:
        for folder, _, names in os.walk(root + path):
            found += (os.path.join(folder, name).removeprefix(root) for name in names)
    return found


def _hidden(repo: Repository) -> set[str]:
    """Return changed files that `git status` passes over, since they are marked as unchanged."""
    root = os.path.join(repo.top, repo.prefix)
    entries = git(repo.top, "ls-files", "-v", "--stage", "-z").split("\0")[:-1]
    marked = (entry.split("\t", 1) for entry in entries if entry[0] not in "HM")
    staged = {repo.relative(path): facts.split()[2] for facts, path in marked}
    found = _fingerprints(root, [path for path in staged if os.path.isfile(root + path)])
    return {path for path, mark in found.items() if mark.split()[0] != staged[path]}


def _fingerprints(root: str, paths: list[str]) -> dict[str, str]:
    """Fingerprint each file by its git blob id, which compares with a commit's, and its x bit."""
    marks = {path: stamp(root + path) for path in paths}
    files = [
        path
        for path in paths
        if os.path.isfile(root + path) and not os.path.islink(root + path) and path.isprintable()
    ]
    if files:
        listing = "".join(f"{root}{path}\n" for path in files)
        ids = git(root, "hash-object", "--stdin-paths", stdin=listing).split()
        for path, blob in zip(files, ids, strict=True):
            marks[path] = blob + (" x" if os.stat(root + path).st_mode & 0o100 else "")
    return marks


def _committed_plans(repo: Repository, commit: str) -> dict[str, str]:
    listing = git(repo.top, "ls-tree", "-r", "-z", commit, "--", f"{repo.prefix}.plans/")
    rows = (row.split("\t", 1) for row in listing.split("\0")[:-1])
    return {repo.relative(path): facts.split()[2] for facts, path in rows}


def _moved_plans(
    paths: set[str],
    before: dict[str, str],
    after: dict[str, str],
    before_notes: Callable[[str], set[str]],
) -> set[str]:
    plans = [path for path in paths if path.startswith(".plans/")]
    gone: dict[str, list[str]] = {}
    for path in plans:
        if before.get(path) and not after.get(path):
            gone.setdefault(before[path].split()[0], []).append(path)
    moved = set()
    for path in plans:
        if after.get(path) and before.get(path):  # It may have moved away and back.
            if before[path].split()[0] in before_notes(path):
                moved.add(path)
        elif after.get(path):
            blobs = {after[path].split()[0], *before_notes(path)}
            sources = [source for blob in blobs for source in gone.get(blob, [])]
            # A completed plan's name may gain a date.
            if source := next((s for s in sources if path.endswith(posixpath.basename(s))), None):
                moved |= {source, path}
    return moved


def _written_after(repo: Repository, commit: str, ignored: dict[str, str]) -> list[str]:
    made = int(try_git(repo.top, "log", "-1", "--no-show-signature", "--format=%ct", commit) or 0)
    found = []
    for path in ignored:
        if path.startswith(".git/"):
            place = os.path.join(repo.common_dir, path.removeprefix(".git/"))
        else:
            place = os.path.join(repo.top, repo.prefix, path)
        # Git rewrites its config so often that the file's time means nothing.
        if path != ".git/config" and os.path.lexists(place) and os.lstat(place).st_mtime >= made:
            found.append(path)
    return sorted(found)


def _empty_tree(repo: Repository) -> str:
    return git(repo.top, "hash-object", "-t", "tree", "--stdin")
