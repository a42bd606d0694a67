"""The project's `setup` command, which gives a pooled worktree what git does not."""

import hashlib
import os
import re
from collections.abc import Collection

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.state import stamp
from anchor_tui.engine.runs.gates import list_paths
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.runs.work.checks import run_check
from anchor_tui.engine.settings import SETTINGS_FILE, Settings

PROJECT_VARIABLE = "ANCHOR_PROJECT"
_EVIDENCE_CHARACTERS = 1500
_FROM_PROJECT = re.compile(rf"\$\{{?{PROJECT_VARIABLE}\}}?\"?/([\w./-]+)")
_DEPENDENCY_FILE = re.compile(
    r"(?:package(?:-lock)?\.json|pnpm-lock\.yaml|pyproject\.toml|setup\.(?:py|cfg)|Pipfile|Gemfile"
    r"|(?:requirements|constraints)[\w.-]*\.(?:txt|in)|environment\.ya?ml|go\.(?:mod|sum)|mix\.exs"
    r"|Cargo\.toml|composer\.json|pom\.xml|build\.gradle(?:\.kts)?|\.gitmodules|.*\.lockb?)"
)


class SetupFailed(AnchorError):
    """Says nothing about the plan or the model."""


async def prepare_worktree(
    checkout: Checkout,
    project_root: str,
    settings: Settings,
    secret_variables: Collection[str],
    journal: Journal,
) -> None:
    """Run `setup` in a started checkout, unless it has passed there and nothing has changed."""
    command = settings.setup
    if not command or checkout.borrowed:
        return
    recipe = _recipe(checkout, project_root, command)
    if checkout.strays.recipe == recipe:
        return
    journal.record("note", text=f"setting up {checkout.root.removeprefix(project_root + '/')}")
    checkout.begin_setup()
    passed = False
    try:
        result = await run_check(
            command,
            checkout.root,
            time_limit=settings.check_timeout,
            secret_variables=secret_variables,
            on_output=lambda text: journal.stream("output", text),
            variables={PROJECT_VARIABLE: project_root},
            sign_of_life=checkout.sign_of_life,
        )
        passed = not result.failure
    finally:
        rewritten = checkout.end_setup(recipe if passed else "")
    if not passed:
        raise SetupFailed(
            f"setup {result.failure}: mend `setup` in {SETTINGS_FILE}\n"
            f"{result.output[-_EVIDENCE_CHARACTERS:]}".rstrip()
        )
    if rewritten:
        journal.record("note", text=f"undid setup's changes to tracked {list_paths(rewritten)}")


def _recipe(checkout: Checkout, project_root: str, command: str) -> str:
    """Changes with the command, the files that it names, and the dependency files."""
    named = {os.path.normpath(word) for word in re.findall(r"[\w./-]+", command)}
    inputs = sorted(
        path
        for path in checkout.files
        if path in named or _DEPENDENCY_FILE.fullmatch(path.rpartition("/")[2])
    )
    copied = [os.path.join(project_root, path) for path in _FROM_PROJECT.findall(command)]
    digest = hashlib.sha256(repr([command, inputs, [*map(stamp, copied)]]).encode())
    for path in inputs:
        if os.path.isfile(place := os.path.join(checkout.root, path)):
            with open(place, "rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
