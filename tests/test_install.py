"""The package as users get it, not the checkout with its linked folders."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.terminal import Terminal

CHECKOUT = Path(__file__).parent.parent
INSTALLED = os.environ.get("ANCHOR_TEST_COMMAND")


def test_the_wheel_runs_the_demo_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=CHECKOUT, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    install = ["install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    env = {**os.environ, "PYTHONPATH": str(site)}
    where = [sys.executable, "-c", "import anchor_tui.widgets as w; print(w.__file__)"]
    assert str(site) in subprocess.check_output(where, cwd=tmp_path, env=env, text=True)
    run_the_demo(tmp_path, site / "bin/anchor-tui", env)


@pytest.mark.skipif(not INSTALLED, reason="`make newest` names the command")
def test_an_install_under_another_python_runs_the_demo(tmp_path):
    run_the_demo(tmp_path, INSTALLED, None)


def run_the_demo(folder, command, env):
    with Terminal(folder, "demo", "shop", env=env, command=[command]) as terminal:
        terminal.wait_for("REPLAY")
        for keys, shown in [("/right change\r", "Give the right change"), ("r", "✓ verified")]:
            terminal.type(keys)
            terminal.wait_for(shown, seconds=90)
        for keys, shown in [("v", "Verified"), ("]", "File 1 of"), ("a", "Completed")]:
            terminal.type(keys)
            terminal.wait_for(shown, seconds=90)
