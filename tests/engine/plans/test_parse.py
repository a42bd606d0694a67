import json
import os
import shutil
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import Checks, Triage
from tests.support.projects import plan_text

CASES = Path(__file__).with_name("cases")
EXPECTED = json.loads((CASES / "expected.json").read_text(encoding="utf-8"))


def header_of(lines, body=""):
    return parse_header(f"# T\n\n{lines}\n\n## Goal\nIt works.\n{body}", "t.md")


@pytest.mark.parametrize("name", EXPECTED)
def test_saved_case_reads_as_labelled_or_is_held(box, name):
    (box.plans / "features").mkdir()
    shutil.copy(CASES / name, box.plans / "features")
    triage = Triage(Snapshot(box.project), checks=Checks(False, False, False))
    [(plan, verdict, *_)] = triage.ready()
    read = {
        "title": plan.label,
        "priority": plan.header.priority,
        "value": plan.header.value,
        "preferred": [*plan.header.tiers, *plan.header.models],
        "depends_on": list(plan.header.depends_on),
        "assignee": plan.header.person,
    }
    if name in ("windows-1252.md", "unfilled-choices.md", "empty-file.md"):
        assert EXPECTED[name]["message_is_enough"]
        assert verdict == "reject"
    else:
        assert (read, verdict) == (EXPECTED[name]["expected"], "take")


@pytest.mark.parametrize(
    "line",
    [
        "+ **Assignee:** alice",
        "__Assignee:__ alice",
        "\x1b[32m- **Assignee:** alice\x1b[0m",
        "> *Assigned to*: alice",
        "**Priority:** P1 · **Assignee:** alice",
        "Priority: P1 Assignee: alice",
        "- **Assignee:** ai, alice",
        "- **Assignee:** ai\n- **Assignee:** alice",
        "- **Assignee:**\n  - alice",
        "- **Assignee:** [alice](https://example.test/alice) — until Friday",
    ],
)
def test_a_person_is_never_missed(line):
    assert header_of(line).person == "alice"


@pytest.mark.parametrize(
    "typed", ["mid/reasoner", "mid; reasoner.", "**mid**, *reasoner*", "mid, reasoner — cheap"]
)
def test_tiers(typed):
    assert header_of(f"- **Preferred models:** {typed}").tiers == ("mid", "reasoner")


@pytest.mark.parametrize(
    ("lines", "slugs"),
    [
        ("- **Depends on:** a,\n  b", ("a", "b")),
        ("- **Depends on:** a,\nb", ("a", "b")),
        ("**Depends on:**\n\n- a\n- b — the table", ("a", "b")),
        ("- **Depends on:** a — the table, the index and its keys", ("a",)),
        ("- **Depends on:** a — the table, b — the index", ("a", "b")),
        ("- **Depends on:** none, a", ("a",)),
        ("- **Depends on:** None, it stands alone", ()),
        ("- **Depends on:** —", ()),
        ("- **Depends on:** none <!-- slugs, or none -->", ()),
        ("- **Depends on:**\n\n- **Value:** low", ()),
        ("- **Depends on:** `.plans/bugs/A.local.md`, a, no-auth", ("A", "no-auth")),
        ("## Depends on\na\n\n## Depends on (detail)\n- `b`: why\nProse here.", ("a", "b")),
    ],
)
def test_dependencies(lines, slugs):
    assert header_of(lines).depends_on == slugs


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("- **Priority:** soon", "Priority is 'soon'"),
        ("- **Priority:** P1\n- **Priority:** P3", "given twice"),
        ("- **Preferred models:** smal", "did you mean small?"),
        ("- **Depends on:** <slugs>", "placeholder"),
        ("<<<<<<< HEAD", "merge conflict"),
    ],
)
def test_what_cannot_be_understood_is_named(line, cause):
    [doubt] = header_of(line).doubts
    assert cause in doubt


