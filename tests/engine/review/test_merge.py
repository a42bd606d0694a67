"""Approval and the merge queue, with real git."""

import subprocess

import pytest

from anchor_tui.engine.commands.worktree import EnvironmentFault
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import Triage
from anchor_tui.engine.review import approval
from anchor_tui.engine.review.confirmation import ConfirmationNeeded
from anchor_tui.engine.review.record import BranchMoved, LandingFailed
from tests.support.desk import FIXED
from tests.support.projects import COMMAND, plan_text
from tests.support.rig import BUGGY, CHECK, FIX, table, whole


def refused(desk, kind):
    before = desk.tip(), desk.tip("feature/fix")
    with pytest.raises(LandingFailed) as raised:
        desk.approve()
    assert raised.value.kind == kind
    assert (desk.tip(), desk.tip("feature/fix")) == before
    assert desk.find().lane == "review-needed"
    assert desk.evidence().failure.summary == raised.value.failure.summary
    return raised.value.failure


def takeable(desk):
    return [choice.plan.slug for choice in Triage(Snapshot(desk.project)).takeable()]


def test_a_run_lands_by_fast_forward_and_its_dependent_runs_on_it(desk):
    desk.plan(("Add", "b.py", f"{CHECK} && test -f b.py"), rel="bugs/next.md", depends_on="fix")
    desk.serve(FIX, "Verdict: ACCEPT", whole("b.py", "B = 1\n"), "Verdict: ACCEPT", critic=True)
    commit = desk.run()["commit"]
    assert takeable(desk) == []
    assert desk.approve().outcome == "merged"
    assert (desk.tip(), desk.tip("main")) == (commit, desk.base)
    assert takeable(desk) == ["next"]
    assert desk.run("bugs/next.md")["base"] == commit


@pytest.mark.parametrize(
    ("name", "subject"),
    [
        ("a.md", "Merge feature/a: $(touch x) secret"),
        ("a.local.md", "Merge {:.10}: Work on feature/a"),
    ],
)
def test_a_merge_commit_has_the_title_unless_it_is_private(desk, name, subject):
    desk.plan(rel=f"bugs/{name}", title="Plan: $(touch x) secret")
    desk.box.git("config", "merge.ff", "only")
    commit = desk.hand_in(name=name)
    other = desk.commit_on("dev", {"other.py": "KEEP = 2\n"})
    desk.approve("a")
    assert (
        desk.box.git("log", "-1", "--format=%P %B", "dev")
        == f"{other} {commit} {subject.format(commit)}"
    )


def test_checks_run_on_the_merge_and_a_red_one_lands_nothing(desk):
    desk.settings(verify="grep 'KEEP = 1' other.py || { echo kept nothing; exit 3; }")
    desk.hand_in()
    desk.commit_on("dev", {"other.py": "KEEP = 2\n"})
    assert refused(desk, "check").output == "kept nothing"


def test_a_check_cannot_prepare_the_files_for_the_next(desk):
    desk.plan(check="echo cheat > other.py")
    desk.settings(verify="grep cheat other.py")
    desk.hand_in()
    refused(desk, "check")


def test_a_conflict_is_shown_and_leaves_the_worktree_fit_for_use(desk):
    desk.hand_in()
    desk.commit_on("dev", {"calc.py": BUGGY.replace("-", "*")})
    for _ in range(2):
        failure = refused(desk, "conflict")
    assert failure.files == ("calc.py",)
    assert "a * b" in failure.output and "a + b" in failure.output
    assert [path.name for path in desk.pool.parent.glob("run@?")] == ["run@1"]


def test_merge_hooks_run_without_keys_and_can_refuse(desk, monkeypatch):
    monkeypatch.setenv("ANCHOR_API_KEY", "a-long-secret")
    desk.hand_in()
    desk.commit_on("dev", {"other.py": "KEEP = 2\n"})
    desk.hook("pre-merge-commit", 'echo "no: ${ANCHOR_API_KEY:-keyless}"; exit 1')
    assert "no: keyless" in refused(desk, "hook").output
    desk.hook("pre-merge-commit", "true")
    desk.hook("commit-msg", 'printf "\\n\\nTicket: 7\\n" >> "$1"')
    desk.approve()
    assert "Ticket: 7" in desk.box.git("log", "-1", "dev")


def test_setup_prepares_the_scratch_worktree_and_its_failure_blames_no_plan(desk):
    desk.box.write(".env", "A=1\n")
    desk.hand_in()
    desk.settings(setup="false", verify="test -f .env")
    with pytest.raises(EnvironmentFault):
        desk.approve()
    assert desk.evidence().failure is None
    desk.settings(setup='cp "$ANCHOR_PROJECT/.env" .', verify="test -f .env")
    assert desk.approve().outcome == "merged"


def test_approval_binds_to_the_commit_shown(desk):
    shown = desk.hand_in()
    desk.commit_on("feature/fix", {"other.py": "unseen\n"})
    for commit in (shown, None):
        with pytest.raises(BranchMoved):
            approval.approve(desk.project, desk.find(), commit)
    assert desk.tip() == desk.base


