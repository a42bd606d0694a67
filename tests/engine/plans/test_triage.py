import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.claims import admit
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.fields import read_preferred
from anchor_tui.engine.plans.fit import describe_worker, effort_advice, fit
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import Triage
from tests.support.projects import ScratchProject


def reasons(box):
    return {one.plan.rel: one.reason for one in Triage(Snapshot(box.project)).ready()}


@pytest.mark.parametrize(
    ("listed", "tier", "model", "verdict"),
    [
        ("", "small", None, "unknown"),
        ("coding-agent", "small", None, "unknown"),
        ("mid", "executor-heavy", None, "good"),
        ("small, reasoner", "mid", None, "unknown"),
        ("small, mid", "frontier", None, "overqualified"),
        ("mid or higher", "frontier", None, "good"),
        ("frontier, Qwen3 32B", "small", "Qwen/Qwen3-32B-FP8", "good"),
        ("frontier, Qwen3 32B", "small", "Qwen/Qwen3-4B", "underqualified"),
        ("Qwen3 32B, reasoner", "small", "Qwen3 4B", "underqualified"),
        ("Claude Opus, frontier", "small", "claude-haiku", "underqualified"),
        ("Claude Opus, frontier", "mid", "opus", "good"),
        ("Mistral Small, mid", "small", None, "underqualified"),
    ],
)
def test_fit(listed, tier, model, verdict):
    assert fit(describe_worker(tier, model), *read_preferred(listed)[:2]) == verdict


@pytest.mark.parametrize(
    ("model", "effort", "tier"),
    [
        ("grok", None, "mid"),
        ("x-ai/grok-4", "Medium", "reasoner"),
        ("Grok 4.6", "very_high", "frontier"),
        ("grok-4.5", "max", "reasoner"),
        ("grok-4-fast", "high", "small"),
        ("grok-3", "high", "small"),
    ],
)
def test_effort_sets_the_tier_of_grok(model, effort, tier):
    assert describe_worker("small", model, effort).tier == tier


@pytest.mark.parametrize(
    ("effort", "tiers", "verdict", "suggested"),
    [
        (None, (), "unknown", "low"),
        ("none", ("small",), "ok", "low"),
        ("high", ("small", "mid"), "wasteful", "low"),
        ("medium", ("mid", "reasoner"), "underpowered", "high"),
        ("xhigh", ("frontier",), "ok", "high"),
    ],
)
def test_effort_advice(effort, tiers, verdict, suggested):
    assert effort_advice(effort, tiers)[:2] == (verdict, suggested)


def test_order(box):
    box.plan("bugs/a.md", priority="P3")
    box.plan("features/b.md", priority="P1", value="low")
    box.plan("features/c.md", value="high")
    box.plan("features/z.md", age=100)
    box.plan("features/d.md")
    assert [rel[-4] for rel in reasons(box)] == list("abczd")


def test_a_plan_waits_for_all_of_its_dependencies(box):
    box.plan("completed/2026-01-02-A.local.md")
    waited_on = box.plan("review-needed/b.md")
    box.plan("bugs/c.md", depends_on="a, b")
    assert reasons(box) == {"bugs/c.md": "deps UNMET: b"}
    waited_on.rename(box.plans / "completed/b.md")
    assert reasons(box) == {"bugs/c.md": "unknown (Preferred: (none))"}
    box.plan("drafts/a.md")
    assert reasons(box) == {"bugs/c.md": "deps UNMET: a"}


def test_history_meets_a_dependency_by_its_exact_slug(box):
    gone = [box.plan("completed/fix-login.md"), box.plan("completed/2026-01-02-café.md")]
    box.commit()
    for file in gone:
        file.unlink()
    box.plan("bugs/c.md", depends_on="login, café, fix-login")
    box.commit()
    assert reasons(box) == {"bugs/c.md": "deps UNMET: login"}


def test_cycles_and_mistyped_slugs_are_named_on_the_card(box):
    for slug, waits_on in {"a": "b", "b": "a", "c": "c", "d": "typo", "e": "a"}.items():
        box.plan(f"bugs/{slug}.md", depends_on=waits_on)
    board = Board(Snapshot(box.project))
    assert {plan.slug: board.card(plan).obstacle for plan in board.columns["Ready"]} == {
        "a": "dependency cycle: a → b → a",
        "b": "dependency cycle: b → a → b",
        "c": "dependency cycle: c → c",
        "d": "depends on typo, but no plan has that slug",
        "e": "waits on a",
    }


@given(graph=st.dictionaries(st.sampled_from("abcdef"), st.sets(st.sampled_from("abcdef"))))
def test_named_cycles_are_real_and_no_other_is_left(tmp_path_factory, graph):
    box = ScratchProject(tmp_path_factory.mktemp("graph"))
    for slug, waits_on in graph.items():
        box.plan(f"bugs/{slug}.md", depends_on=", ".join(sorted(waits_on)))
    snapshot = Snapshot(box.project)
    dependencies = Dependencies(snapshot)
    left = set(graph)
    for plan in snapshot.plans():
        if cycle := dependencies.cycle(plan):
            ring = cycle.split(" → ")
            assert all(ring[i + 1] in graph[ring[i]] for i in range(len(ring) - 1))
            left.remove(plan.slug)
    while free := {slug for slug in left if not graph[slug] & left}:
        left -= free
    assert not left


def test_a_long_ring_is_named_briefly(box):
    for number in range(1500):
        box.plan(f"bugs/p{number}.md", depends_on=f"p{(number + 1) % 1500}")
    assert reasons(box)["bugs/p0.md"].endswith("p7 → … → p0)")


def test_copies_of_one_slug_are_all_shown_and_held(box):
    for rel in ("bugs/x.md", "features/x.md", "features/x.local.md", "bugs/y.md", "completed/y.md"):
        box.plan(rel)
    held = reasons(box)
    assert len(held) == 4
    assert all(reason.startswith("held: the same slug is also at") for reason in held.values())
    with pytest.raises(AnchorError, match="ambiguous"):
        Snapshot(box.project).resolve("x")


def test_naming_a_plan_overrides_fit_but_not_assignee_or_dependencies(box):
    box.plan("bugs/hard.md", preferred_models="frontier")
    box.plan("bugs/hers.md", assignee="alice")
    box.plan("bugs/later.md", depends_on="hard")
    snapshot = Snapshot(box.project)
    admit(snapshot, snapshot.resolve("hard"))
    for slug, override in (("hers", "allow_assigned"), ("later", "allow_unmet")):
        with pytest.raises(Unavailable):
            admit(snapshot, snapshot.resolve(slug))
        admit(snapshot, snapshot.resolve(slug), **{override: True})


def test_a_worker_that_loses_every_race_looks_again(box):
    box.plan("bugs/a.md")
    triage = Triage(Snapshot(box.project))
    assert len(list(triage.takeable())) == 1
    Mover(box.project, "rival").take("bugs/a.md")
    box.plan("bugs/b.md")
    taken = triage.take_first(lambda choice: Mover(box.project, "me").take(choice.plan.rel))
    assert taken == "in-progress/b.md"
