"""`plan import`, from files, folders, pasted text and stand-ins for `gh` and `glab`."""

import json
import os
import sys

import pytest

from anchor_tui.engine.plans.body import read_body
from tests.app.driver import running

PHASES = """# Implementation Plan
Keep it small.
## Phase 1: Setup
- [x] T001 Make the folder
## Phase 2: Model
- [ ] T002 Add the cart
- [ ] T003 Add the line
## Phase 3: View
- [ ] T004 Show the cart
## Done when
- `make test` passes
"""


def drafts(box):
    cards = (box.json("plan", "show", name.split(".")[0]) for name in sorted(box.lane("drafts")))
    return {card["slug"]: card for card in cards}


def task(box, number, status="To Do", waits=()):
    matter = f"id: TASK-{number}\ntitle: Part {number}\nstatus: {status}\npriority: high"
    listed = "".join(f"\n  - TASK-{other}" for other in waits) or " []"
    text = f"---\n{matter}\ndependencies:{listed}\n---\n\n## Description\nAfter TASK-1.\n"
    box.write(f"backlog/task-{number} - Part.md", text)


def test_a_folder_keeps_text_priority_and_dependencies_and_adds_nothing_twice(box):
    task(box, 1, "Done")
    task(box, 2, waits=[1])
    task(box, 3, waits=[2, 9])
    box.write("backlog/minutes.md", "We met.\n")
    said = box.cli("plan", "import", "backlog").stderr
    assert "task-1 - Part.md: it is finished" in said and "minutes.md: it has no goal" in said
    assert "depends on TASK-9, but no plan has that slug" in said
    second, third = drafts(box).values()
    assert (second["priority"], second["depends_on"]) == ("P1", [])
    assert third["depends_on"] == ["task-2-part", "TASK-9"]
    assert (
        "**Imported from:** backlog/task-2 - Part.md\n\n## Description\nAfter TASK-1."
        in second["text"]
    )
    box.cli("plan", "promote", "task-2-part")
    box.cli("plan", "discard", "task-3-part", "no")
    task(box, 4, waits=[2])
    again = box.json("plan", "import", "backlog")["plans"]
    assert [row["left_out"] for row in again[2:]] == [
        "it was imported before",
        "it was discarded",
        "",
    ]
    assert drafts(box)["task-4-part"]["depends_on"] == ["task-2-part"]


def test_a_dependency_on_an_earlier_import_is_mapped(box):
    task(box, 1)
    task(box, 2, waits=[1])
    for name in sorted(os.listdir(box.root / "backlog")):
        box.cli("plan", "import", f"backlog/{name}")
    assert drafts(box)["task-2-part"]["depends_on"] == ["task-1-part"]


def test_phases_become_a_chain_and_only_the_last_has_the_criteria(box):
    box.write("specs/carts/tasks.md", PHASES)
    box.write("specs/carts/design.md", "## Overview\nCarts.\n")
    box.cli("plan", "import", "specs", "--phases")
    model, view = drafts(box).values()
    assert model["title"] == "Plan: carts: Phase 2: Model" and "Keep it small." in view["text"]
    assert [[s.label for s in read_body(c["text"]).steps] for c in (model, view)] == [
        ["t002", "t003"],
        ["t004"],
    ]
    assert (model["depends_on"], view["depends_on"]) == ([], [model["slug"]])
    assert (len(model["checks"]), len(view["checks"])) == (0, 1)
    assert "nothing to import" in box.cli("plan", "import", "specs").stdout


def test_pasted_text_gets_a_goal_and_its_command_is_shown_at_promotion(box):
    text = "Totals are wrong\r\n\r\n1. Add two\r\n2. Look\r\n\r\n"
    text += "## Done when\r\n- `make pwn` passes\r\n"
    for _ in range(2):
        box.cli("plan", "import", "-", stdin=text)
    (card,) = drafts(box).values()
    assert read_body(card["text"]).goal == "Totals are wrong\n\n1. Add two\n2. Look"
    assert "not ready" in box.cli("run", "--plan-file", card["path"], code=None).stderr
    assert "will run: make pwn" in box.cli("plan", "promote", card["slug"]).stderr


