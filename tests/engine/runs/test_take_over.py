"""Taking a plan over, handing it back, and the operator's own worktrees."""

import os
import re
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
from tests.support.sandbox import needs_sandbox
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
    assert "waits on “A plan”" in rig.box.json("plan", "take-over", "later", code=1)["error"]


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


def git_in(rig, folder, *arguments):
    return rig.box.git("-C", str(folder), *arguments)


def commit_in(rig, folder, path, text):
    (folder / path).write_text(text)
    git_in(rig, folder, "add", path)
    git_in(rig, folder, "commit", "-qm", f"Write {path}")
    return git_in(rig, folder, "rev-parse", "HEAD")


def messages(rig):
    return rig.box.git("log", "--format=%B", "main..feature/fix")


def test_a_commit_that_was_left_behind_keeps_the_worktree(rig):
    rig.box.git("config", "core.logAllRefUpdates", "false")
    folder = opened(rig)
    mine = commit_in(rig, folder, "mine.txt", "mine\n")
    git_in(rig, folder, "checkout", "-q", rig.base)
    leave_worktree(rig.project, "fix", may_remove=True)
    assert folder.exists() and mine[:10] in open_worktree(rig.project, plan_of(rig)).note
    rig.box.git("branch", "kept", mine)
    commit_in(rig, folder, "draft.txt", "draft\n")
    git_in(rig, folder, "commit", "-q", "--amend", "-m", "Reworded")
    discard_changes(rig.project, "fix")
    leave_worktree(rig.project, "fix", may_remove=True)
    assert not folder.exists()


def killed_at(rig, method, *arguments):
    """Run a command that is killed as it comes to a method of the person's worktree."""
    program = (
        "import os, runpy; from anchor_tui.engine.runs.own_worktree import OwnWorktree\n"
        f"OwnWorktree.{method} = lambda *_: os.kill(os.getpid(), 9)\n"
        "runpy.run_module('anchor_tui', run_name='__main__')"
    )
    assert subprocess.call([sys.executable, "-c", program, *arguments], cwd=rig.box.root) == -9


@pytest.mark.parametrize("method", ["fill", "remember"])
def test_a_worktree_that_a_kill_left_half_made_is_finished(rig, method):
    killed_at(rig, method, "plan", "take-over", "fix")
    assert (take_over(rig) / "calc.py").read_text() == BUGGY
    assert not leave_worktree(rig.project, "fix", may_remove=True)


def test_changes_that_a_kill_caught_on_their_way_to_a_newer_commit_are_named(rig):
    folder = opened(rig)
    (folder / "mine.txt").write_text("mine\n")
    rig.box.write("later.txt", "later\n")
    rig.box.commit()
    killed_at(rig, "_add_changes_of", "plan", "take-over", "fix")
    leave_worktree(rig.project, "fix", may_remove=True)
    commit = re.search(r"\b[0-9a-f]{10}\b", rig.box.cli("plan", "take-over", "fix").stderr)
    assert commit and rig.box.git("show", f"{commit[0]}:mine.txt") == "mine"


def test_a_rebase_that_is_under_way_is_not_handed_back(rig):
    rig.serve(FIX)
    folder = take_over(rig)
    commit_in(rig, folder, "other.py", "KEEP = 2\n")
    commit_in(rig, folder, "mine.txt", "mine\n")
    rig.box.write("other.py", "KEEP = 3\n")
    rig.box.git("commit", "-qm", "Meanwhile", "other.py")
    subprocess.run(["git", "rebase", "main"], cwd=folder, capture_output=True, check=False)
    (folder / "other.py").write_text("KEEP = 4\n")
    assert "finish or abort" in rig.box.cli("plan", "hand-back", "fix", code=2).stderr
    git_in(rig, folder, "add", "other.py")
    git_in(rig, folder, "-c", "core.editor=true", "rebase", "--continue")
    assert hand_back(rig).verified and rig.delivered() == ["calc.py", "mine.txt", "other.py"]


