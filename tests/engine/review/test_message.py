"""What a landing writes in the trunk's history."""

import pytest

from anchor_tui.engine.plans.trailers import digest, read_trailers
from anchor_tui.engine.runs.subject import subject_from_files
from tests.support.desk import FIXED
from tests.support.rig import FIX, table, whole

TWO_STEPS = [("Fix add", "calc.py", "grep -q + calc.py"), ("Keep two", "other.py", None)]
SECOND = whole("other.py", "KEEP = 2\n")


def log(desk, shape="%s"):
    return desk.box.git("log", "--topo-order", f"--format={shape}", f"{desk.base}..dev")


@pytest.mark.parametrize("by", ["flag", "setting", "earlier"])
def test_a_squash_is_one_commit_with_every_step_in_gits_trailers(desk, by):
    desk.plan(*TWO_STEPS)
    desk.serve(FIX, SECOND, tools=False)
    desk.run()
    steps = read_trailers(desk.box.git("log", "--reverse", "--format=%B", "dev..feature/fix"))
    tip, title = desk.tip("feature/fix"), desk.find().label
    if by == "setting":
        desk.settings(squash=True)
    elif by == "earlier":
        assert desk.box.json("review", "fix", "--squash")["landing"]["way"] == "squash"
    desk.box.cli("review", "fix", "--approve", *(["--squash"] if by == "flag" else []))
    assert log(desk) == title and desk.tip("feature/fix") == tip
    assert log(desk, "%b").startswith("- Fix add\n- Keep two\n")
    assert read_trailers(log(desk, "%(trailers)")) == steps and len(steps) == 2
    assert desk.box.git("diff", "dev", tip) == ""
    assert [row["branch"] for row in desk.box.json("merges")] == ["dev"]


def test_no_squash_overrules_the_setting(desk):
    commit = desk.hand_in()
    desk.settings(squash=True)
    desk.box.cli("review", "fix", "--approve", "--no-squash")
    assert desk.tip() == commit


