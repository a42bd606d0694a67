"""Taking a plan over, handing it back, and the operator's own worktrees."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review.concerns import concerns
from anchor_tui.engine.review.evidence import gather_evidence
from anchor_tui.engine.runs.by_hand import discard_changes, leave_worktree, open_worktree
from tests.support.projects import COMMAND, wait_until
from tests.support.rig import BUGGY, CHECK, DONE, FIX, MEND, WRONG, whole
from tests.support.server import Hang, call
from tests.support.terminal import Terminal

FIXED = BUGGY.replace("-", "+")
TWO_STEPS = [("Make b.txt", "b.txt", "test -f b.txt"), ("Fix add", "calc.py", CHECK)]


def plan_of(rig):
    return take_snapshot(rig.project).resolve("fix")


def take_over(rig):
    return Path(rig.box.cli("plan", "take-over", "fix").stdout.strip())


def hand_back(rig, **options):
    return rig.wait(rig.box.json("plan", "hand-back", "fix", **options)["run"])


def opened(rig):
    return Path(open_worktree(rig.project, plan_of(rig)).folder)


def concern_kinds(rig):
    return {concern.kind for concern in concerns(gather_evidence(rig.project, plan_of(rig)))}


def test_it_keeps_the_step_under_way_and_work_that_passes_needs_no_model(rig):
    rig.plan(*TWO_STEPS)
    half = call("edit", path="calc.py", old="a - b", new="a + b + 0")
    server = rig.serve(whole("b.txt", "b\n"), half, Hang())
    run_id = rig.start()
    wait_until(lambda: len(server.requests) == 3)
    folder = take_over(rig)
    assert (rig.status(run_id).state, rig.status(run_id).cause) == ("stopped", "taken over")
    assert "a + b + 0" in (folder / "calc.py").read_text() and (folder / "b.txt").exists()
    assert not folder.is_relative_to(rig.box.root) and take_over(rig) == folder
    (folder / "calc.py").write_text(FIXED)
    (folder / "notes.txt").write_text("outside the scope\n")
    assert "hand it back" in rig.box.cli("run", "fix", code=2).stderr
    assert hand_back(rig, cwd=folder).verified and len(server.requests) == 3
    assert rig.delivered() == ["b.txt", "calc.py", "notes.txt"]
    assert rig.box.git("rev-list", "--count", "main..feature/fix") == "2"
    assert {"by-hand", "outside-scope"} <= concern_kinds(rig)
    assert rig.box.git("status", "--porcelain", "calc.py") == ""


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_failed_plan_starts_from_its_last_try_and_the_model_gets_the_failure(rig, is_committed):
    rig.settings(max_hand_ins=1)
    server = rig.serve(WRONG, WRONG, FIX + whole("other.py", "KEEP = 3\n"))
    rig.run(code=5)
    folder = take_over(rig)
    assert "a * b" in (folder / "calc.py").read_text() and rig.box.lane("in-progress")
    (folder / "other.py").write_text("KEEP = 2\n")
    (folder / "mine.txt").write_text("mine\n")
    if is_committed:
        rig.box.git("-C", str(folder), "add", "-A")
        rig.box.git("-C", str(folder), "commit", "-qm", "Mine")
    assert hand_back(rig).verified and not folder.exists()
    prompt = server.requests[2].prompt
    assert "+KEEP = 2" in prompt and f"As it is now:\n`{CHECK}` failed" in prompt
    assert rig.delivered() == ["calc.py", "mine.txt", "other.py"]
    assert ("Mine" in rig.box.git("log", "feature/fix")) == is_committed


def test_a_later_step_is_passed_only_by_a_check_that_failed_before(rig):
    rig.plan(*TWO_STEPS, ("Tidy other.py", "other.py", "true"))
    server = rig.serve(whole("other.py", "KEEP = 2\n"))
    folder = take_over(rig)
    (folder / "b.txt").write_text("b\n")
    (folder / "calc.py").write_text(FIXED)
    assert hand_back(rig).state == "passed" and rig.delivered() == ["b.txt", "calc.py", "other.py"]
    assert len(server.requests) == 1 and "Task: Tidy other.py" in server.requests[0].prompt


def test_handing_back_nothing_runs_the_plan_as_usual(rig):
    rig.plan(check="true")
    server = rig.serve(FIX)
    assert "not taken over" in rig.box.cli("plan", "hand-back", "fix", code=1).stderr
    take_over(rig)
    assert hand_back(rig).state == "passed" and len(server.requests) == 1
    assert "by-hand" not in concern_kinds(rig)


def test_a_draft_or_a_plan_that_waits_is_refused(rig):
    rig.plan(rel="drafts/idea.md")
    rig.plan(rel="bugs/later.md", depends_on="fix")
    assert "is a draft" in rig.box.cli("plan", "take-over", "idea", code=1).stderr
    assert "waits on fix" in rig.box.json("plan", "take-over", "later", code=1)["error"]


def test_up_neither_restarts_it_nor_counts_a_failure(rig):
    server = rig.serve(Hang())
    command = [*COMMAND, "up", "--until-idle"]
    with subprocess.Popen(command, cwd=rig.box.root, stdout=subprocess.PIPE, text=True) as up:
        try:
            wait_until(lambda: server.requests)
            take_over(rig)
            said = up.communicate(timeout=60)[0]
        finally:
            up.kill()
    assert "0 not delivered" in said and up.returncode in (0, 1)
    assert len(server.requests) == 1 and rig.box.lane("in-progress") == ["fix.md"]


def test_changes_made_beside_a_live_run_block_nothing_and_are_joined_with_its_work(rig):
    rig.plan(*TWO_STEPS)
    server = rig.serve(whole("b.txt", "b\n"), MEND, Hang())
    folder = opened(rig)
    (folder / "other.py").write_text("KEEP = 2\n")
    rig.start()
    wait_until(lambda: len(server.requests) == 3)
    assert rig.delivered() == ["b.txt"] and take_over(rig) == folder
    assert hand_back(rig).verified and rig.delivered() == ["b.txt", "calc.py", "other.py"]


def test_a_conflict_with_the_runs_work_must_be_resolved_first(rig):
    rig.serve(FIX)
    folder = opened(rig)
    (folder / "calc.py").write_text(BUGGY.replace("a - b", "a + b  # mine"))
    rig.run()
    assert "conflict" in rig.box.cli("plan", "take-over", "fix").stderr
    assert "calc.py" in rig.box.cli("plan", "hand-back", "fix", code=2).stderr
    assert "# mine" in (folder / "calc.py").read_text()
    (folder / "calc.py").write_text(FIXED + "# both\n")
    assert hand_back(rig).verified and "# both" in rig.box.git("show", "feature/fix:calc.py")


def test_a_worktree_follows_the_branch_and_goes_only_when_it_holds_nothing(rig):
    rig.serve(MEND, DONE)
    folder = opened(rig)
    rig.run()
    assert (opened(rig) / "calc.py").read_text() == FIXED
    rig.box.git("-C", str(folder), "switch", "-q", "feature/fix")
    (folder / "new.txt").write_text("typed\n")
    assert leave_worktree(rig.project, "fix", may_remove=True)
    assert "feature/fix" not in rig.box.git("worktree", "list")
    assert "not handed back" in rig.box.cli("runs", "clean", "--apply").stdout
    assert rig.box.git("show", f"{discard_changes(rig.project, 'fix')}:new.txt") == "typed"
    (folder / ".env").write_text("A=1\n")
    assert not leave_worktree(rig.project, "fix", may_remove=True) and folder.exists()
    (folder / ".env").unlink()
    rig.box.cli("runs", "clean", "--apply")
    assert not folder.exists()


def test_borrowed_dependencies_run_the_worktrees_code_and_are_not_changes(rig):
    venv = rig.box.root / ".venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (next(venv.glob("lib/*/site-packages")) / "app.pth").write_text(f"{rig.box.root}\n")
    rig.box.write("node_modules/left/index.js", "1\n")
    worktree = open_worktree(rig.project, plan_of(rig))
    command = "cd / && python -c 'import calc; print(calc.__file__)'"
    found = subprocess.check_output(["sh", "-c", command], env=worktree.variables, text=True)
    assert found == f"{worktree.folder}/calc.py\n"
    assert Path(worktree.folder, "node_modules/left/index.js").exists()
    assert not leave_worktree(rig.project, "fix", may_remove=True)
    assert not Path(worktree.folder).exists() and (rig.box.root / "node_modules/left").exists()


@pytest.mark.parametrize(
    ("shell", "file"),
    [("bash", ".bashrc"), ("zsh", ".zshrc"), ("fish", ".config/fish/config.fish")],
)
def test_a_start_up_file_is_read_but_cannot_hide_the_borrowed_python(rig, monkeypatch, shell, file):
    monkeypatch.setenv("SHELL", shutil.which(shell) or pytest.skip(f"needs {shell}"))
    subprocess.run(
        [sys.executable, "-m", "venv", "--without-pip", rig.box.root / ".venv"], check=True
    )
    start_up = Path(os.environ["HOME"], file)
    start_up.parent.mkdir(parents=True, exist_ok=True)
    start_up.write_text(f'export PATH="{os.path.dirname(sys.executable)}:$PATH"; export SEEN=yes\n')
    worktree = open_worktree(rig.project, plan_of(rig))
    with Terminal(
        worktree.folder, command=worktree.shell, env=worktree.variables, size=(400, 30)
    ) as term:
        term.type("echo seen=$SEEN; command -v python\r")
        term.wait_for("seen=yes", f"{worktree.folder}/.venv/bin/python")
