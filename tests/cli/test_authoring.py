"""`init` and `plan`."""

import pytest

from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.lanes import LANES
from tests.support.trees import contents


def test_init_sets_up_a_project_once(box):
    folder = box.root / "new one"
    assert ".anchor/endpoints.yaml" in box.json("init", folder)["added"]
    assert all((folder / ".plans" / lane).is_dir() for lane in LANES)
    box.cli("check", folder)
    before = contents(folder)
    assert "nothing was changed" in box.cli("init", cwd=folder).stdout
    assert contents(folder) == before


def test_init_adopts_a_project_without_rewriting_it(box):
    box.plan("bugs/a.md")
    for path in (".plans/README.md", ".plans/.gitignore", ".anchor/endpoints.yaml", ".gitignore"):
        box.write(path, "# theirs\r\n")
    box.commit()
    box.cli("init")
    box.cli("work")
    box.cli("work", "--slug", "a", "--return-ready")
    assert box.git("diff", "--stat") == ""


@pytest.mark.parametrize("rel", ["flat.md", "2026/q1/nested.md"])
def test_a_foreign_layout_is_named_and_left_alone(box, rel):
    box.plan(rel)
    before = contents(box.root)
    assert rel in box.cli("init", code=2).stderr
    assert rel in box.cli("plan", "new", "A plan", code=2).stderr
    assert rel in box.cli("--once").stderr
    assert contents(box.root) == before


def test_init_refuses_a_file_named_plans(box):
    box.write("other/.plans", "notes")
    assert ".plans: not a folder" in box.cli("init", "other", code=2).stderr
    assert contents(box.root) == {"other/.plans": b"notes"}


def test_a_new_plan_reads_back_as_it_was_given(box):
    title, check = "Fix a | b <!-- now", "grep -E 'a|b' `ls` | wc -l"
    flags = ["--priority", "p1", "--depends-on", "x", "--touches", "a b.py", "--verify", check]
    assert box.json("plan", "new", title, *flags)["rel"] == "drafts/fix-a-b-now.local.md"
    shown = box.json("plan", "show", "fix-a-b-now")
    assert (shown["priority"], shown["depends_on"], shown["preferred"]) == ("P1", ["x"], None)
    [step] = read_body(shown["text"]).steps
    assert (step.check, step.touches) == (check, ("a b.py",))
    assert "no plan has that slug" in box.cli("plan", "promote", "fix-a-b-now").stderr


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["Taken"], "already has"), (["!!"], "cannot name"), (["A", "--preferred", "smal"], "small")],
)
def test_a_refused_plan_leaves_no_file(box, flags, cause):
    box.plan("completed/2026-01-02-taken.md")
    assert cause in box.cli("plan", "new", *flags, code=2).stderr
    assert box.lane("drafts") == []


def test_a_plan_from_draft_to_completed(box):
    box.plan("features/b.md", depends_on="a")
    assert box.cli("plan", "new", "A", "--public").stdout == f"{box.plans}/drafts/a.md\n"
    assert box.json("plan", "promote", "a", "--to", "bugs")["rel"] == "bugs/a.md"
    box.cli("plan", "promote", "a", code=2)
    box.cli("check")
    box.cli("work", "--agent-id", "w")
    assert "owner: w\nunblocks: b\n" in box.cli("plan", "show", "a").stdout
    assert "held by w" in box.cli("plan", "move", "a", "completed", code=2).stderr
    box.cli("plan", "move", "a", "completed", "--force", "--reason", "done by hand")
    assert "done by hand" in (box.plans / "completed/a.md").read_text()
    assert box.json("next")["slug"] == "b"
