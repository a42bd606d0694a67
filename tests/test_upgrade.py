"""The examples of version 0.1.0's guide and CI page still work, as they were written.

What that version stored is tested in engine/test_migration.py.
"""

import os
import subprocess
import sys

import pytest

from tests.support.rig import whole
from tests.support.server import ModelServer

SETTINGS = "setup: uv sync --frozen\nverify: uv run ruff check\n"
SET_UP = """
anchor-tui init
anchor-tui fleet add desk --base-url $ADDRESS --model mock-model --quirk max_context=16384
anchor-tui doctor
"""
WRITE = """
anchor-tui plan new "Export invoices" --touches app/export.py \\
    --verify "uv run pytest tests/test_export.py"{flag}
anchor-tui plan promote export-invoices
"""
RUN_AND_MERGE = """
anchor-tui work --run
anchor-tui needs
anchor-tui runs trace export-invoices
anchor-tui review export-invoices --diff
anchor-tui review export-invoices --approve
anchor-tui review --promote
"""
IN_CI = """
anchor-tui check
anchor-tui up --until-idle
git push origin 'refs/heads/feature/*'
"""
DONE = "EXPORTS = True\n"


@pytest.fixture
def follow(box, tmp_path):
    """Returns a function that runs a script in a project that is set up as that guide says."""
    box.plans.rmdir()
    box.write("app/export.py", "EXPORTS = False\n")
    box.write("bin/uv", '#!/bin/sh\n[ "$2" != pytest ] || grep True app/export.py\n').chmod(0o755)
    box.write(".anchor/tui.yaml", SETTINGS)
    box.commit()
    path = os.pathsep.join([f"{box.root}/bin", os.path.dirname(sys.executable), os.environ["PATH"]])
    with ModelServer([whole("app/export.py", DONE)]) as server:
        address = server.base_url.removeprefix("http://").removesuffix("/v1")

        def run(script):
            env = {**os.environ, "PATH": path, "ADDRESS": address}
            done = subprocess.run(
                ["sh", "-exc", script], cwd=box.root, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr

        run(SET_UP)
        yield run


@pytest.mark.parametrize("upgrade_step", ["", "anchor-tui worktree ensure-integration"])
def test_the_guide_ends_with_the_work_on_mainline(box, follow, upgrade_step):
    follow(upgrade_step + WRITE.format(flag="") + RUN_AND_MERGE)
    assert (box.root / "app/export.py").read_text() == DONE
    assert bool(box.git("branch", "--list", "dev")) == bool(upgrade_step)


def test_the_ci_job_pushes_the_branch(box, follow, tmp_path):
    box.git("init", "-q", "--bare", tmp_path / "origin")
    box.git("remote", "add", "origin", tmp_path / "origin")
    follow(WRITE.format(flag=" --public") + IN_CI)
    pushed = box.git("-C", tmp_path / "origin", "show", "feature/export-invoices:app/export.py")
    assert pushed == DONE.strip()