@pytest.mark.parametrize("typed", ["**P1**", "P1/high", "p1.", "P1 (business value: huge)"])
def test_priority_with_decoration(typed):
    header = header_of(f"- **Priority:** {typed}")
    assert (header.priority, header.doubts) == ("P1", ())


@pytest.mark.parametrize(
    "text", ["# Title ##\n", "---\n# a comment\nvalue: low\n---\n# Title\n", "Title\n===\n"]
)
def test_title(text):
    assert parse_header(text, "t.md").title == "Title"


def test_sections_may_be_decorated():
    text = "# T\n## 🎯 Goal:\nShip it\n---\n## 2. Steps (in order)\n1. Go\n## **Done when**\n- ok\n"
    header = parse_header(text, "t.md")
    assert header.goal.startswith("Ship it")
    assert header.goal


def test_a_fence_inside_a_longer_fence_stays_code():
    body = "````md\n```\n- **Assignee:** bob\n```\n## Depends on\n- x\n````\n"
    header = header_of("- **Assignee:** ai <!-- or a\nperson -->", body)
    assert (header.person, header.depends_on) == (None, ())


def test_what_is_not_a_plan_is_ignored(box):
    box.plan("bugs/real.md")
    box.write(".plans/bugs/._real.md", b"\0\5\x16\7\xff")
    box.plan("bugs/readme.md")
    (box.plans / "bugs/.#real.md").symlink_to("user@host.123")
    (box.plans / "bugs/notes.md").mkdir()
    assert [plan.rel for plan in Snapshot(box.project).plans()] == ["bugs/real.md"]


def test_files_that_cannot_be_worked_on_are_held_with_the_cause(box):
    box.plan("drafts/draft.md")
    box.plan("bugs/big.md", plan_text() + "x" * 2**20)
    box.plan("bugs/no-bom.md", plan_text().encode("utf-16-le"))
    box.plan("bugs/two\nlines.md")
    box.plan(f"bugs/{'n' * 240}.md")
    (box.plans / "bugs/link.md").symlink_to("../drafts/draft.md")
    os.mkfifo(box.plans / "bugs/pipe.md")
    reasons = {one.plan.name[:3]: one.reason for one in Triage(Snapshot(box.project)).ready()}
    causes = ("limit", "not UTF-8", "control character", "shorten", "link", "not a regular file")
    for name, cause in zip(("big", "no-", "two", "nnn", "lin", "pip"), causes, strict=True):
        assert reasons[name].startswith("unreadable: ")
        assert cause in reasons[name]


@pytest.mark.parametrize("place", ["", "- **Depends on:** ", "## Depends on\n", "# ", "---\n"])
@pytest.mark.parametrize(
    "piece",
    [
        *("\n", " \n", " ", "word ", "a, ", "(", "[a](", "-", "`", "*", "<!--", "<!-- -->", "é"),
        *("```\n", "```py\nx\n```\n", "## Goal\n", "### Depends on\n", "x\n===\n", "| a | b |\n"),
        *("- **Value:** low\n", "Value: low, ", "  - slug\n", "Assignee: a,\n"),
    ],
)
def test_large_files_take_linear_time(place, piece):
    """At this size a quadratic scan takes many seconds, and a linear one a few hundredths."""
    text = f"{place}{piece * (200_000 // len(piece))}x y\n"
    started = time.process_time()
    parse_header(text, "t.md")
    assert time.process_time() - started < 2


PIECES = ["- ", "**", "Depends on", "Assignee", "Priority", "Preferred models", ":", "\n", "## "]


@given(st.lists(st.sampled_from(PIECES + list("`|([]),—/ a\x1b")) | st.text(max_size=3)))
def test_any_text_gives_a_header_that_is_safe_to_show(pieces):
    header = parse_header("".join(pieces), "t.md")
    shown = [header.title, header.goal, header.assignee or "", *header.depends_on, *header.doubts]
    assert not set("".join(shown)) & set("\x1b\n\r\t")
