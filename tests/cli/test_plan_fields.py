"""`plan set`, `plan list`, and the start of a slug."""

import os
import threading

import pytest

from anchor_tui.engine.plans.leases import locked_tree
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.plans.set_fields import FieldChanges, set_fields
from anchor_tui.engine.plans.triage import LostRace
from tests.support.trees import contents

GOAL = "\n## Goal\nDo it.\n\nValue: 42 is what it prints.\n"


def put(box, rel, text):
    path = box.plans / rel
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def listed(box, *words):
    return [plan["slug"] for plan in box.json("plan", "list", *words)["plans"]]


# In each text, «old→new» marks the only bytes that may change.
EDITS = [
    ("--priority=p1", "# T\n\n- **Priority:** «P3→P1» (a customer waits) <!-- P3 -->\n"),
    ("--priority=P1", "# T\n\n**Priority: «low→P1»**\n"),
    ("--priority=P1", "---\npriority: «3→1» # soon\n---\n# T\n"),
    ("--priority=P1", "# T\n\nPriority: «soon→P1»\n"),
    ("--priority=P1", "# T\n\n- Priority: «P2→P1»«\n- Priority: P3→»\n"),
    ("--priority=P1", "# T\n\n* __Value__: low«→\n* __Priority__: P1»\n"),
    ("--priority=P1", "# T\n\n| Field | Is |\n|---|---|\n| Value | low |«→\n| Priority | P1 |»\n"),
    ("--priority=P1", "---\ntitle: T«→\npriority: P1»\n---\n"),
    ("--priority=P1", "# T«→\n\n- **Priority:** P1»\n\n```\nPriority: P3\n```\n"),
    ("--priority=", "# T\n\n- **Value:** low«\n- **Priority:** P1→»\n"),
    ("--value=high", "# T\n\n**Priority:** P3 · **Value:** «low→high» · **Owner:** ai\n"),
    ("--value=high", "# T«→\n\n- **Value:** high»\n"),
    ("--preferred=mid", "# T\n\n- **Preferred models:**«→ mid» <!-- a tier -->\n"),
    ("--preferred=mid, small", "---\npreferred_models: [«frontier→mid, small»]\n---\n"),
    ("--preferred=mid, small", "---\npreferred_models:\n  - «frontier→mid\n  - small»\n---\n"),
    ("--preferred=mid", "# T\n\n- Preferred models: «small,\n  frontier→mid»\n"),
    ("--assignee=Zoë", "# T\n\nOwner: «bob→Zoë»\n"),
    ("--assignee=@zoe", '---\nowner: «bob→"@zoe"»\n---\n'),
    ("--assignee=ai", "# T\n\n## Owner\n«Bob→ai»\n"),
    ("--assignee=ai", "# T\n\n## Goal\nShip.\nOwner: «Bob→ai»\n"),
    ("--assignee=", "# T\n«\n- **Assignee:** bob\n- **Owner:** al→»\n- **Value:** low\n"),
    ("--depends-on=b", "# T\n\n- **Depends on:** «none→b»\n"),
    ("--depends-on=b", "# T\n\n- **Depends on:** «<slug, slug | none>→b»\n"),
    ("--depends-on=b,c", "# T\n\n- **Depends on:** «a, →»[it](b.md) (the API, mostly)«→, c»\n"),
    ("--depends-on=b", "# T\n\nRequires: Python 3.11, «a→b»\n"),
    ("--depends-on=b", "# T\n\nRequires: Python 3.11«→\nDepends on: b»\n"),
    ("--depends-on=b,c", "---\ndepends_on: [«a, →»b«→, c»]\n---\n"),
    ("--depends-on=b", "---\nrequires:\n  - «a→b»\ntitle: T\n---\n"),
    ("--depends-on=b,c", "# T\n\n## Blocked by«\n* a→»\n* b — its API, mostly«→\n* c»\n"),
    ("--depends-on=", "# T\n\n## Dependencies\n- requests«\n- long-name→»\n"),
    ("--depends-on=", "# T\n\n- **Depends on:** «a and b→none»\n"),
    ("--depends-on=b", "# T\n\nDepends on: «a — the table, its keys→b»\n"),
    ("--depends-on=gone,b", "# T\n\nDepends on: gone«→, b»\n"),
    ("--depends-on=long", "# T\n\nDepends on: «a→long-name»\n"),
    ("--title=New: one", "# Plan: «Old→New: one»\n"),
    ("--title=It's new", "---\ntitle: '«Old→It''s new»'\n---\n# Old\n"),
    ("--title=New", "«→# New\n\n»Priority: P1\n"),
]


def sides(marked):
    first, *changes = marked.split("«")
    old = new = first
    for change in changes:
        was, rest = change.split("→")
        becomes, after = rest.split("»")
        old, new = old + was + after, new + becomes + after
    return old + GOAL, new + GOAL


