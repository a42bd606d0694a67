"""The installed command, on a real terminal."""

import os
import shlex
import subprocess
import sys

import pytest

from tests.support.projects import COMMAND, ScratchProject, wait_until
from tests.support.rig import WRONG
from tests.support.server import ModelServer, Say
from tests.support.terminal import Terminal

CHECK = f"{shlex.quote(sys.executable)} -B test_calc.py"
FIX = ["File: calc.py\n```python\n", "def add(a, b):\n", "    return a + b\n", "```\n"]
FIX += ["## Result\nDone.\n## How to verify\nAdd."]


def broken_calculator(box, registry):
    box.write("calc.py", "def add(a, b):\n    return a - b\n")
    box.write("test_calc.py", "from calc import add\n\nassert add(2, 3) == 5\n")
    box.write(".anchor/endpoints.yaml", registry)
    steps = (
        "| # | Task | Touches | Verify by |\n|---|---|---|---|\n"
        f"| 1 | Fix add in calc.py: it must return the sum of a and b. | calc.py | `{CHECK}` |"
    )
    box.plan("bugs/fix-add.md", title="Fix add", goal="add returns the sum.", steps=steps)
    return box.commit()


def assert_delivered(box, head):
    assert box.lane("review-needed") == ["fix-add.md"]
    assert "a + b" in box.git("show", "feature/fix-add:calc.py")
    assert (box.git("rev-parse", "HEAD"), box.git("branch", "--show-current")) == (head, "main")
    assert box.git("status", "--porcelain", "--", ".", ":!.plans") == ""


@pytest.mark.parametrize("hangup", [True, False], ids=["with SIGHUP", "without"])
def test_a_run_outlives_the_terminal_and_a_new_app_picks_it_up(box, hangup):
    with ModelServer([Say(FIX, hold_after=2)]) as server:
        head = broken_calculator(box, server.registry())
        with Terminal(box.root, hangup=hangup) as first:
            first.wait_for("Fix add")
            first.type("r")
            first.wait_for("1/1 execute", "def add(a, b):", "1 running")
            first.close()
            first.process.wait(2)
        with Terminal(box.root) as second:
            second.wait_for("1/1 execute", "def add(a, b):")
            server.release()
            second.wait_for("✓ verified +1 −1")
            second.type("q")
            assert second.wait_for_exit() == 0
    assert_delivered(box, head)


def test_x_stops_a_run_and_r_goes_on(box):
    with ModelServer([Say(FIX, hold_after=2), Say(FIX)]) as server:
        head = broken_calculator(box, server.registry())
        with Terminal(box.root, size=(80, 24)) as terminal:
            terminal.wait_for("Fix add")
            terminal.type("r")
            terminal.wait_for("def add(a, b):", "x stop")
            terminal.type("x")
            terminal.wait_for("▲ run stopped")
            terminal.type("r")
            terminal.wait_for("✓ verified")
    assert_delivered(box, head)


def test_a_refused_run_says_why(box):
    box.plan("bugs/a.md")
    with Terminal(box.root, size=(200, 40)) as terminal:
        terminal.wait_for("A plan")
        terminal.type("r")
        terminal.wait_for("git")
    assert box.lane("bugs") == ["a.md"]


def test_the_editor_gets_the_terminal_and_gives_it_back(box):
    box.plan("bugs/a $b.md", title="Before")
    editor = box.write("ed.sh", 'printf "new title? "; read title; echo "# $title" > "$1"\n')
    env = {**os.environ, "VISUAL": "", "EDITOR": f"sh {editor}"}
    with Terminal(box.root, env=env) as terminal:
        terminal.wait_for("Before")
        terminal.type("\x05")
        terminal.wait_for("new title?")
        terminal.type("After\n")
        terminal.wait_for("▌After")
        terminal.type("?")
        terminal.wait_for("Undo my last move")


def test_a_missing_editor_is_named(box):
    box.plan("bugs/a.md")
    with Terminal(box.root, env={**os.environ, "VISUAL": "no-such-editor"}) as terminal:
        terminal.wait_for("A plan")
        terminal.type("\x05")
        terminal.wait_for("no-such-editor", "$EDITOR")


