"""The order of the review queue, and its reasons."""

from dataclasses import replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.review.care import care_reason, in_order_of_care
from anchor_tui.engine.review.check import check_branch
from anchor_tui.engine.review.evidence import queue_evidence, review_queue
from anchor_tui.engine.review.probe import probe
from tests.support.desk import FIXED
from tests.support.rig import CHECK


def deliver(desk, name, files, touches="calc.py, other.py, new.py", check=CHECK):
    desk.plan(("Fix add", touches, check), rel=f"bugs/{name}.md")
    desk.hand_in({"calc.py": FIXED, **files}, f"{name}.md")
    check_branch(desk.project, desk.find(name))


def slugs(queue):
    return [plan.slug for plan, _ in in_order_of_care(queue)]


def test_most_care_comes_first_with_its_reason(desk):
    deliver(desk, "small", {})
    deliver(desk, "large", {"other.py": "a\nb\nc\n"})
    deliver(desk, "one", {"other.py": "a\nb\nc\nd\n"})
    deliver(desk, "two", {"other.py": "a\n", "new.py": "b\n"})
    deliver(desk, "strays", {"other.py": "a\n"}, touches="calc.py")
    deliver(desk, "unproved", {}, check="true")
    deliver(desk, "red", {}, check="false")
    for name in ("small", "one", "two", "strays"):
        probe(desk.project, desk.find(name))
    queue = in_order_of_care(queue_evidence(desk.project, review_queue(desk.project)))
    assert [(plan.slug, care_reason(evidence)) for plan, evidence in queue] == [
        ("red", "a check failed"),
        ("unproved", "nothing proves the change"),
        ("strays", "1 unnoticed hunk, outside its scope"),
        ("two", "2 unnoticed hunks"),
        ("one", "1 unnoticed hunk"),
        ("large", "6 lines, nothing stands out"),
        ("small", "2 lines, every hunk noticed"),
    ]


def test_errors_lead_the_unread_follow_and_prerequisites_move_up(desk):
    deliver(desk, "fix", {})
    fine, plan = desk.evidence(), desk.find()
    bad = replace(fine, grade="unchecked")

    def named(slug, *depends_on):
        header = plan.header._replace(depends_on=depends_on)
        return plan._replace(slug=slug, key=slug, header=header)

    error = AnchorError("no\nhistory")
    queue = [(named("a"), None), (named("c"), fine), (named("b"), fine), (named("d"), error)]
    assert slugs(queue) == ["d", "c", "b", "a"]
    assert (care_reason(error), care_reason(None)) == ("no history", "")
    queue += [(named("top"), replace(bad, stands_on=("mid", "landed"))), (named("mid", "b"), fine)]
    assert slugs(queue) == ["d", "b", "mid", "top", "c", "a"]
    assert slugs([(named("x", "y"), bad), (named("y", "x"), fine)]) == ["y", "x"]
    chain = [(named(f"p{n}", f"p{n + 1}"), None) for n in range(2000)]
    assert slugs(chain) == [plan.slug for plan, _ in reversed(chain)]
