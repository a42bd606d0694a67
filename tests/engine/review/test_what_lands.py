"""No commit reaches a trunk or the remote unless it was reviewed, or listed and confirmed."""

import pytest

from anchor_tui.engine.review import decisions
from anchor_tui.engine.review.confirmation import ConfirmationNeeded
from anchor_tui.engine.review.evidence import review_queue
from tests.support.desk import FIXED
from tests.support.remote import Remote, amend_out, commit_file
from tests.support.rig import FIX, whole


def files(box, branch):
    return box.git("ls-tree", "-r", "--name-only", branch).split()


def listed(box, *flags):
    """The commits that a command asks to have confirmed."""
    answer = box.json("review", *flags, code=2)
    assert answer["outcome"] == "confirmation-needed"
    return [commit["commit"] for commit in answer["commits"]]


@pytest.mark.parametrize("has_reflog", [True, False])
def test_a_secret_amended_out_of_main_stays_gone(rig, has_reflog):
    box, origin = rig.box, Remote(rig.box)
    secret = commit_file(box, "secrets.env", "KEY=1\n")
    rig.serve(FIX)
    rig.run()
    amend_out(box, "secrets.env")
    if not has_reflog:
        box.git("reflog", "expire", "--expire=all", "--all")
    box.git("push", "origin", "main")
    assert [commit["commit"] for commit in box.json("review", "fix")["foreign"]] == [secret]
    assert listed(box, "fix", "--approve", "--push") == listed(box, "fix", "--approve") == [secret]
    said = box.cli("review", "fix", "--approve", code=2).stderr
    assert f"{secret[:10]} Write secrets.env" in said and "--rebase" in said

    box.cli("review", "fix", "--rebase")
    shown = box.json("review", "fix")
    assert shown["verified"] and len(shown["commits"]) == 1 and not shown["foreign"]
    box.cli("review", "fix", "--approve", "--push")
    assert origin.git("show", "main:calc.py") + "\n" == FIXED
    assert not origin.git("log", "--all", "--", "secrets.env")


def test_a_secret_that_an_old_dev_kept_is_not_promoted(desk):
    box, origin = desk.box, Remote(desk.box)
    secret = commit_file(box, "secrets.env", "KEY=1\n")
    box.git("branch", "-f", "dev", "main")
    desk.serve(FIX)
    desk.run()
    desk.approve()
    amend_out(box, "secrets.env")
    box.git("push", "origin", "main")
    assert listed(box, "--promote", "--push") == [secret]
    said = box.cli("review", "--promote", code=2).stderr
    assert "taken out of main" in said and f"git rebase --onto main {secret[:10]} dev" in said
    assert "secrets.env" not in files(box, "main") + origin.files()


def test_an_approved_commit_that_was_taken_out_of_main_is_not_promoted_again(desk):
    commit = desk.hand_in()
    desk.approve()
    desk.box.cli("review", "--promote")
    desk.box.git("reset", "--hard", desk.base)
    assert listed(desk.box, "--promote") == [commit]


def test_a_commit_dropped_from_dev_is_listed_under_a_branch_made_by_hand(desk):
    dropped = desk.commit_on("dev", {"mistake": "1"})
    desk.hand_in()
    desk.box.git("branch", "-f", "dev", desk.base)
    assert listed(desk.box, "fix", "--approve") == [dropped]
    assert dropped[:10] in desk.box.cli("review", "fix", "--approve", "--yes").stderr
    assert desk.holds(dropped) and listed(desk.box, "--promote") == [dropped]


def test_an_abandoned_dev_of_the_remote_is_listed_at_promotion(rig):
    theirs = Remote(rig.box).clone("theirs")
    abandoned = commit_file(theirs, "experiment", "1")
    theirs.git("push", "origin", "main:dev")
    rig.box.git("fetch")
    rig.serve(FIX)
    rig.run()
    assert rig.box.json("review", "fix", "--approve")["target"] == "dev"
    assert listed(rig.box, "--promote") == [abandoned]


def test_a_branch_on_another_plans_unreviewed_work_lists_it(desk):
    desk.serve(FIX)
    theirs = desk.run()["commit"]
    desk.box.git("branch", "feature/next", "feature/fix")
    desk.plan(rel="bugs/next.md", check="true")
    desk.hand_in({"next.py": "1"}, "next.md")
    assert listed(desk.box, "next", "--approve") == [theirs]
    desk.box.cli("review", "next", "--rebase")
    desk.approve("next")
    assert desk.show("next.py") == "1\n" and desk.show("calc.py") != FIXED


def test_a_trunk_rewritten_while_the_checks_run_stops_the_landing(desk, unconfined):
    dropped = desk.commit_on("dev", {"mistake": "1"})
    desk.plan(check=f"git -C {desk.box.root} branch -f dev {desk.base}")
    desk.hand_in()
    with pytest.raises(ConfirmationNeeded) as needed:
        desk.approve(confirmed=True)
    assert [commit.id for commit in needed.value.doubts.commits] == [dropped]
    assert desk.tip() == desk.base


