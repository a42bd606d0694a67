"""Grading a branch that no run made, and what the review shows of the proof."""

from tests.app.driver import running
from tests.support.desk import FIXED
from tests.support.rig import BUGGY, CHECK, FIX, FOOTER, whole
from tests.support.shop import kinds, with_each_runner


def test_check_grades_a_branch_and_neither_merges_nor_moves_it(desk):
    commit = desk.hand_in()
    assert desk.evidence().grade == "unchecked"
    shown = desk.box.json("review", "fix", "--check")
    assert (shown["grade"], shown["commit"], shown["proved_by"]) == ("verified", commit, [CHECK])
    assert desk.tip() == desk.base and desk.box.lane("review-needed") == ["fix.md"]
    desk.commit_on("feature/fix", {"calc.py": BUGGY + "# back\n"})
    assert desk.evidence().grade == "unchecked"
    assert desk.box.json("review", "fix", "--check", code=5)["grade"] == "unchecked"


@with_each_runner
def test_a_branch_made_by_hand_is_graded_like_a_run(shop, suite):
    shop.stock(suite)
    shop.plan(("Fix add", "", suite.command))
    shop.hand_in({suite.source: suite.commented, suite.tests: suite.passing})
    shown = shop.box.json("review", "fix", "--check")
    assert shown["grade"] == "checks-pass" and "old-tests-fail" in kinds(shown)


def test_check_runs_setup_on_the_base_and_not_on_the_unapproved_branch(desk):
    desk.settings(setup="grep -q 'a - b' calc.py")
    desk.hand_in()
    assert desk.box.json("review", "fix", "--check")["verified"]


def test_a_check_that_rewrites_the_branch_leaves_it_unchecked(desk):
    desk.plan(check=f"{CHECK} && echo >> other.py")
    desk.hand_in()
    shown = desk.box.json("review", "fix", "--check")
    assert shown["grade"] == "unchecked" and "rewrote other.py" in shown["unchecked"][0]


def test_with_no_command_check_says_where_to_put_one(desk):
    desk.plan(check=None)
    desk.hand_in()
    assert "Done when" in desk.box.cli("review", "fix", "--check", code=2).stderr


def test_a_landing_grades_a_branch_that_was_never_checked(desk):
    desk.hand_in()
    assert desk.box.json("review", "fix", "--approve")["verified"]


async def test_a_key_checks_the_branch(desk):
    desk.hand_in()
    async with running(desk.project) as app:
        await app.see("? unchecked")
        await app.press("3")
        await app.see("? Unchecked", "r runs them")
        await app.press("r")
        await app.see("✓ Verified", "before: failed with exit code 1", "after: passed")
        await app.press("1")
        await app.see("✓ verified")


@with_each_runner
def test_the_reviewer_and_the_critic_get_the_proof_and_the_closing_words(shop, suite):
    shop.stock(suite)
    shop.plan(("Fix add", "", suite.command))
    reply = shop.reply({suite.source: suite.fixed}) + "\nNote that sub is still wrong.\n"
    server = shop.serve(reply, "Verdict: ACCEPT", critic=True)
    shop.run()
    shop.box.cli("review", "fix", "--critic")
    shown = shop.box.cli("review", "fix").stdout
    for text in (shown, server.requests[1].prompt, server.requests[2].prompt):
        assert "Note that sub is still wrong." in text
        assert "before: failed with exit code 1 (1 failed, 1 passed)" in text
    assert "a + b" not in shown


def test_a_step_that_no_check_proved_is_a_concern(desk):
    desk.plan(("Fix add", "calc.py", CHECK), ("Write notes", "notes.md", "true"))
    desk.serve(FIX, whole("notes.md", "Notes\n"))
    report = desk.run()
    assert report["verified"]
    assert report["concerns"] == [
        {"kind": "unproved-step", "text": "no check of its own proves step 2"}
    ]


@with_each_runner
def test_a_round_of_notes_is_proved_only_by_a_test_that_failed_before_it(shop, suite):
    shop.stock(suite)
    shop.answer({suite.source: suite.fixed}, suite.command)

    def another_round(*edits):
        shop.box.cli("review", "fix", "--needs-work", f"Go on, with {len(edits)} files")
        shop.serve("".join(whole(path, text, footer="") for path, text in edits) + FOOTER)
        assert shop.run()["verified"]
        return [
            c["text"] for c in shop.box.json("review", "fix")["concerns"] if "round" in c["text"]
        ]

    tests = suite.failing + suite.test("zero", "calc.sub(1, 2) == 0")
    code = suite.fixed.replace("a - b", "(a - b) * (a > b)")
    assert another_round((suite.source, code), (suite.tests, tests)) == []
    assert another_round(("notes.md", FIXED)) == ["no check proves round 2 of the review notes"]