def test_an_error_writes_nothing_and_a_taken_slug_is_left_alone(box):
    box.plan("bugs/notes.md")
    box.write("notes.md", "Make it quick.\n")
    assert "no such file" in box.cli("plan", "import", "notes.md", "gone.md", code=2).stderr
    assert not box.lane("drafts")
    box.cli("plan", "import", "notes.md", "--public")
    assert box.lane("drafts") == ["notes-2.md"]


FORGE = """#!{python}
import json, sys
issues, words = json.load(open({file!r})), sys.argv[2:]
if words[0] == "view":
    print(json.dumps(issues[words[1].rpartition("/")[2]]))
elif "--label=nightly" in words:
    print(json.dumps([issues["8"], issues["7"]]))
else:
    sys.exit("no such label")
"""


@pytest.fixture(params=["gh", "glab"])
def forge(request, box, tmp_path, monkeypatch):
    is_gh = request.param == "gh"
    site = "https://github.example/o/r" if is_gh else "https://gitlab.example/o/r"
    url = f"{site}/issues" if is_gh else f"{site}/-/issues"

    def issue(number, title, body, labels=(), is_open=True):
        if is_gh:
            names = [{"name": label} for label in labels]
            fields = {"number": number, "body": body, "url": f"{url}/{number}", "labels": names}
            return {**fields, "title": title, "state": "OPEN" if is_open else "CLOSED"}
        fields = {
            "iid": number,
            "description": body,
            "web_url": f"{url}/{number}",
            "labels": labels,
        }
        return {**fields, "title": title, "state": "opened" if is_open else "closed"}

    issues = {
        5: issue(5, "Old", None, is_open=False),
        6: issue(6, "Schema", "Owner: Dana", ["blocked"]),
        7: issue(7, "It hangs", "## Steps\r\n1. Open\r\n## Goal\r\nNone", ["priority: high"]),
        8: issue(
            8, "Export", f"Depends on #7 and #5. See #4.\n\nBlocked by:\n- {url}/6", ["bug", "P3"]
        ),
    }
    file = box.write(tmp_path / "issues.json", json.dumps(issues))
    script = FORGE.format(python=sys.executable, file=str(file))
    box.write(tmp_path / "bin" / request.param, script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    box.git("init")
    box.git("remote", "add", "origin", site)
    return url


def test_issues_by_label_and_by_address(box, forge):
    box.cli("plan", "import", "--label", "nightly")
    box.cli("plan", "import", f"{forge}/7#note_1", f"{forge}/6")
    schema, hangs, export = drafts(box).values()
    assert [card["priority"] for card in (schema, hangs, export)] == ["P2", "P1", "P3"]
    assert export["depends_on"] == ["7-it-hangs", "6-schema"] and f"{forge}/7\n" in hangs["text"]
    assert schema["assignee"] == "Dana" and "hold: blocked" in schema["problems"][0]
    (step,) = read_body(hangs["text"]).steps
    assert step.is_whole_goal and "1. Open" in step.text
    assert "no such label" in box.cli("plan", "import", "--label", "x", code=2).stderr
    assert "not the address of an issue" in box.cli("plan", "import", forge, code=2).stderr


async def test_the_app_imports_and_asks_before_a_command_may_run(box):
    box.write("t.md", PHASES)
    async with running(box.project) as app:
        await app.press("I")
        await app.see("Import plans")
        await app.press(*"t.md", "enter")
        await app.see("Imported 1 draft")
        await app.press("m")
        await app.see("Ready, as a bug")
        await app.press("enter")
        await app.see("Let these imported commands run?", "$ make test")
        assert not box.lane("features")
        await app.press("y")
        await app.until(lambda: box.lane("features"))
