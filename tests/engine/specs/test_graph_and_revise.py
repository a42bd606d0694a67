from anchor_tui.engine.plans.dependencies import dependency_graph
from anchor_tui.engine.plans.scan import Snapshot
from tests.app.driver import SMALL, Driver, make_app, running
from tests.support.projects import plan_text
from tests.support.server import ModelServer

LINKS = {
    "schema": "old",
    "api": "schema",
    "guide": "schema",
    "screenshots": "guide",
    "checkout": "api, guide",
    "launch": "checkout",
    "lost": "ghost",
    "egg": "hen",
    "hen": "egg",
    "omelette": "egg",
    "alone": "none",
}


def linked(box):
    box.plan("completed/old.md")
    for age, (slug, needs) in enumerate(LINKS.items()):
        box.plan(f"drafts/{slug}.md", title=slug.title(), depends_on=needs, age=100 - age)


def test_the_graph_names_its_critical_path_and_its_faults(box):
    linked(box)
    graph = box.json("plan", "graph")
    assert graph["critical_path"] == ["schema", "api", "checkout", "launch"]
    problems = {p["slug"]: p["problem"] for p in graph["plans"] if p["problem"]}
    assert set(problems) == {"lost", "egg", "hen", "omelette"} and graph["independent"] == 1
    assert "├─○ guide" in box.cli("plan", "graph").stdout


def test_a_long_chain_is_drawn_flat(box):
    for number in range(1200):
        box.plan(f"drafts/p{number}.md", depends_on=f"p{number - 1}" if number else "none")
    graph = dependency_graph(Snapshot(box.project))
    assert len(graph.critical_path) == 1200 and {len(n.branch) for n in graph.nodes} == {2}


def test_several_are_promoted_or_none(box):
    linked(box)
    box.cli("plan", "promote", "api", "old", code=2)
    moved = box.json("plan", "promote", "api", "hen")
    assert [plan["rel"] for plan in moved] == ["features/api.md", "features/hen.md"]


def test_apply_writes_the_diff_that_was_shown_and_keeps_line_ends(box):
    file = box.plan("drafts/a.md", plan_text().replace("\n", "\r\n"))
    with ModelServer([plan_text(goal="Better."), plan_text(goal="Other.")]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(tier="frontier"))
        assert "+Better." in box.cli("plan", "revise", "a", "improve").stdout
        assert b"Better" not in file.read_bytes()
        assert box.json("plan", "revise", "a", "improve", "--apply")["applied"]
    assert file.read_bytes() == plan_text(goal="Better.").replace("\n", "\r\n").encode()


async def test_marked_drafts_are_promoted_and_undone_together(box):
    linked(box)
    async with running(box.project, SMALL) as app:
        await app.press("w")
        await app.see("Critical path, 4 plans")
        await app.press("enter")
        await app.on("drafts/schema.md")
        await app.press("space", "space")
        await app.see("2 marked", "■ Schema")
        await app.press("m")
        await app.see("Move 2 plans to")
        await app.press("enter")
        await app.see("Moved 2 plans to Ready")
        assert box.lane("features") == ["api.md", "schema.md"]
        await app.press("u")
        await app.see("Undone")
        assert box.lane("features") == [] and "marked" not in app.text


async def test_a_revision_is_accepted_unless_the_draft_changed(box):
    file = box.plan("drafts/a.md")
    with ModelServer([plan_text(goal="Better.", depends_on="a, ghost")]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(tier="frontier"))
        async with running(box.project, SMALL) as app:
            await app.press("h")
            for meanwhile, outcome in (("Mine.", "has changed"), ("", "Revised “A plan”")):
                await app.press("R")
                await app.see("What should change?")
                await app.answer("improve")
                await app.see("+Better.")
                if meanwhile:
                    box.plan("drafts/a.md", goal=meanwhile)
                await app.press("y")
                await app.see(outcome)
                assert (meanwhile or "Better.") in file.read_text()
    assert "ghost" not in file.read_text()


def test_the_look_of_the_graph(box, snap_compare):
    async def open_graph(pilot):
        await pilot.press("w")
        await Driver(pilot).see("omelette", "Waits on: nothing")

    linked(box)
    assert snap_compare(make_app(box.project), terminal_size=SMALL, run_before=open_graph)


async def test_the_app_splits_a_spec(box):
    box.write("spec.md", "People log in.")
    with ModelServer(['["Auth"]', plan_text("Plan: Login")]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(tier="frontier"))
        async with running(box.project, SMALL) as app:
            await app.press("S")
            await app.see("Split a spec")
            await app.answer("spec.md")
            await app.on("drafts/login.local.md")
