import os

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.order import reorder, shift_priority
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import holds


def plan(box, slug):
    return Snapshot(box.project).resolve(slug)


def order(box):
    """The lane's order as Anchor's scripts have it, which must also be ours."""
    plans = Snapshot(box.project).lane("features")

    def as_anchor(one):
        value = ["high", "medium", "low"].index(one.header.value)
        return one.header.priority, value, (box.plans / one.rel).stat().st_mtime, one.name

    assert sorted(plans, key=as_anchor) == plans
    return "".join(one.slug for one in plans)


def test_a_plan_moves_one_place_at_a_time_among_files_with_one_time(box):
    for slug in "abcde":
        os.utime(box.plan(f"features/{slug}.md"), (1.7e9, 1.7e9))
    for step, wanted in [(-1, "abced"), (-1, "abecd"), (-1, "aebcd"), (-1, "eabcd"), (1, "aebcd")]:
        assert reorder(box.project, plan(box, "e"), step).changes == {}
        assert order(box) == wanted
    for _ in range(15):  # Each halves the room between two times.
        for slug, wanted in [("b", "abecd"), ("e", "aebcd")]:
            reorder(box.project, plan(box, slug), -1)
            assert order(box) == wanted
    assert box.json("next")["slug"] == "a"


def test_passing_another_rank_takes_no_more_of_it_than_is_needed(box):
    box.plan("features/a.md", priority="P1", value="high", age=1)
    box.plan("features/b.md", priority="P1", value="low", age=2)
    box.plan("features/c.md", priority="P2", age=3)
    box.plan("bugs/z.md")
    assert reorder(box.project, plan(box, "c"), -1).changes == {"priority": "P1"}
    assert order(box) == "acb"
    assert reorder(box.project, plan(box, "c"), -1).changes == {"value": "high"}
    assert order(box) == "cab"
    at_the_top = reorder(box.project, plan(box, "c"), -1)
    assert (at_the_top.passed, at_the_top.is_beside_other_kind) == (None, True)


def test_priority_is_shifted_from_what_the_file_says_now(box):
    box.plan("features/a.md", priority="P3")
    box.plan("features/b.md", priority="P1")
    stale = [plan(box, "a"), plan(box, "b")]
    shifts = [shift_priority(box.project, stale, -1).changed for _ in range(3)]
    assert [[to for _, to in changed] for changed in shifts] == [["P2"], ["P1"], []]


def test_an_old_copy_that_git_put_back_stays_held(box):
    box.plan("features/a.md", age=9)
    box.plan("features/b.md")
    box.commit()
    Mover(box.project, "me").move_as_person("features/b.md", "blocked")
    (box.plans / "blocked/b.md").unlink()
    box.git("checkout", "--", ".plans/features")
    with pytest.raises(AnchorError, match="old copy"):
        reorder(box.project, plan(box, "b"), -1)
    assert shift_priority(box.project, [plan(box, "b")], -1).refusals
    assert holds(Snapshot(box.project), plan(box, "b"))
