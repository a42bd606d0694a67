"""Where a run works: the pool, a named checkout, and what happens when either is disturbed."""

import shutil

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.project import Project
from tests.support.projects import ScratchProject
from tests.support.rig import BUGGY, CHECK, FIX, WRONG, whole


def pooled(rig):
    return sorted(p.name for p in rig.box.pool.glob("run@?"))


def test_a_clean_worktree_is_reused_and_a_dirty_one_is_left_alone(rig):
    rig.serve(FIX)
    for name in "abcd":
        rig.plan(rel=f"bugs/{name}.md")
    rig.run("bugs/a.md")
    rig.run("bugs/b.md")
    shutil.rmtree(rig.pool)
    rig.run("bugs/c.md")
    assert pooled(rig) == ["run@1"]
    (rig.pool / "mine.txt").write_text("keep me")
    rig.run("bugs/d.md")
    assert pooled(rig) == ["run@1", "run@2"] and (rig.pool / "mine.txt").exists()


def test_a_copied_project_does_not_work_in_the_originals_repository(rig, tmp_path):
    rig.serve(FIX)
    rig.run()
    rig.plan(rel="bugs/next.md")
    shutil.copytree(rig.box.root, tmp_path / "copy", symlinks=True)
    rig.project = Project(str(tmp_path.resolve() / "copy"))
    rig.run("bugs/next.md")
    assert "feature/next" not in rig.branches()


@pytest.mark.parametrize(
    ("sabotage", "cause"),
    [
        ('rm -rf "$PWD"', "was removed"),
        ("git switch -qc elsewhere", "HEAD was moved"),
        ("git branch feature/fix main", "could not advance feature/fix"),
    ],
)
def test_a_disturbed_worktree_is_named_and_nothing_is_delivered(rig, unconfined, sabotage, cause):
    rig.plan(check=f"{CHECK} && {sabotage}")
    rig.box.write("other.py", "the operator's work\n")
    rig.serve(FIX)
    assert cause in rig.run(code=2)["cause"]
    assert {rig.box.git("rev-parse", branch) for branch in rig.branches()} == {rig.base}
    assert (rig.box.root / "other.py").read_text() == "the operator's work\n"
    assert rig.box.lane("bugs") == ["fix.md"]


def test_a_project_in_a_subfolder(rig):
    rig.box = ScratchProject(rig.box.root / "apps/one")
    rig.project = rig.box.project
    rig.box.write("calc.py", BUGGY)
    rig.box.git("add", "calc.py")
    rig.box.git("commit", "-m", "Add an app")
    rig.plan()
    rig.serve(WRONG, FIX)
    assert rig.run()["verified"] and rig.delivered() == ["apps/one/calc.py"]


def test_names_that_git_would_quote_or_expand(rig):
    names = ["報告.py", "app/[id].py", "a b.py"]
    rig.plan(("Add files", ", ".join(f"`{name}`" for name in names), "true"))
    rig.serve("".join(whole(f"`{name}`", "A = 1\n") for name in names))
    assert rig.run()["added"] == 3


def test_a_named_checkout_is_worked_in_and_only_our_edits_are_undone(rig):
    rig.box.commit("Track the plan")
    rig.box.write("mine.txt", "keep me")
    rig.plan(("Fix add", "calc.py, junk.txt", f"test -f mine.txt && {CHECK}"))
    rig.settings(max_hand_ins=1)
    rig.serve(WRONG + whole("junk.txt", "x\n"), FIX)
    assert rig.run(worktree=str(rig.box.root))["checks_passed"]
    assert rig.box.git("branch", "--show-current") == "feature/fix"
    assert "a + b" in (rig.box.root / "calc.py").read_text()
    assert (rig.box.root / "mine.txt").exists() and not (rig.box.root / "junk.txt").exists()
    assert rig.delivered() == ["calc.py"]


def test_a_named_checkout_keeps_the_operators_work(rig):
    rig.plan(("Fix calc.py", "none", "true"))
    rig.serve(whole("mine.txt", "keep it\n"))
    rig.box.write("other.py", "edited\n")
    with pytest.raises(AnchorError, match=r"uncommitted changes in .*other\.py"):
        rig.run(worktree=str(rig.box.root))
    rig.box.git("restore", "other.py")
    rig.box.write("mine.txt", "keep me\n")
    assert "not committed" in rig.run(code=5, worktree=str(rig.box.root))["cause"]
    assert (rig.box.root / "mine.txt").read_text() == "keep me\n"


def test_an_edit_made_in_a_named_checkout_while_the_model_thinks_is_kept(rig):
    def reply(_):
        rig.box.write("calc.py", BUGGY + "# mine\n")
        return WRONG

    rig.serve(reply)
    assert "calc.py" in rig.run(code=2, worktree=str(rig.box.root))["cause"]
    assert (rig.box.root / "calc.py").read_text() == BUGGY + "# mine\n"
