"""Running a worktree's commands into a journal."""

from collections.abc import Callable

from anchor_tui.engine.commands.worktree import Outcome, WorktreeRunner
from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.settings import Settings
from anchor_tui.engine.text import list_paths


def note_to(journal: Journal) -> Callable[[str], None]:
    return lambda text: journal.record("note", text=text)


def journalled_runner(
    checkout: Checkout, project_root: str, settings: Settings, mechanism: str, journal: Journal
) -> WorktreeRunner:
    note = note_to(journal)
    checkout.on_strays = lambda paths: note(
        f"a check wrote files that git ignores: {list_paths(paths)}"
    )
    return WorktreeRunner(
        checkout,
        project_root,
        settings,
        journal.secrets,
        mechanism,
        on_output=lambda text: journal.stream("output", text),
        on_note=note,
    )


async def run_check(runner: WorktreeRunner, journal: Journal, command: str, tree: str) -> Outcome:
    """Run a check on the tree that the worktree holds, and record the result as evidence."""
    journal.record("check", command=command)
    outcome = await runner.check(command)
    result = outcome.result
    journal.record(
        "checked",
        command=command,
        tree=tree,
        exit_code=result.exit_code,
        failure=result.failure,
        seconds=round(result.seconds, 3),
    )
    for denial in outcome.denials:
        if not denial.buildable:
            journal.record("note", text=denial.text)
    return outcome