def test_a_confirmation_covers_only_what_it_listed(desk):
    desk.commit_on("dev", {"first": "1"})
    desk.commit_on("dev", {"second": "1"})
    desk.hand_in()
    desk.box.git("branch", "-f", "dev", "dev~")
    with pytest.raises(ConfirmationNeeded) as shown:
        desk.approve()
    desk.box.git("branch", "-f", "dev", desk.base)
    with pytest.raises(ConfirmationNeeded) as again:
        desk.approve(confirmed=shown.value.doubts)
    assert desk.approve(confirmed=again.value.doubts).outcome == "merged"


def test_a_push_lists_local_commits_before_anything_lands(rig):
    box, origin = rig.box, Remote(rig.box)
    rig.serve(FIX)
    rig.run()
    local = commit_file(box, "notes", "1")
    assert listed(box, "fix", "--approve", "--push") == [local]
    assert box.git("rev-parse", "main") == local
    box.cli("review", "fix", "--approve")
    assert listed(box, "--push") == [local] and origin.tip() == rig.base
    box.cli("review", "--push", "--yes")
    assert origin.tip() == box.git("rev-parse", "main")


def test_a_merge_that_adds_lines_of_its_own_is_listed(desk):
    for name in ("fix", "more"):
        desk.plan(rel=f"bugs/{name}.md", check="true")
        desk.hand_in({name: "1"}, f"{name}.md")
    desk.approve("fix"), desk.approve("more")
    desk.box.git("switch", "dev")
    desk.box.git("add", desk.box.write("smuggled", "1"))
    desk.box.git("commit", "--amend", "--no-edit")
    assert listed(desk.box, "--promote") == [desk.tip()]
    desk.box.git("reset", "--hard", "dev@{1}")
    desk.box.cli("review", "--promote")


@pytest.mark.parametrize("flags", [["fix", "--approve"], ["--promote"]])
@pytest.mark.parametrize("fault", ["refused", "unreachable"])
def test_a_failed_push_can_be_asked_for_again(desk, flags, fault):
    origin, commit = Remote(desk.box, "main", "dev"), desk.hand_in()
    target = "main" if flags == ["--promote"] else "dev"
    if target == "main":
        desk.approve()
    hook, away = origin.path / "hooks/pre-receive", origin.path.with_name("away")
    hook.symlink_to("/bin/false") if fault == "refused" else origin.path.rename(away)
    assert desk.box.json("review", *flags, "--push", code=2)["pushed"] is False
    hook.unlink() if fault == "refused" else away.rename(origin.path)
    assert desk.tip(target) == commit != origin.tip(target)
    assert desk.box.json("review", *flags, "--push")["pushed"] and origin.tip(target) == commit


def test_a_landing_with_a_push_takes_in_what_the_remote_has_gained(rig):
    origin = Remote(rig.box)
    rig.serve(FIX)
    rig.run()
    commit_file(theirs := origin.clone("theirs"), "theirs", "1")
    theirs.git("push")
    rig.box.cli("review", "fix", "--approve", "--push")
    assert "theirs" in origin.files() and origin.git("show", "main:calc.py") + "\n" == FIXED


def test_a_later_round_and_a_restack_do_not_make_a_dropped_commit_the_plans_own(rig):
    box = rig.box
    secret = commit_file(box, "secrets.env", "KEY=1\n")
    rig.serve(FIX, whole("calc.py", FIXED + "# Adds.\n"))
    rig.run()
    amend_out(box, "secrets.env")
    box.cli("review", "fix", "--needs-work", "Add a comment")
    rig.run()
    assert listed(box, "fix", "--approve") == [secret]
    plan = review_queue(rig.project)[0]
    assert decisions.rebase(rig.project, plan) == "restacked on main"
    assert "secrets.env" not in files(box, "feature/fix")
    assert box.git("rev-list", "--count", "main..feature/fix") == "2"


def test_a_pushed_commit_that_was_reset_out_of_main_does_not_return_unasked(rig):
    secret = commit_file(rig.box, "secrets.env", "KEY=1\n")
    Remote(rig.box)
    rig.box.git("reset", "--hard", "HEAD~")
    rig.serve(FIX)
    rig.run()
    assert listed(rig.box, "fix", "--approve") == [secret]
    rig.box.git("push", "--force", "origin", "main")
    rig.box.cli("review", "fix", "--rebase")
    rig.box.cli("review", "fix", "--approve")
    assert "secrets.env" not in files(rig.box, "main")


def test_a_teammates_edit_of_the_plan_is_named(rig):
    rig.box.commit()
    theirs = Remote(rig.box).clone("theirs")
    rig.serve(FIX)
    rig.run()
    plan = ".plans/bugs/fix.md"
    commit_file(theirs, plan, (theirs.root / plan).read_text() + "- None is handled.\n")
    theirs.git("push")
    said = rig.box.cli("review", "fix", "--approve", "--push", code=2).stderr
    assert f"origin/main has edited {plan}" in said


def test_no_commit_names_a_private_plan(desk):
    desk.plan(rel="bugs/layoffs.local.md")
    desk.serve(FIX)
    desk.run("bugs/layoffs.local.md")
    desk.commit_on("dev", {"other": "1"})
    desk.approve("layoffs")
    assert desk.box.git("log", "--merges", "dev") and "layoffs" not in desk.box.git("log", "dev")
