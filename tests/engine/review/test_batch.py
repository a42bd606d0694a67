"""Several plans approved together."""

import json

import pytest

from tests.support.chains import CHAIN, DIAMOND, night, stock
from tests.support.desk import FIXED

SLUGS = ["p0", "p1", "p2", "p3"]


@pytest.fixture
def suite_runs(desk, unconfined, tmp_path):
    """Four deliveries, and a suite that fails on a file named `bad`. Returns its count of runs."""
    log = tmp_path / "suite-runs"
    desk.settings(test=f"echo >> {log}; test ! -e bad")
    for slug in SLUGS:
        desk.plan(("Add", f"{slug}.txt", f"test -f {slug}.txt"), rel=f"bugs/{slug}.md")
        desk.hand_in({f"{slug}.txt": "text\n"}, f"{slug}.md")
    return lambda: len(log.read_text())


def approve(desk, *arguments, code=0):
    rows = json.loads(desk.box.cli("review", *arguments, "--approve", "--json", code=code).stdout)
    return {row["slug"]: row for row in rows["plans"]}


def outcomes(rows):
    return {slug: row["outcome"] for slug, row in rows.items()}


def test_they_land_in_the_order_given_on_one_run_of_the_suite(desk, suite_runs):
    order = ["p2", "p0", "p3", "p1"]
    rows = approve(desk, *order)
    assert outcomes(rows) == dict.fromkeys(order, "merged") and suite_runs() == 1
    line = desk.box.git("rev-list", "--first-parent", "--reverse", "main..dev").split()
    assert line == [rows[slug]["commit"] for slug in order]
    assert desk.box.lane("completed") == [f"{slug}.md" for slug in SLUGS]
    assert set(outcomes(approve(desk, *order)).values()) == {"already-merged"}


@pytest.mark.parametrize("change", [{"bad": ""}, {"p1.txt": None, "else.txt": ""}])
def test_a_plan_that_fails_the_suite_or_its_own_check_is_left_out(desk, suite_runs, change):
    desk.commit_on("feature/p1", change)
    rows = approve(desk, *SLUGS, code=5)
    assert outcomes(rows) == dict.fromkeys(SLUGS, "merged") | {"p1": "landing-failed"}
    assert desk.delivered("dev") == ["p0.txt", "p2.txt", "p3.txt"]
    assert desk.box.lane("review-needed") == ["p1.md"]
    assert desk.evidence("p1").failure.kind == "check"


def test_a_conflict_leaves_out_one_plan_and_the_others_still_share_a_check(desk, suite_runs):
    desk.commit_on("feature/p2", {"p0.txt": "other\n"})
    rows = approve(desk, *SLUGS, code=5)
    assert rows["p2"]["failure"]["files"] == ["p0.txt"] and suite_runs() == 1
    assert desk.box.lane("completed") == ["p0.md", "p1.md", "p3.md"]
    assert desk.evidence("p2").failure.onto == desk.tip()


def test_a_conflict_with_a_plan_that_is_left_out_does_not_count(desk, suite_runs):
    desk.commit_on("feature/p0", {"bad": "", "p2.txt": "other\n"})
    assert approve(desk, *SLUGS, code=5)["p2"]["outcome"] == "merged"


def test_doubts_about_any_plan_are_confirmed_before_one_lands(desk, suite_runs):
    with (desk.box.plans / "review-needed/p3.md").open("a") as plan:
        plan.write("\n## Handoff\nhold\n")
    refused = json.loads(desk.box.cli("review", *SLUGS, "--approve", "--json", code=2).stdout)
    assert refused["reasons"] == ["p3: its handoff says to hold it"] and desk.tip() == desk.base
    assert len(approve(desk, *SLUGS, "--yes")) == 4


def test_a_branch_that_moved_after_its_delivery_stays_out_with_its_dependents(rig):
    stock(rig, {"a": "", "b": "a", "x": "", "y": ""})
    night(rig)
    tree = rig.box.git("rev-parse", "feature/a^{tree}")
    moved = rig.box.git("commit-tree", "-p", "feature/a", "-m", "Unseen", tree)
    rig.box.git("branch", "-f", "feature/a", moved)
    rows = approve(rig, "b", "a", "x", "y", code=2)
    assert outcomes(rows) == {"a": "branch-moved", "b": "refused", "x": "merged", "y": "merged"}
    assert rig.delivered("dev") == ["x.txt", "y.txt"]


@pytest.mark.parametrize("flags", [(), ("--squash",)])
def test_a_whole_stack_lands_from_the_bottom_up(rig, flags):
    stock(rig, DIAMOND | {"apart": ""})
    night(rig)
    done = rig.box.cli("review", "left", "--stack", "--approve", *flags)
    assert "4 plans together" in done.stderr and "one by one" not in done.stderr
    assert [line.split(":")[0] for line in done.stdout.splitlines()][::3] == ["top", "foot"]
    assert rig.delivered("dev") == sorted(f"{slug}.txt" for slug in DIAMOND)
    if flags:
        names = rig.box.git("log", "--format=", "--name-only", "main..dev").split()
        assert len(names) == len(rig.box.git("rev-list", "main..dev").split()) == 4


def test_a_squashed_stack_lands_one_by_one_up_to_the_link_that_fails(rig):
    stock(rig, CHAIN)
    night(rig)
    rig.settings(test="test ! -e c.txt", squash=True)
    rows = approve(rig, *CHAIN, code=2)
    assert [row["outcome"] for row in rows.values()] == ["merged"] * 2 + ["refused"] * 3
    assert rig.delivered("dev") == ["a.txt", "b.txt"]
    assert "depends on c, which was left out" in rows["d"]["error"]


def test_a_plan_that_undoes_another_ones_fix_is_not_excused_by_the_old_failure(desk):
    test = "import calc, other, unittest\nclass T(unittest.TestCase):\n"
    test += "    def test_add(self): self.assertEqual(calc.add(1, 2), 3 * other.KEEP)\n"
    test += "    def test_more(self): pass\n"
    desk.commit_on("dev", {"test_calc.py": test})
    desk.settings(test="python3 -m unittest")
    desk.plan(("Fix add", "calc.py", None))
    desk.plan(("Keep two", "other.py", None), rel="bugs/two.md")
    desk.hand_in({"calc.py": FIXED})
    desk.hand_in({"other.py": "KEEP = 2\n"}, "two.md")
    assert desk.box.json("review", "fix", "--check")["verified"]
    rows = approve(desk, "fix", "two", code=5)
    assert outcomes(rows) == {"fix": "merged", "two": "landing-failed"}


@pytest.mark.parametrize(
    "flags", [("--defer", "x"), ("--approve", "--message", "x"), ("--approve", "--commit", "dev")]
)
def test_what_is_for_one_plan_is_refused_for_several(desk, suite_runs, flags):
    desk.box.cli("review", "p0", "p1", *flags, code=2)
    assert len(desk.box.lane("review-needed")) == 4
