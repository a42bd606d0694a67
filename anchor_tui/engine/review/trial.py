"""Trying a merge in a scratch worktree: the user's hooks, the project's setup, then the checks."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.agents import agent_secrets
from anchor_tui.engine.fleet.registry import load_registry, secret_variables
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.exclude import exclude_our_files
from anchor_tui.engine.git.merging import Merger
from anchor_tui.engine.git.pool import pooled_checkout
from anchor_tui.engine.git.repository import Repository, merge_base
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.record import (
    Failure,
    FailureKind,
    LandingFailed,
    OnProgress,
    open_record,
    record_id,
)
from anchor_tui.engine.runs.gates import Violation, list_paths
from anchor_tui.engine.runs.preflight import ALWAYS_SECRET
from anchor_tui.engine.runs.work.checks import run_check, run_guarded_check
from anchor_tui.engine.runs.work.setup import prepare_worktree
from anchor_tui.engine.settings import load_settings

_EVIDENCE_CHARACTERS = 4000
# It runs as a check does, so that the hooks get a time limit and no keys.
_MERGE = 'git merge --quiet --ff --commit --no-squash --no-edit -m "$MERGE_MESSAGE" "$MERGE_COMMIT"'


@dataclass(frozen=True, slots=True)
class Merge:
    branch: str
    commit: str
    target: str
    message: str
    commands: tuple[str, ...]


def secrets_of(project: Project) -> frozenset[str]:
    """The variables that hold keys. A landing needs no fleet."""
    secrets = ALWAYS_SECRET
    with contextlib.suppress(AnchorError):
        secrets |= agent_secrets(load_settings(project).agents)
    with contextlib.suppress(AnchorError):
        secrets |= secret_variables(load_registry(project))
    return secrets


@contextlib.contextmanager
def scratch(project: Project, repo: Repository, commit: str, key: str) -> Iterator[Checkout]:
    exclude_our_files(project.root)
    journal = open_record(project, key)
    with pooled_checkout(
        project, repo, commit, lambda text: journal.record("note", text=text), record_id(key)
    ) as checkout:
        checkout.start(commit, "", None)
        checkout.wait_until_settled()
        yield checkout


class Trial:
    def __init__(
        self, project: Project, repo: Repository, key: str, merge: Merge, tell: OnProgress | None
    ) -> None:
        self._project, self._repo, self._merge = project, repo, merge
        self._settings, self.secrets = load_settings(project), secrets_of(project)
        self.journal = open_record(project, key, tell, self.secrets)
        self._onto = ""

    async def merge(self, checkout: Checkout) -> str:
        """Merge into the checkout's commit, and return the result. Raises LandingFailed."""
        merge, merger = self._merge, Merger(checkout)
        self._onto = checkout.head
        self.journal.record(
            "note", text=f"merging {merge.branch} with {merge.target} at {self._onto[:7]}"
        )
        merger.abandon()
        if merge_base(self._repo, self._onto, merge.commit) != self._onto:
            await self._set_up(checkout)  # A commit hook may need what setup installs.
        try:
            result = await run_check(
                _MERGE,
                checkout.root,
                time_limit=self._settings.check_timeout,
                secret_variables=self.secrets,
                on_output=lambda text: self.journal.stream("output", text),
                variables={
                    **checkout.identity,
                    "MERGE_MESSAGE": merge.message,
                    "MERGE_COMMIT": merge.commit,
                },
                sign_of_life=checkout.sign_of_life,
            )
            if files := merger.conflicts():
                summary = f"{merge.branch} conflicts with {merge.target} in {list_paths(files)}"
                raise self.failed("conflict", summary, merger.conflict_text(), tuple(files))
            if result.failure:
                summary = f"git or a merge hook refused to merge {merge.branch}"
                raise self.failed("hook", summary, result.output)
        finally:
            merger.abandon()
            checkout.start(merger.head(), "", None)
            checkout.roll_back()
        return checkout.head

    async def check(self, checkout: Checkout) -> None:
        if self._merge.commands:
            await self._set_up(checkout)
        for command in self._merge.commands:
            self.journal.record("check", command=command)
            try:
                result = await run_guarded_check(
                    command,
                    checkout,
                    self.journal,
                    time_limit=self._settings.check_timeout,
                    secret_variables=self.secrets,
                )
            except Violation as violation:
                raise self.failed("check", f"`{command}`: {violation}", "") from None
            finally:
                # Each check must meet the commit, and not what the one before left of it.
                if altered := checkout.altered_since(None):
                    self.journal.record("note", text=f"undid its changes to {list_paths(altered)}")
                    checkout.roll_back()
            self.journal.record(
                "checked",
                command=command,
                tree=f"{checkout.head}^{{tree}}",
                exit_code=result.exit_code,
                failure=result.failure,
                seconds=round(result.seconds, 3),
            )
            if result.failure:
                summary = f"`{command}` {result.failure} on the merge with {self._merge.target}"
                raise self.failed("check", summary, result.output.replace(f"{checkout.root}/", ""))

    def failed(
        self, kind: FailureKind, summary: str, output: str, files: tuple[str, ...] = ()
    ) -> LandingFailed:
        """Record the failure, and return the error to raise."""
        output = self.journal.keys.hide(output.encode(errors="replace").decode())
        output = output.rstrip()[:_EVIDENCE_CHARACTERS]
        failure = Failure(kind, summary, output, files, self._merge.commit, self._onto, time.time())
        self.journal.record("landing-failed", **asdict(failure))
        return LandingFailed(failure)

    async def _set_up(self, checkout: Checkout) -> None:
        root = self._project.root
        await prepare_worktree(checkout, root, self._settings, self.secrets, self.journal)