@pytest.mark.parametrize(("flag", "marked"), EDITS)
def test_a_field_is_set_as_the_file_has_it(box, flag, marked):
    for slug in ("a", "b", "c", "long-name"):
        box.plan(f"features/{slug}.md")
    old, new = sides(marked)
    path = put(box, "features/it.md", old)
    box.cli("plan", "set", "it", flag)
    assert path.read_text() == new


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encoding_mixed_line_ends_and_mode_stay(box, encoding):
    text = "# Café\r\n\r\n- **Priority:** {}\r\n- Note: ü\n- **Value:** {}\r\n{}\r\n## Goal\r\nDo"
    path = put(box, "bugs/it.md", text.format("P3", "low", "").encode(encoding))
    path.chmod(0o640)
    done = box.json("plan", "set", "it", "--priority=P1", "--value=high", "--assignee=Zoë")
    assert done["changed"] == ["priority", "value", "assignee"]
    assert path.read_bytes() == text.format("P1", "high", "- **Assignee:** Zoë\r\n").encode(
        encoding
    )
    assert path.stat().st_mode & 0o777 == 0o640
    changed_at = path.stat().st_ctime_ns
    assert box.json("plan", "set", "it", "--priority=P1")["changed"] == []
    assert path.stat().st_ctime_ns == changed_at


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--depends-on=nowhere", "no plan has that slug"),
        ("--depends-on=it", "itself"),
        ("--depends-on=last", "cycle"),
        ("--depends-on=next\nlast", "one line"),
        ("--assignee=bob\n- **Value:** low", "one line"),
        ("--assignee=bob · Value: low", "by hand"),
        ("--preferred=smal", "did you mean small"),
        ("--value=huge", "cannot be 'huge'"),
        ("--title=", "is empty"),
        ("--title=Ship [on hold]", "on hold"),
    ],
)
def test_a_bad_value_changes_nothing(box, flag, cause):
    put(box, "features/it.md", f"# T\n{GOAL}")
    put(box, "features/next.md", f"Depends on: it\n{GOAL}")
    put(box, "features/last.md", f"Depends on: next\n{GOAL}")
    before = contents(box.plans / "features")
    assert cause in box.cli("plan", "set", "it", "--priority=P1", flag, code=2).stderr
    assert contents(box.plans / "features") == before


def test_an_edit_keeps_its_place_and_is_still_noticed(box):
    box.write("README.md", "x")
    box.commit()
    for age, slug in enumerate(["z", "a"], 1):
        os.utime(put(box, f"features/{slug}.md", f"# Old\n{GOAL}"), (age, age))
    watching = take_snapshot(box.project)
    before = watching.lane("features")[0]
    box.cli("plan", "set", "z", "--title=New")  # of the same size
    cards = box.json("plan", "list")["plans"]
    assert [(card["slug"], card["title"]) for card in cards] == [("z", "New"), ("a", "Old")]
    after = watching.refreshed([watching.path(before)]).lane("features")[0]
    assert after.header.title == "New"
    box.git("clean", "-fdx")
    box.cli("plan", "restore", "z")
    assert (box.plans / "features/z.md").read_text().startswith("# New")


def test_an_edit_waits_for_a_move_and_leaves_no_second_copy(box):
    path, errors = put(box, "features/it.md", GOAL), []

    def edit():
        with pytest.raises(LostRace) as raised:
            set_fields(box.project, "features/it.md", FieldChanges(priority="P1"))
        errors.append(raised.value)

    with locked_tree(box.project):
        (thread := threading.Thread(target=edit)).start()
        thread.join(0.5)
        path.rename(moved := put(box, "blocked/it.md", ""))
    thread.join()
    assert errors and not path.exists() and moved.read_text() == GOAL


def test_list_goes_by_lane_and_searches_all_of_a_plan(box):
    put(box, "features/low.md", "# Straße\nPriority: P3\n## Goal\nExport CSV files.\n")
    put(box, "features/top.md", f"Priority: P1\n{GOAL}")
    put(box, "blocked/csv-parked.md", GOAL)
    put(box, "drafts/broken.md", b"\xff csv")
    put(box, "completed/done.md", "# CSV\n")
    assert listed(box) == ["broken", "top", "low", "csv-parked"]
    assert listed(box, "cSv") == ["low", "csv-parked"]
    assert listed(box, "csv", "--all") == ["low", "csv-parked", "done"]
    assert listed(box, "--lane", "completed") == ["done"]
    assert listed(box, "STRASSE", "csv files") == ["low"]
    assert listed(box, ".*") == []
    assert box.cli("plan", "list", "export").stdout == "features  P3  low  Straße\n"


def test_a_unique_prefix_names_a_plan(box):
    for rel in (
        "bugs/login",
        "bugs/login-loop",
        "completed/2026-01-02-dark-mode",
        "bugs/blocked-x",
    ):
        box.plan(f"{rel}.md")
    box.commit()
    for typed, slug in {
        "login": "login",
        "LOGIN-": "login-loop",
        "da": "2026-01-02-dark-mode",
    }.items():
        assert box.json("plan", "show", typed)["slug"] == slug
    for command in (["plan", "show"], ["review"], ["run"], ["flow", "next"]):
        assert "it begins login, login-loop" in box.cli(*command, "log", code=2).stderr
    assert "blocked-x" not in box.cli("flow", "next", "blocked").stdout


def test_a_prefix_never_stands_in_for_a_plan_that_has_gone(box):
    box.plan("bugs/login.md")
    box.plan("bugs/login-loop.md")
    put(box, "bugs/waits.md", f"Depends on: login-l\n{GOAL}")
    box.cli("plan", "discard", "login", "not wanted")
    assert "no plan 'login'" in box.cli("plan", "set", "login", "--value=low", code=1).stderr
    assert "no plan 'login-l'" in box.cli("work", "--slug", "login-l", code=1).stderr
    assert "no plan has that slug" in box.cli("plan", "show", "waits").stdout
    assert box.json("plan", "restore", "logi")["rel"] == "bugs/login.md"
