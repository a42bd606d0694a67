"""Where a project keeps its files.

Paths are strings here and in `plans`: importing pathlib would cost a tenth of a `board --json`.
"""

import os
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError

OUR_FOLDER = "anchor-tui"  # in git's common folder, and in each of the user's XDG folders
POOL_OWNER = "project"  # a file in each pool of worktrees, which holds its project's root
POOLED_PREFIX, OWN_PREFIX = "run@", "own@"  # of a run's worktree there, and of the operator's

# Our own files in a project. These are folders in `.plans/`:
LEASES, LOGS, DISCARDED_FOLDER, CLEAN_MARKERS = ".leases", "logs", ".discarded", ".clean-markers"
# These are paths from the project's root:
AGENT_WORKTREES = "var/worktrees"
FLEET_METRICS = "var/fleet-metrics"
LEDGER = f"{FLEET_METRICS}/outcomes.jsonl"
BENCH_RESULTS = f"{FLEET_METRICS}/bench"
REPORT_FILE = "orchestration_run.json"
OWN_TOP_LEVEL = (".plans", ".anchor", "var", REPORT_FILE)
# What git must ignore: the lines of a new `.plans/.gitignore`, and those for git's exclude file.
PLANS_GITIGNORE = ["**/*.local.md", f"{LEASES}/", f"{LOGS}/*.local.csv"]
IGNORED_FILES = (
    f".plans/{LEASES}/",
    ".plans/**/*.local.md",
    f".plans/{LOGS}/*.local.csv",
    ".plans/**/.*.tmp",
    ".plans/watch-*.log",
    ".plans/watch-*.log.1",
    f"{AGENT_WORKTREES}/",
    f"{FLEET_METRICS}/",
    f"**/{REPORT_FILE}",
)
_RECORD_FOLDERS = (
    *(f".plans/{folder}/" for folder in (LEASES, LOGS, DISCARDED_FOLDER, CLEAN_MARKERS)),
    f"{AGENT_WORKTREES}/",
    f"{FLEET_METRICS}/",
)

# The names that we give to entries of `var/`. Anything else there is the project's own.
_RECORDS_IN_VAR = {
    "runs": r"\d{8}-\d{6}-\d{6}-.+|\.review|\.calls|\.watch-rules\.json",
    "deliveries": r".+\.json",
    "specs": r"[0-9a-f]{24}\.json(\.lock)?",
    "specs/revisions": r"[0-9a-f]{24}\.json",
    "supervisor": r"lock|starting\.lock|paused|stop|log(\.1)?|(standing|passed|repair|wards)\.json",
}
_records_by_root: dict[str, str] = {}


class NoPlansTree(AnchorError):
    def __init__(self, folder: str) -> None:
        advice = "run `anchor-tui init` there to start one"
        if os.path.isdir(Project(folder).spare_copies):
            advice += ", or `anchor-tui plan restore` if git removed it"
        super().__init__(f"no .plans/ folder in {folder}: {advice}")
        self.folder = folder


class Project(NamedTuple):
    root: str

    @property
    def plans(self) -> str:
        return self.path(".plans")

    @property
    def records(self) -> str:
        """The folder of runs, deliveries, specs and the supervisor's state.

        It is `var/` outside a repository, and until the records there have been migrated.
        """
        if self.root not in _records_by_root:
            if any(records_in_var(self)) or not (folder := records_in_git(self)):
                return self.path("var")
            _records_by_root[self.root] = folder
        return _records_by_root[self.root]

    @property
    def runs(self) -> str:
        return f"{self.records}/runs"

    @property
    def stacks(self) -> str:
        return f"{self.records}/stacks"

    @property
    def repair_record(self) -> str:
        """The file that holds the rel and the text of the repair draft that `up` wrote last."""
        return f"{self.records}/supervisor/repair.json"

    @property
    def spare_copies(self) -> str:
        """Each user has their own, since only they may read them."""
        return f"{self.records}/spare-copies-{os.getuid()}"

    @property
    def agent_worktrees(self) -> str:
        return self.path(AGENT_WORKTREES)

    def path(self, *parts: str) -> str:
        return os.path.join(self.root, *parts)

    def run_lock(self, run_id: str) -> str:
        """The file that a run keeps locked for as long as its process lives."""
        return os.path.join(self.runs, run_id, "lock")


def is_own_record(path: str) -> bool:
    """Whether claims and runs write this path, so that it is no part of anyone's work."""
    is_report = os.path.basename(path) == REPORT_FILE
    return is_report or path == "var/" or path.startswith(_RECORD_FOLDERS)


class GitFolders(NamedTuple):
    git_dir: str  # of the project's checkout
    subfolder: str  # the project's root, from the top of the checkout

    @property
    def index_file(self) -> str:
        return f"{self.git_dir}/index"