def test_a_message_rewords_a_lone_commit_and_keeps_its_author(desk, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("GIT_AUTHOR_NAME", "Outside Agent")
        desk.hand_in()
    desk.commit_on("dev", {"new.py": ""})
    message = "Add, don't $(subtract)\r\n\r\n# Why\r\n\r\nFixes: 12"
    desk.box.cli("review", "fix", "--approve", "--message", message)
    assert log(desk).split("\n") == ["Add, don't $(subtract)", "Work on dev"]
    shown = desk.box.git("log", "-1", "--format=%an|%b|%(trailers)", "dev")
    trailers = f"Fixes: 12\nAnchor-Plan: {digest('fix')}"
    assert shown == f"Outside Agent|# Why\n\n{trailers}\n|{trailers}"


def test_a_message_for_several_commits_goes_on_a_merge(desk):
    desk.hand_in()
    tip = desk.commit_on("feature/fix", {"new.py": ""})
    desk.box.cli("review", "fix", "--message", "Mend the sum")
    assert "Mend the sum" in desk.box.cli("review", "fix").stdout
    desk.approve()
    assert log(desk).startswith("Mend the sum\n") and desk.tip("dev^2") == tip


def test_a_message_does_not_pass_to_other_work_under_the_same_name(desk):
    desk.hand_in()
    desk.box.cli("review", "fix", "--message", "For the first try")
    desk.box.git("branch", "-D", "feature/fix")
    desk.commit_on("feature/fix", {"calc.py": FIXED + "# again\n"})
    assert desk.box.json("review", "fix")["landing"]["way"] == "fast-forward"


def test_an_empty_message_restores_ours_and_a_huge_one_is_refused(desk):
    desk.hand_in()
    desk.box.cli("review", "fix", "--message", "Mine")
    assert "8,000" in desk.box.cli("review", "fix", "--message", "x" * 8001, code=2).stderr
    assert desk.box.json("review", "fix")["landing"]["message"] == "Mine"
    assert not desk.box.json("review", "fix", "--message", " ")["landing"]["is_edited"]


def test_a_hook_that_refuses_a_persons_message_does_not_get_another_one(desk):
    desk.hand_in()
    desk.hook("commit-msg", 'head -1 "$1" | grep -q "^Work on\\|^fix: "')
    refused = desk.box.cli("review", "fix", "--approve", "--message", "Mend it", code=5)
    assert "refused the message" in refused.stderr and desk.tip() == desk.base
    desk.box.cli("review", "fix", "--approve", "--message", "fix: mend it")
    assert log(desk) == "fix: mend it"


def test_a_hook_that_refuses_the_title_gets_a_commits_subject_and_judges_the_files(desk):
    desk.hand_in()
    desk.commit_on("feature/fix", {"secret": ""})
    desk.hook("commit-msg", 'head -1 "$1" | grep -q "^Work on"')
    desk.hook("pre-commit", "test ! -e secret")
    assert "pre-commit" in desk.box.cli("review", "fix", "--approve", "--squash", code=5).stderr
    (desk.box.root / ".git/hooks/pre-commit").rename(saved := desk.box.root / ".git/saved")
    desk.commit_on("feature/fix", {"secret": None})
    saved.rename(desk.box.root / ".git/hooks/pre-commit")
    desk.approve()
    assert log(desk) == "Work on feature/fix"


@pytest.mark.parametrize("flags", [(), ("--squash",)])
def test_neither_bookkeeping_nor_a_private_plan_reaches_a_subject(desk, flags):
    (desk.box.plans / "bugs/fix.md").unlink()
    desk.plan(rel="bugs/acme-deal.local.md", title="Please Acme before Friday")
    again = whole("calc.py", FIXED.replace("b\n", "b + 0\n"), "Addressed the review notes.\n")
    desk.serve(whole("calc.py", FIXED, "Subject: Sum both arguments\n"), again, tools=False)
    desk.run("bugs/acme-deal.local.md")
    desk.box.cli("review", "acme-deal", "--needs-work", "Add nothing too")
    desk.run("bugs/acme-deal.local.md")
    desk.commit_on("dev", {"new.py": ""})
    desk.box.cli("review", "acme-deal", "--approve", *flags)
    history = log(desk, "%B")
    assert log(desk).split("\n")[0].endswith("Sum both arguments")
    assert "Change add in calc.py" in history
    assert "acme" not in history.lower() and "review" not in history.lower()


def test_a_public_round_that_describes_nothing_is_named_after_its_change(desk):
    desk.serve(FIX, whole("calc.py", FIXED.replace("b\n", "b + 0\n")), tools=False)
    desk.run()
    desk.box.cli("review", "fix", "--needs-work", "Add nothing too")
    desk.run()
    desk.approve()
    assert log(desk).split("\n") == ["Change add in calc.py", "Fix add"]


@pytest.mark.parametrize(
    ("hunk", "subject"),
    [
        ("@@ -5 +5 @@ class Cart:\n     def total(self):\n-        a\n+        b", "total in m.py"),
        ("@@ -5 +5 @@ def total():\n     a\n \n-RATE = 1\n+RATE = 2", "m.py"),
        ("@@ -0,0 +1 @@\n+export function tax() {\n+  a\n+}", "tax in m.py"),
    ],
)
def test_a_subject_from_the_diff_names_only_the_function_that_changed(hunk, subject):
    assert subject_from_files(["m.py"], f"diff --git a/m.py b/m.py\n{hunk}") == f"Change {subject}"


@pytest.mark.parametrize(
    ("task", "subject"), [("Mend add", "Mend add"), ("Mend add, " * 9, "Sum two numbers")]
)
def test_a_lone_task_that_is_too_long_gives_way_to_the_title(rig, task, subject):
    rig.box.plan("bugs/fix.md", title="Sum two numbers", steps=table((task, "calc.py", "true")))
    rig.serve(FIX)
    rig.run()
    assert rig.box.git("log", "-1", "--format=%s", "feature/fix") == subject