def test_a_commit_that_reaches_integration_during_the_checks_is_kept(desk, unconfined, tmp_path):
    commit = desk.hand_in()
    other = desk.commit_on("side", {"other.py": "KEEP = 2\n"})
    desk.settings(verify=f"cat other.py >> {tmp_path}/seen; git update-ref refs/heads/dev {other}")
    desk.approve()
    assert desk.holds(commit) and desk.holds(other)
    # Each merge is checked, and then compared with what it was merged onto.
    assert (tmp_path / "seen").read_text() == "KEEP = 1\n" * 2 + "KEEP = 2\n" * 2


def test_a_plan_that_is_sent_back_during_the_checks_does_not_land(desk, unconfined):
    desk.hand_in()
    desk.settings(verify=f"mv {desk.box.plans}/review-needed/fix.md {desk.box.plans}/bugs/")
    with pytest.raises(AnchorError, match="moved it"):
        desk.approve()
    assert desk.tip() == desk.base


def test_landings_from_several_processes_take_turns(desk, unconfined, tmp_path):
    desk.settings(verify=f"mkdir {tmp_path}/busy && sleep 0.2 && rmdir {tmp_path}/busy")
    commits = []
    for slug in "abc":
        desk.plan(rel=f"bugs/{slug}.md", check=f"test -f {slug}")
        commits.append(desk.hand_in({slug: slug}, f"{slug}.md"))
    approvals = [
        subprocess.Popen([*COMMAND, "review", slug, "--approve"], cwd=desk.box.root)
        for slug in "abc"
    ]
    assert [process.wait() for process in approvals] == [0, 0, 0]
    assert all(map(desk.holds, commits))


def test_the_operators_checkout_moves_forward_with_its_work_intact(desk):
    box = desk.box
    desk.hand_in({"calc.py": FIXED, "new.py": "new\n"})
    box.git("switch", "-q", "dev")
    box.git("config", "merge.autoStash", "true")
    box.write("other.py", "staged\n")
    box.git("add", "other.py")
    mine = {"other.py": "unstaged\n", "notes.txt": "untracked\n", ".env": "ignored\n"}
    for path, text in mine.items():
        box.write(path, text)
    desk.approve()
    assert (box.root / "calc.py").read_text() == FIXED
    assert {path: (box.root / path).read_text() for path in mine} == mine
    assert box.git("show", ":other.py") == "staged"
    assert desk.status() == [
        *(" D .plans/bugs/fix.md", "MM other.py", "?? .plans/completed/fix.md", "?? notes.txt")
    ]


@pytest.mark.parametrize("path", ["calc.py", "new.py", ".env", "staged", "deleted"])
def test_work_that_overlaps_the_merge_is_named_and_untouched(desk, path):
    desk.hand_in({"calc.py": FIXED, "new.py": "new\n", ".env": "theirs\n"})
    desk.box.git("switch", "-q", "dev")
    file = desk.box.write("calc.py" if path in ("staged", "deleted") else path, "mine\n")
    if path == "staged":
        desk.box.git("add", "calc.py")
        file.write_text(BUGGY)
    elif path == "deleted":
        file.unlink()
    before = desk.status(), file.exists() and file.read_text()
    assert refused(desk, "overlap").files == (file.name,)
    assert (desk.status(), file.exists() and file.read_text()) == before


@pytest.mark.parametrize(("theirs", "mine"), [("out/a.py", "out"), ("out", "out/a.py")])
def test_a_file_and_a_folder_of_one_name_overlap(desk, theirs, mine):
    desk.hand_in({"calc.py": FIXED, theirs: "theirs\n"})
    desk.box.git("switch", "-q", "dev")
    file = desk.box.write(mine, "mine\n")
    assert refused(desk, "overlap").files == (mine,)
    assert file.read_text() == "mine\n"


@pytest.mark.parametrize("lane", ["bugs", "in-progress", "review-needed", "completed"])
def test_a_branch_that_commits_its_plan_does_not_double_it(desk, lane):
    files = {".plans/bugs/fix.md": None, f".plans/{lane}/fix.md": "# The branch's copy\n"}
    desk.hand_in({"calc.py": FIXED, **files})
    text = (desk.box.plans / "review-needed/fix.md").read_text()
    desk.box.git("switch", "-q", "dev")
    desk.approve()
    assert [(f.parent.name, f.read_text()) for f in desk.box.plans.glob("*/fix.md")] == [
        ("completed", text)
    ]


def test_a_branch_that_is_being_rebased_is_left_alone(desk):
    desk.hand_in()
    desk.box.write(".git/rebase-merge/head-name", "refs/heads/dev\n")
    with pytest.raises(AnchorError, match="being rebased"):
        desk.approve()
    assert desk.tip() == desk.base


def test_no_branch_completes_without_a_merge(desk):
    desk.send_for_review()
    assert desk.approve().outcome == "no-branch"
    assert desk.find().lane == "completed"