def test_an_edit_inside_a_submodule_keeps_the_worktree(rig, tmp_path):
    rig.box.git("clone", "-q", ".", str(tmp_path / "lib"))
    allow = ("-c", "protocol.file.allow=always")
    rig.box.git(*allow, "submodule", "add", "-q", str(tmp_path / "lib"), "lib")
    rig.box.commit()
    folder = opened(rig)
    assert (folder / "lib/calc.py").exists()
    (folder / "lib/calc.py").write_text(FIXED)
    leave_worktree(rig.project, "fix", may_remove=True)
    rig.box.write("later.txt", "later\n")
    rig.box.commit()
    assert (opened(rig) / "lib/calc.py").read_text() == FIXED
    (folder / "lib/calc.py").write_text(BUGGY)
    leave_worktree(rig.project, "fix", may_remove=True)
    assert not folder.exists()


def test_work_on_a_delivered_plan_is_committed_as_checked_and_meets_the_hooks(rig):
    rig.box.write(".git/hooks/pre-commit", "#!/bin/sh\n! grep -q TODO calc.py\n").chmod(0o755)
    server = rig.serve(FIX, whole("calc.py", FIXED + "# done\n"))
    rig.run()
    (take_over(rig) / "calc.py").write_text(FIXED + "# why\n")
    assert hand_back(rig).verified and len(server.requests) == 1
    assert "Unfinished" not in messages(rig) and messages(rig).count(f"Checked by: {CHECK}") == 2
    (take_over(rig) / "calc.py").write_text(FIXED + "# TODO\n")
    assert hand_back(rig).verified and "pre-commit" in server.requests[1].prompt
    assert "Unfinished" not in messages(rig)


def test_work_by_hand_is_checked_though_the_person_ticked_every_step(rig):
    server = rig.serve(WRONG)
    (take_over(rig) / "calc.py").write_text(FIXED)
    with (rig.box.plans / "in-progress/fix.md").open("a") as plan:
        plan.write("\n## Progress\n- [x] Step 1\n")
    assert hand_back(rig).state == "passed" and not server.requests
    assert "Unfinished" not in messages(rig)


def test_a_step_passed_by_hand_replaces_all_unfinished_work_and_stays_passed(rig):
    rig.plan(("Fix add", "calc.py", CHECK), ("Make b.txt", "b.txt", "test -f b.txt"))
    half = call("edit", path="calc.py", old="a - b", new="a * b")
    server = rig.serve(half, call("ask", question="Which?"), Hang())
    rig.run(code=5)
    (take_over(rig) / "calc.py").write_text(FIXED)
    run_id = rig.box.json("plan", "hand-back", "fix")["run"]
    wait_until(lambda: len(server.requests) == 3)
    rig.box.cli("runs", "stop", run_id)
    rig.wait(run_id)
    server.replies = [whole("b.txt", "b\n")]
    rig.box.cli("runs", "resume", run_id)
    assert len(server.requests) == 4 and "Unfinished" not in messages(rig)


@needs_sandbox
def test_a_models_edits_that_the_gates_refused_do_not_pass_for_the_persons(rig):
    command = "echo '# half' >> calc.py; echo 'KEEP = 2' > other.py"
    rig.serve(call("run", command=command), DONE)
    rig.run(code=5)
    taken = rig.box.cli("plan", "take-over", "fix")
    folder = Path(taken.stdout.strip())
    assert git_in(rig, folder, "status", "--porcelain").split() == ["M", "calc.py"]
    assert "other.py" in taken.stderr


@pytest.mark.parametrize("path", ["calc.py", "server.key"])
def test_no_secret_is_committed_for_the_person(rig, path):
    secret = "sk-live-0123456789abcdefghij"
    rig.box.write(".env", f"API_TOKEN={secret}\n")
    rig.serve(FIX)
    folder = take_over(rig)
    (folder / path).write_text(f"{FIXED}# {secret}\n" if path == "calc.py" else "private\n")
    git_in(rig, folder, "add", "-A")
    said = rig.box.cli("plan", "hand-back", "fix", code=2).stderr
    assert "secret" in said and secret not in said and rig.branches() == ["main"]
