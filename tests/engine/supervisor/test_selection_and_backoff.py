"""The scheduling decision and the back-off, without a process or a file."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.fit import Worker
from anchor_tui.engine.scope import matches
from anchor_tui.engine.supervisor.backoff import Backoff, FailedRun
from anchor_tui.engine.supervisor.selection import (
    Candidate,
    Capacity,
    ClaimedPaths,
    Situation,
    decide,
    footprint,
)
from tests.support.projects import plan_text

DESK = Capacity("desk", Worker("mid", "Qwen3-32B"), 4)
TINY = Capacity("tiny", Worker("small"), 1)
BIG = Capacity("big", Worker("reasoner"), 1, usual=False)


def plan(slug, *paths, **more):
    return Candidate(slug, slug, paths or (f"{slug}.py",), **more)


def decided(*plans, running=(), executors=(DESK,), **more):
    decision = decide(Situation(plans, running, executors, **more))
    waiting = {rel: wait.text for rel, wait in decision.waiting.items()}
    reason = decision.reason.text if decision.reason else ""
    return [start.candidate.slug for start in decision.starts], waiting, reason


def overlap(one, other):
    scopes = (read_body(f"## Files in scope\n- `{entry}`\n") for entry in (one, other))
    ours, theirs = map(footprint, scopes)
    taken = ClaimedPaths()
    taken.add("first", ours)
    return bool(taken.rival(theirs))


def test_it_fills_the_seats_in_board_order_and_reads_no_further():
    plans = (plan(f"p{n}") for n in range(100))
    decision = decide(Situation(plans, [plan("old")], (DESK,)))
    assert [start.candidate.slug for start in decision.starts] == [f"p{n}" for n in range(7)]
    assert (decision.reason.text, next(plans).slug) == ("every slot is busy", "p8")
    assert decided(plan("a"), plan("b"), most_runs=1)[0] == ["a"]


def test_a_waiting_plan_keeps_its_files_while_unrelated_ones_pass():
    plans = plan("b", "x.py", "y.py"), plan("c", "y.py"), plan("d")
    starts, waiting, _ = decided(*plans, claimed=[plan("a", "x.py")])
    assert starts == ["d"]
    assert waiting == {"b": "after a: their scopes overlap", "c": "after b: their scopes overlap"}


def test_plans_with_no_scope_wait_for_nothing():
    paths = footprint(read_body(plan_text(steps="1. Fix `process.exit` in calc.py")))
    unscoped = (plan(slug)._replace(footprint=paths) for slug in "ab")
    assert decided(*unscoped, plan("c", "calc.py"), plan("d", "calc.py"))[0] == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("wants", "fleet", "chosen"),
    [
        ({}, (DESK, TINY, BIG), ("desk", "tiny")),
        ({"tiers": ("reasoner",)}, (DESK, TINY, BIG), ("big",)),
        ({"models": ("qwen3 32b",)}, (TINY, DESK), ("desk",)),
        ({"tiers": ("small",)}, (BIG, DESK), ("desk",)),
        ({}, (DESK._replace(down="refused"), TINY), ("tiny",)),
    ],
)
def test_a_plan_goes_to_those_that_fit(wants, fleet, chosen):
    assert decide(Situation([plan("a", **wants)], [], fleet)).starts[0].executors == chosen


def test_a_plan_that_nobody_fits_holds_no_other_back():
    starts, waiting, _ = decided(plan("a", "x.py", tiers=("frontier",)), plan("b", "x.py"))
    assert (starts, waiting) == (["b"], {"a": "no executor fits frontier"})


def test_limits():
    plans = plan("cut", resumes=True), plan("a"), plan("fix", repairs=True)
    assert decided(*plans, in_review=8)[0] == ["cut", "a"]
    assert decided(*plans, in_review=10)[0] == ["cut"]
    assert decided(*plans, broken="red") == (["cut", "fix"], {"a": "red"}, "")
    assert decided(*plans, halt="spent") == ([], {}, "spent")


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("src/", "src/a/b.py", True),
        ("conf.d", "conf.d/*.yaml", True),
        ("./A.py", "a.py", True),
        ("src/a*", "src/*.py", True),
        ("src/a.py", "src/b.py", False),
        ("src/", "src2/a.py", False),
        ("src/*.py", "src/*.md", False),
        ("**/*.py", "docs/a.md", False),
    ],
)
def test_overlap(one, other, expected):
    assert overlap(one, other) == overlap(other, one) == expected


@given(st.data(), st.lists(st.sampled_from(["a", "ab", "src"]), max_size=3))
def test_scopes_that_share_a_file_always_overlap(data, folders):
    names = [*folders, "ab.py"]

    def entry():
        kept = names[: data.draw(st.integers(1, len(names)))]
        forms = (st.sampled_from([n, n, "*", "**", f"{n[0]}*", f"*{n[-1]}"]) for n in kept)
        return "/".join(map(data.draw, forms))

    one, other = entry(), entry()
    if all(matches("/".join(names), [each]) for each in (one, other)):
        assert overlap(one, other)


def test_back_off_doubles_and_spreads_to_all_only_when_plan_after_plan_fails():
    backoff = Backoff()
    for name, began, at in [("a", 0, 1), ("b", 0, 1), ("a", 2, 3)]:
        backoff.add(name, FailedRun("down", 1, at, is_transient=True), began)
    assert backoff.why_plan_waits("a", 0, 4.9) == "backing off after try 2: down"
    assert (
        backoff.why_plan_waits("a", 0, 5)
        == backoff.why_plan_waits("a", 1, 4)
        == backoff.why_all_wait(3)
        == ""
    )
    backoff.add("c", FailedRun("down", 1, 4, is_transient=True), 3)
    assert "run after run" in backoff.why_all_wait(5)
    backoff.clear("d")
    assert backoff.why_all_wait(5) == ""