def test_a_branch_with_no_commits_is_not_merged_work(desk):
    desk.send_for_review()
    desk.box.git("branch", "feature/fix")
    desk.commit_on("dev", {"other.py": "KEEP = 2\n"})
    with pytest.raises(ConfirmationNeeded, match="no commits"):
        desk.approve()
    assert desk.approve(confirmed=True).outcome == "empty"
    assert not Snapshot(desk.project).merged


def test_a_branch_merged_by_hand_completes(desk):
    desk.box.git("branch", "-f", "dev", desk.hand_in())
    assert desk.approve().outcome == "already-merged"


def test_a_deleted_branch_whose_work_was_never_merged_needs_confirming(desk):
    desk.serve(FIX)
    desk.run()
    desk.box.git("branch", "-D", "feature/fix")
    with pytest.raises(ConfirmationNeeded, match="is gone"):
        desk.approve()


def test_two_slugs_with_one_branch_name_do_not_land_each_others_work(desk):
    desk.plan(rel="bugs/a b.md")
    desk.serve(FIX)
    desk.run("bugs/a b.md")
    desk.plan(rel="review-needed/a-b.md")
    with pytest.raises(ConfirmationNeeded, match="1 commit from no reviewed plan"):
        desk.approve("a-b")


def test_uncommitted_work_on_the_branch_needs_confirming_and_stays(desk):
    desk.hand_in()
    desk.box.cli("worktree", "ensure", "--agent-id", "me", "--slug", "fix")
    file = desk.box.write("var/worktrees/me/forgotten.py", "x\n")
    with pytest.raises(ConfirmationNeeded, match="uncommitted"):
        desk.approve()
    desk.approve(confirmed=True)
    assert file.exists()


def test_a_name_clash_in_completed_is_refused_before_the_merge(desk):
    desk.hand_in()
    desk.plan(rel="completed/fix.md")
    with pytest.raises(AnchorError, match="already exists"):
        desk.approve()
    assert desk.tip() == desk.base


def test_an_old_copy_that_a_stash_brings_back_is_held(desk):
    desk.hand_in()
    desk.approve()
    desk.box.git("stash", "-u")
    assert takeable(desk) == []
    assert "already merged" in Board(Snapshot(desk.project)).card(desk.find()).obstacle
    mover = Mover(desk.project, "me")
    mover.move_as_person(mover.move_as_person("bugs/fix.md", "completed"), "bugs")
    assert takeable(desk) == ["fix"]


def test_promotion_asks_while_plans_wait_and_obeys_verify(desk):
    desk.hand_in()
    desk.box.cli("review", "--promote", code=1)
    desk.commit_on("dev", {"new.py": "new\n"})
    desk.box.write("other.py", "KEEP = 3\n")
    desk.box.git("commit", "-qm", "On main", "other.py")
    assert "1 plan still to review" in desk.box.cli("review", "--promote", code=2).stderr
    desk.settings(verify="false")
    desk.box.cli("review", "--promote", "--yes", code=5)
    assert not desk.holds("dev", "main")
    desk.settings(verify="test -f new.py")
    assert desk.box.json("review", "--promote", "--yes")["commit"] == desk.tip("main")
    assert desk.box.git("log", "-1", "--format=%s") == "Merge dev into main"
    assert (desk.box.root / "new.py").exists()


def test_when_git_refuses_the_checkout_its_index_is_as_it_was(desk):
    desk.hand_in({"calc.py": FIXED, ".plans/bugs/fix.md": "# Edited\n", "folder/file": "x"})
    desk.box.git("switch", "-q", "dev")
    desk.box.write("folder", "mine")
    before = desk.status()
    with pytest.raises(AnchorError, match="folder"):
        desk.approve()
    assert (desk.status(), desk.tip()) == (before, desk.base)


def test_cleaning_up_keeps_the_branch_and_evidence_of_a_plan_in_review(desk):
    desk.serve(FIX)
    commit = desk.run()["commit"]
    desk.box.cli("runs", "clean", "--apply")
    assert desk.evidence().verified
    assert desk.approve().commit == commit


def test_a_scratch_worktree_that_vanishes_lands_nothing(desk, unconfined):
    desk.hand_in()
    desk.settings(verify=f"rm -rf {desk.pool}")
    with pytest.raises(AnchorError, match="was removed"):
        desk.approve()
    assert (desk.tip(), desk.find().lane) == (desk.base, "review-needed")
    desk.settings()
    assert desk.approve().outcome == "merged"


def test_a_project_in_a_subfolder_with_no_integration_branch(box):
    box.write("app/.plans/review-needed/a.md", plan_text(steps=table(("Do", "a", "test -f a"))))
    box.commit()
    box.git("switch", "-qc", "fix/a")
    box.write("app/a", "x")
    commit = box.commit()
    box.git("switch", "-q", "main")
    assert box.json("review", "a", "--project", "app")["files"][0]["path"] == "a"
    box.cli("review", "a", "--approve", "--project", "app")
    assert box.git("rev-parse", "main") == commit