def test_a_crash_prints_one_line_and_no_local_values(box):
    script = box.write(
        "crash.py",
        "from anchor_tui.app.screens.board import BoardPage\n"
        "from anchor_tui.cli.main import main\n"
        "def crash(self):\n    key = 'sk-' + 'hidden'\n    raise ValueError('boom')\n"
        "BoardPage.action_parked = crash\nraise SystemExit(main([]))\n",
    )
    with Terminal(box.root, command=[sys.executable, str(script)]) as terminal:
        terminal.wait_for("Drafts")
        terminal.type("P")
        assert terminal.wait_for_exit() == 2
    assert b"error: unexpected ValueError: boom" in terminal.received
    assert b"sk-hidden" not in terminal.received


def test_wide_titles_line_up_in_the_c_locale(box):
    box.plan("bugs/a.md", title="修复登录 🎉")
    box.plan("in-progress/b.md", title="Neighbour")
    with Terminal(
        box.root, size=(80, 24), env={**os.environ, "LANG": "C", "LC_ALL": "C"}
    ) as terminal:
        terminal.wait_for("修复登录", "Neighbour")
        cells = terminal.screen.buffer
        column = "".join(cells[1][x].data for x in range(80)).index("In Progress")
        assert cells[3][column].data == "N"


# Opt in with the address of a server: see docs/architecture.md.
REAL_MODEL = os.environ.get("ANCHOR_TEST_MODEL_URL")


@pytest.mark.skipif(not REAL_MODEL, reason="set ANCHOR_TEST_MODEL_URL to a model server")
def test_a_real_model_turns_a_failing_test_into_a_passing_commit(tmp_path):
    box = ScratchProject(tmp_path / "real")
    entry = f"{{name: real, tier: executor, model: smol, base_url: '{REAL_MODEL}'}}"
    head = broken_calculator(box, f"endpoints: [{entry}]")
    with Terminal(box.root) as terminal:
        terminal.wait_for("Fix add", "● real ")
        terminal.type("r")
        terminal.wait_for("1/1 execute")
    wait_until(lambda: not box.lane("in-progress"), seconds=300)
    with Terminal(box.root) as terminal:
        terminal.wait_for("✓ verified")
    assert_delivered(box, head)


def test_the_first_frame_waits_for_no_heavy_import():
    code = "import sys, anchor_tui.app.app, anchor_tui.app.screens.board; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"yaml", "openai", "httpx2", "psutil", "watchfiles", "markdown_it"} & set(loaded)
    ours = {f"anchor_tui.engine.{name}" for name in ("config", "plans.parse", "review.evidence")}
    assert not ours & set(loaded)


def test_keys_that_arrive_together_go_where_they_would_have_gone_one_by_one(box):
    """A slow link delivers bursts. On the board, this reason's letters would claim the plan."""
    box.plan("bugs/first.md", title="First")
    box.commit()
    with Terminal(box.root) as terminal:
        terminal.wait_for("First")
        terminal.type("pcheck back later\r")
        parked = box.plans / "blocked/first.md"

        def has_reason():
            terminal.read(0.02)
            return parked.exists() and "check back later" in parked.read_text()

        wait_until(has_reason)
        terminal.type("/nothing like it")
        terminal.wait_for("nothing like it")


def test_with_standard_error_redirected_one_frame_is_printed(box):
    box.plan("bugs/a.md", title="Mend it")
    quiet = ["sh", "-c", 'exec "$@" 2>/dev/null', "sh", *COMMAND]
    with Terminal(box.root, command=quiet) as terminal:
        terminal.wait_for("Mend it")
        assert terminal.wait_for_exit() == 0


def test_a_failure_is_named_on_home_and_pasted_advice_keeps_every_line(rig):
    rig.serve(WRONG)
    rig.run(code=5)
    rig.box.plan("blocked/other.md", priority="P3")
    with Terminal(rig.box.root) as terminal:
        terminal.wait_for("✗ 1 failed", "Failed 1", "1 blocked: P shows")
    rig.box.plan("bugs/next.md", title="Next one")
    with Terminal(rig.box.root) as terminal:
        terminal.wait_for("Next one")
        terminal.type("p")
        terminal.wait_for("Why?")
        terminal.type("\x1b[200~First line\rsecond line\x1b[201~")
        terminal.wait_for("First line second line")
