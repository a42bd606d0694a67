"""The diff that a reviewer reads: with what context, from which commit, and what is folded."""

import os
from typing import NamedTuple

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.diff.generated import generated_files
from anchor_tui.engine.diff.model import FileDiff, parse_patch
from anchor_tui.engine.files import replace_file
from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.diff import read_patch
from anchor_tui.engine.git.repository import Repository, open_repository
from anchor_tui.engine.journal.reader import record_id, run_file
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.last_look import as_seen_on, last_look
from anchor_tui.engine.verification.testfiles import is_runner_setting, is_test

WHOLE_FILE = 1_000_000
CONTEXTS = (3, 10, 30, 100, WHOLE_FILE)


class DiffOptions(NamedTuple):
    context: int = CONTEXTS[0]
    hides_whitespace: bool = False
    since_last_look: bool = False


class ShownDiff(NamedTuple):
    options: DiffOptions
    files: list[FileDiff]  # changes to existing tests first
    old: str = ""  # the commit or tree that has the removed lines
    new: str = ""
    last_seen: str = ""  # the commit of the last look, if there was one before this commit

    @property
    def is_since_last_look(self) -> bool:
        return self.options.since_last_look and bool(self.last_seen)


def read_diff(project: Project, key: str, evidence: Evidence, options: DiffOptions) -> ShownDiff:
    base, tip = evidence.base, evidence.commit
    if not (base and tip):
        return ShownDiff(options, [])
    repo, look = open_repository(project.root), last_look(project, key, tip)
    seen = as_seen_on(repo, look, base) if look else None
    old = seen if seen and options.since_last_look else base

    def read(*flags: str) -> list[FileDiff]:
        patch = read_patch(repo.top, "--full-index", f"-U{options.context}", *flags, old, tip)
        return parse_patch(patch, repo)

    files = sorted(read(), key=lambda file: file.path not in evidence.changed_tests)
    _fold(project, repo, evidence, files)
    if options.hides_whitespace:
        without = {(file.path, file.blobs): file for file in read("--ignore-all-space")}
        for file in files:
            file.hide_whitespace(without.get((file.path, file.blobs)))
    for file in files:
        if not file.is_folded:
            _ = file.hunks  # Parse here, and not on the event loop.
    return ShownDiff(options, files, old, tip, look.tip if look and seen else "")


def _fold(project: Project, repo: Repository, evidence: Evidence, files: list[FileDiff]) -> None:
    paths = {path for file in files for path in (file.patch.path, file.patch.old_path)}
    if not (generated := generated_files(repo, evidence.base or "", paths)):
        return
    patterns = load_settings(project).test_files
    for file in files:
        if file.patch.hunks and {file.patch.path, file.patch.old_path} <= generated:
            file.is_folded = not (
                file.path in evidence.changed_tests
                or is_test(file.path, patterns)
                or is_runner_setting(file.path)
                or file.patch.adds_hidden_text
            )


def read_only_copy(project: Project, key: str, commit: str, path: str) -> str:
    """Write a commit's version of a file outside the checkout, and return where."""
    copy = run_file(project, record_id(key), os.path.join("shown", os.path.basename(path)))
    text = git(project.root, "cat-file", "blob", f"{commit}:./{path}")
    replace_file(copy, os.fsencode(f"{text}\n"), mode=0o400)
    return copy
