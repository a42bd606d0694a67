"""Stepping in by keys. What hands the terminal to a program is tried on a real one."""

import asyncio
import os
from pathlib import Path

import pytest

from anchor_tui.engine.custom_commands import commands_file, read_custom_commands
from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.runs.launch import stop_run
from anchor_tui.engine.runs.messages import read_messages
from anchor_tui.keys.actions import PLAN
from tests.app.driver import running
from tests.support.projects import wait_until
from tests.support.rig import FIX, MEND
from tests.support.server import Hang
from tests.support.terminal import Terminal

ALWAYS = {"shell", "editor", "custom_command"}
DOWN = "\x1b[B"


def offered(app):
    return {action.name for action in app.app.screen.offered() if action.place == PLAN}


def write_commands(text):
    Path(commands_file()).parent.mkdir(parents=True, exist_ok=True)
    Path(commands_file()).write_text(text)


def terminal(rig, **variables):
    return Terminal(rig.box.root, env={**os.environ, "SHELL": "/bin/sh", "PS1": "> ", **variables})


def test_a_message_is_sent_and_one_that_comes_too_late_keeps_its_text(rig):
    server = rig.serve(Hang())
    run_id = rig.start()
    wait_until(lambda: server.requests)

    async def main():
        async with running(rig.project) as app:
            app.app.go_to_plan(app.app.live.board.snapshot.resolve("fix"))
            await app.until(lambda: offered(app) == {"say", "take_over", *ALWAYS})
            await app.press("i", *"[/]go", "enter")
            await app.see("at its next turn", "message: [/]go")
            await app.press("i", *"late")
            await asyncio.to_thread(stop_run, rig.project, run_id)
            await asyncio.to_thread(rig.wait, run_id)
            await app.press("enter")
            await app.see("Not sent")
            await app.until(lambda: app.app.focused.value == "late")
            await app.press("escape")
            await app.until(lambda: offered(app) == {"take_over", *ALWAYS})
            await app.press("H")
            await app.see("“A plan” is not taken over. O takes it over.")
            await app.press(":")
            await app.see("no commands yet", "test: pytest -q")

    asyncio.run(main())
    assert read_messages(rig.project, run_id) == ["[/]go"]


def test_take_over_keep_and_hand_back(rig):
    server = rig.serve(MEND, Hang())
    rig.start()
    wait_until(lambda: len(server.requests) == 2)
    with terminal(rig) as term:
        term.wait_for("A plan")
        term.type("2")
        term.wait_for("Timeline", "● running", "take over")
        term.type("O")
        term.wait_for("last edits are here", "> ")
        term.type("echo '# mine' >> calc.py; exit\r")
        term.wait_for("Your changes to", "hand back")
        term.type("\r")
        term.wait_for("stays yours")
        term.type("H")
        term.wait_for("Handed back")
        assert rig.wait(None).verified
    assert rig.box.git("show", "feature/fix:calc.py").endswith("a + b\n# mine")
    assert len(server.requests) == 2


def test_an_editors_changes_to_a_plan_in_review_are_checked_before_they_count(rig):
    rig.serve(FIX)
    first = rig.run()["commit"]
    with terminal(rig, VISUAL="sh -c 'echo \"# mine\" >> $0/calc.py'") as term:
        term.wait_for("A plan")
        term.type("3")
        term.wait_for("calc.py", "approve")
        term.type("E")
        term.wait_for("Your changes to", "throw away")
        assert rig.box.git("rev-parse", "feature/fix") == first
        term.type(DOWN + "\r")
        term.wait_for("Handed back")
        assert rig.wait(None).verified and rig.status().commit != first
    assert "# mine" in rig.box.git("show", "feature/fix:calc.py")


def test_a_custom_command_gets_its_plan_as_variables_and_can_be_interrupted(rig):
    (rig.box.plans / "bugs/fix.md").rename(rig.box.plans / "bugs/a$(b) c.md")
    rig.box.write(".anchor/commands.yaml", "theirs: echo from the project\n")
    write_commands('show: echo "<$ANCHOR_SLUG>"; ls "$ANCHOR_WORKTREE"; sleep 60\n')
    with terminal(rig) as term:
        term.wait_for("A plan")
        term.type(":")
        term.wait_for("Run on", "show")
        assert "theirs" not in term.text
        term.type("\r")
        term.wait_for("<a$(b) c>", "other.py")
        term.type("\x03")
        term.wait_for("Press Enter to return")
        term.type("\r")
        term.wait_for("Ready")
        assert term.process.poll() is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- pytest\n", "a name and a command on each line"),
        ("test:\n", "`test` must be one shell command"),
        ("test:\n  run: pytest\n", "`test` must be one shell command"),
        ("test: a\ntest: b\n", "test"),
        ("test: 'open\n", "line"),
    ],
)
def test_a_faulty_commands_file_is_refused_by_its_cause(text, cause):
    write_commands(text)
    with pytest.raises(UnreadableFile, match=f"commands.yaml: .*{cause}"):
        read_custom_commands()
