from pathlib import Path

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import edit
from anchor_tui.engine.plans.drafts import Draft
from anchor_tui.engine.plans.edit import add_dependency
from anchor_tui.engine.plans.inbox import unblock
from anchor_tui.engine.plans.parse import read_header
from anchor_tui.engine.plans.scan import take_snapshot

BODY = "\n## Goal\nÉté.  \n\n## Steps\n1. Go"
CASES = sorted((Path(__file__).parent / "cases").glob("*.md"))


@pytest.mark.parametrize(
    ("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r")]
)
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# é\n- **Depends on:** none <!-- x -->\n", "# é\n- **Depends on:** new <!-- x -->\n"),
        ("- **Depends on:** `none`\n", "- **Depends on:** `new`\n"),
        ("Depends on: a (soon), b\n", "Depends on: new, a (soon), b\n"),
        ("- **Depends on:** <!-- x -->\n", "- **Depends on:** new <!-- x -->\n"),
        ("- **Depends on:**\n  - a\n", "- **Depends on:**\n  - new\n  - a\n"),
        ("| Depends on | none |\n", "| Depends on | new |\n"),
        ("---\ndepends_on: [a]\n---\n", "---\ndepends_on: [new, a]\n---\n"),
        ("---\ndepends_on: []\n---\n", "---\ndepends_on: [new]\n---\n"),
        ("---\ndepends_on:\n  - a\n---\n", "---\ndepends_on:\n  - new\n  - a\n---\n"),
        ("## Depends on\n- a\n", "## Depends on\n- a\n- new\n"),
        (
            "<!--\n- **Depends on:** a\n-->\n- **Value:** low\n",
            "<!--\n- **Depends on:** a\n-->\n- **Value:** low\n- **Depends on:** new\n",
        ),
    ],
)
def test_a_dependency_is_added_in_the_plans_own_style(box, encoding, line_end, before, after):
    def saved(head):
        return (head + BODY).replace("\n", line_end).encode(encoding)

    file = box.plan("blocked/a.md", saved(before))
    add_dependency(str(file), "new")
    assert file.read_bytes() == saved(after)


def test_every_readable_way_of_typing_a_plan_takes_a_dependency(box):
    readable = [case for case in CASES if not read_header(str(case), "a").unreadable]
    assert len(readable) > 40
    for case in readable:
        file = box.plan("blocked/a.md", case.read_bytes())
        before = read_header(str(file), "a")
        add_dependency(str(file), "new")
        after = read_header(str(file), "a")
        assert set(after.depends_on) == {*before.depends_on, "new"}, case.name
        assert after._replace(depends_on=before.depends_on) == before, case.name


def test_an_editor_that_saves_meanwhile_wins_and_no_draft_is_left(box, monkeypatch):
    file = box.plan("blocked/a.md")
    plan, candidates = take_snapshot(box.project).resolve("a"), edit._candidates

    def save_first(*arguments):
        file.write_text("saved by an editor")
        return candidates(*arguments)

    monkeypatch.setattr(edit, "_candidates", save_first)
    with pytest.raises(AnchorError, match="being edited"):
        unblock(box.project, plan, Draft("Get keys"))
    assert file.read_text() == "saved by an editor"
    assert box.lane("drafts") == []
