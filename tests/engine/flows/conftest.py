import json

import pytest

from anchor_tui.cli.main import main

LINT = """\
### LINT-O01 — CLEAN: nothing reported
### LINT-O02 — DIRTY: problems remain
Suggests: run the formatter first
"""
TIDY = """\
### TIDY-P01 — lint the branch
Fits: `LINT`
- `LINT-O02` DIRTY → `TIDY-P02`
- `LINT-O01` CLEAN → `TIDY-P03`
### TIDY-P02 — repair
- `TIDY-P01` once edits are saved
### TIDY-P03 — ready for review
> @terminal
"""


@pytest.fixture
def tidy(box):
    box.write("flows/actions/lint.action.md", LINT)
    return box.write("flows/tidy.flow.md", TIDY)


@pytest.fixture
def flow(box, capsys, monkeypatch):
    """Runs `flow` in this process, in the project, and gives what it printed."""
    monkeypatch.chdir(box.root)
    monkeypatch.setenv("COLUMNS", "80")

    def run(*arguments, code=0):
        capsys.readouterr()
        assert main(["flow", *arguments]) == code
        out, error = capsys.readouterr()
        return json.loads(out) if "--json" in arguments else out + error

    return run