def git_folders(project: Project) -> GitFolders | None:
    """Find the project's place in its repository, if it is in one.

    Every command calls this, so it reads files and does not start git.
    """
    markers = (f"{folder}/.git" for folder in folders_upward(project.root))
    if not (marker := next(filter(os.path.exists, markers), None)):
        return None
    top, git_dir = os.path.dirname(marker), marker
    if os.path.isfile(marker):
        git_dir = os.path.join(top, _read_small_file(marker).removeprefix("gitdir: "))
    if not os.path.exists(f"{git_dir}/HEAD"):
        return None
    return GitFolders(git_dir, project.root[len(top) + 1 :])


def records_in_git(project: Project) -> str | None:
    """Return the project's folder in git's common folder."""
    if not (found := git_folders(project)):
        return None
    git_dir, name = found.git_dir, "main"
    if common := _read_small_file(f"{git_dir}/commondir"):
        # A linked checkout has plans and leases of its own, so it is another project.
        name, git_dir = f"worktree-{os.path.basename(git_dir)}", os.path.join(git_dir, common)
    if subfolder := found.subfolder:
        name += f"-{os.path.basename(subfolder)}-{zlib.crc32(os.fsencode(subfolder)):08x}"
    return os.path.join(os.path.realpath(git_dir), OUR_FOLDER, name)


def records_in_var(project: Project) -> Iterator[str]:
    """Yield the paths, relative to `var/`, of the records that version 0.1.0 kept there."""
    for kind, pattern in _RECORDS_IN_VAR.items():
        folder = f"{project.root}/var/{kind}"
        if os.access(folder, os.R_OK) and os.path.isdir(folder):
            with os.scandir(folder) as entries:
                names = (entry.name for entry in entries if _is_record(entry, kind, pattern))
                yield from (f"{kind}/{name}" for name in names)


def _is_record(entry: "os.DirEntry[str]", kind: str, pattern: str) -> bool:
    if not re.fullmatch(pattern, entry.name, re.S):
        return False
    # These two kinds have everyday names, which a project may use for files of its own.
    if kind == "deliveries":
        return '"mismatches": [' in _read_small_file(entry.path)
    if kind == "supervisor":
        return os.path.exists(os.path.join(os.path.dirname(entry.path), "starting.lock"))
    return True


def pool_owner(pool: str) -> str:
    """Return the root of the project that a pool of worktrees serves.

    Empty for any other folder.
    """
    return _read_small_file(os.path.join(pool, POOL_OWNER))


def _read_small_file(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read(1 << 20)).rstrip("\r\n")
    except OSError:
        return ""


def folders_upward(folder: str) -> Iterator[str]:
    yield folder
    while (parent := os.path.dirname(folder)) != folder:
        yield (folder := parent)


def is_within(path: str, folder: str) -> bool:
    """Return whether a normalised path is the folder, or lies under it."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def locate_project(folder: str | None = None) -> Project:
    """Find the project: the named folder, the nearest with `.plans/`, or the current one.

    Records that it still keeps in `var/` are migrated.
    """
    project = _find_project(folder)
    if any(records_in_var(project)) and records_in_git(project):
        from anchor_tui.engine.migration import migrate_records

        _records_by_root.pop(project.root, None)
        migrate_records(project)
    return project


def _find_project(folder: str | None) -> Project:
    start = os.path.realpath(folder or os.getcwd())
    if not os.path.isdir(start):
        raise NoPlansTree(start)
    if os.path.basename(start) == ".plans":
        start = os.path.dirname(start)
    # A worktree's copy of .plans/ is stale, so use the checkout that owns the worktree.
    pools = (start.rpartition(f"/{prefix}")[0] for prefix in (POOLED_PREFIX, OWN_PREFIX))
    checkout = start.rpartition(f"/{AGENT_WORKTREES}/")[0]
    for owner in (*(pool_owner(pool) for pool in pools if pool), checkout):
        if owner and _has_plans(owner):
            return Project(owner)
    return Project(start if folder else next(filter(_has_plans, folders_upward(start)), start))


def open_project(folder: str | None = None) -> Project:
    """Like `locate_project`, for work that needs the `.plans/` tree."""
    project = locate_project(folder)
    if not _has_plans(project.root):
        raise NoPlansTree(project.root)
    return project


def require_home() -> None:
    """Raise if there is no home folder. The cache and locks would go to a folder named `~`."""
    if os.path.expanduser("~") == "~":
        raise AnchorError("HOME is not set, and this user has no home: set it to a folder")


def user_dir(kind: str, default: str) -> str:
    """Return our folder under an XDG base, as in `user_dir("CACHE", ".cache")`."""
    base = os.environ.get(f"XDG_{kind}_HOME") or os.path.expanduser(f"~/{default}")
    return os.path.join(base, OUR_FOLDER)


def _has_plans(folder: str) -> bool:
    return os.path.isdir(os.path.join(folder, ".plans"))
