"""Find past commits that make fair tasks: their tests fail before the change, and pass after it."""

import contextlib
import glob
import os
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass

from anchor_tui.engine.commands.mechanism import choose_mechanism
from anchor_tui.engine.commands.worktree import EnvironmentFault
from anchor_tui.engine.config import SETTINGS_FILE, Settings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import make_folder
from anchor_tui.engine.git.command import NO_HOOKS, git
from anchor_tui.engine.git.pool import delete_pool, pool_folder, pooled_checkout
from anchor_tui.engine.git.repository import Repository, open_repository
from anchor_tui.engine.git.trees import tree_of
from anchor_tui.engine.journal.events import Event
from anchor_tui.engine.journal.writer import Journal
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.checker import Checker
from anchor_tui.engine.runs.checks import journalled_runner
from anchor_tui.engine.runs.spec import RunHost
from anchor_tui.engine.secrets import Secrets
from anchor_tui.engine.verification.changes import SplitChange
from anchor_tui.engine.verification.checklist import checklist_of
from anchor_tui.engine.verification.grade import passes
from anchor_tui.engine.verification.model import CheckRun
from anchor_tui.engine.verification.testfiles import is_test

_MOST_READ = 3000  # commits
_TRIED_FOR_EACH = 5


@dataclass(frozen=True, slots=True)
class PastCommit:
    commit: str
    parent: str
    message: str
    real_result: CheckRun  # of the tests on the commit itself

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


class Scratch:
    """Makes repositories that hold only some of the project's commits, and tests trees in them."""

    def __init__(self, project: Project, settings: Settings, secrets: Secrets) -> None:
        if not (command := settings.test or settings.verify):
            raise AnchorError(
                f"the past commits are scored by your tests: set `test` in {SETTINGS_FILE}"
            )
        self.project, self.settings, self.secrets, self._command = (
            project,
            settings,
            secrets,
            command,
        )
        self.source = open_repository(project.root)
        self._name = f"{pool_folder(project, settings.worktrees_dir)}-bench"
        self.lock_file = f"{self._name}.lock"

    def delete_leftovers(self) -> None:
        """Call this with `lock_file` held."""
        for pool in glob.glob(f"{glob.escape(self._name)}-*"):
            delete_pool(pool)

    @contextlib.contextmanager
    def repository(self) -> Iterator[RunHost]:
        """Yield an empty one. Its worktrees still borrow the project's dependencies."""
        pool = f"{self._name}-{os.urandom(4).hex()}"
        try:
            make_folder(top := os.path.join(pool, "repository"))
            os.chmod(pool, 0o700)
            object_format = git(self.source.top, "rev-parse", "--show-object-format")
            git(top, "init", "--quiet", "--template=", f"--object-format={object_format}")
            yield RunHost(self.project, open_repository(top).seen_from(self.source.prefix), pool)
        finally:
            delete_pool(pool)

    def fetch(self, repo: Repository, commit: str, depth: int) -> None:
        config = (*NO_HOOKS, "protocol.version=2", "protocol.file.allow=always", "gc.auto=0")
        flags = ("--quiet", "--no-tags", "--no-write-fetch-head", f"--depth={depth}")
        git(repo.top, "fetch", *flags, "--", self.source.common_dir, commit, config=config)

    def journal(self, host: RunHost, listener: Callable[[Event], None] = lambda _: None) -> Journal:
        journal = Journal(Project(host.repo.top), "bench", listener, self.secrets)
        make_folder(journal.path(""))
        return journal

    @contextlib.asynccontextmanager
    async def checker(self, host: RunHost, base: str) -> AsyncIterator[Checker]:
        project, settings, journal = self.project, self.settings, self.journal(host)
        mechanism = await choose_mechanism(settings.sandbox)
        with pooled_checkout(project, host.pool, host.repo, base, journal.note) as checkout:
            checkout.start(base, "", None)
            runner = journalled_runner(checkout, project.root, settings, mechanism, journal)
            await runner.prepare()
            yield Checker(project, runner, journal, settings, checklist_of(None, settings), base)

    async def real_tests_on(self, checker: Checker, code: str, commit: str) -> CheckRun:
        """Run the tests of `commit` on the code of another commit."""
        repo = checker.checkout.repo
        change = SplitChange(
            repo,
            tree_of(repo, code),
            tree_of(repo, commit),
            checker.checkout.files,
            commands=[self._command],
            patterns=self.settings.test_files,
            failing=(),
        )
        return await checker.result_on(change.new_tests_on_old_code, self._command, "new-tests")


async def find_tasks(
    scratch: Scratch, wanted: int, on_found: Callable[[int], None]
) -> list[PastCommit]:
    """Return up to `wanted` of the newest such commits. Raise if there is none."""
    found: list[PastCommit] = []
    candidates, cause = list(_candidates(scratch))[: _TRIED_FOR_EACH * wanted + 10], ""
    with scratch.repository() as host:
        for commit, parent, message in candidates:
            scratch.fetch(host.repo, commit, depth=2)
            try:
                async with scratch.checker(host, parent) as checker:
                    after = await scratch.real_tests_on(checker, commit, commit)
                    if after.is_broken:
                        cause = cause or f"; at {commit[:7]} the test command {after.in_words}"
                        continue
                    before = await scratch.real_tests_on(checker, parent, commit)
                    if passes(before, after, allows_known_failures=True) or before.mishap:
                        continue
                    # A run refuses to start on a base whose own tests are broken.
                    if (await scratch.real_tests_on(checker, parent, parent)).is_broken:
                        continue
            except EnvironmentFault as fault:
                cause = cause or f"; at {commit[:7]} {fault}"
                continue
            found.append(PastCommit(commit, parent, message, after))
            on_found(len(found))
            if len(found) == wanted:
                break
    if not found:
        raise AnchorError(
            f"of {len(candidates)} recent commits that change both code and tests, none has tests"
            f" that fail before it and pass after it{cause}"
        )
    return found


def _candidates(scratch: Scratch) -> Iterator[tuple[str, str, str]]:
    """Yield the commits that change both tests and other files, with parent and message."""
    flags = (
        "--no-merges",
        "--no-renames",
        "--no-show-signature",
        "--name-only",
        "--relative",
        "-z",
    )
    shape = "--format=%x00%x00%H %P%x00%B"
    log = git(scratch.project.root, "log", *flags, shape, f"--max-count={_MOST_READ}", "HEAD", "--")
    for entry in log.split("\0\0"):
        ids, _, rest = entry.lstrip("\0").partition("\0")
        message, *paths = rest.split("\0")
        kinds = {
            is_test(path.lstrip("\n"), scratch.settings.test_files)
            for path in paths
            if path.strip()
        }
        if len(ids.split()) == 2 and kinds == {True, False} and message.strip():
            commit, parent = ids.split()
            yield commit, parent, message.strip()
