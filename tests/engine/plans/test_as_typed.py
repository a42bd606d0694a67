"""Plans and settings as people type them: read as meant, or held with the cause."""

import subprocess
import unicodedata

import pytest

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.doctrine.library import Conventions
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.lint import lint
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.plans.scan import Snapshot
from tests.support.projects import plan_text

TABLE = "| # | Task | Touches | Verify by | Route to |\n|-|-|-|-|-|\n"


def header_of(lines):
    return parse_header(f"# T\n{lines}\n## Goal\nIt works.\n", "t.md")


@pytest.mark.parametrize(
    ("line", "label"),
    [
        ("Asignee: alice", "Assignee"),
        ("- **Assignee** alice", "Assignee"),
        ("- 👤 **Assignee (optional):** alice", "Assignee"),
        ("## Assignee\nalice", "Assignee"),
        ("- [ ] Depends upon: a", "Depends on"),
        ("## Depends on: a", "Depends on"),
        ("Prefered models: frontier", "Preferred models"),
        ("Priority = P1", "Priority"),
    ],
)
def test_a_mistyped_label_holds_the_plan(line, label):
    [doubt] = header_of(line).doubts
    assert f"write `{label}: ...`" in doubt


@pytest.mark.parametrize(
    "lines",
    ["Depends on: none\nPrerequisites: Python", "Depending on the host: wait", "Assigns: 3"],
)
def test_prose_is_no_mistyped_label(lines):
    assert header_of(lines).doubts == ()


@pytest.mark.parametrize(
    "lines", ["Depends on: ~~x~~, a, b", "## Depends on\na, b", "## Depends on\n- a, b\n- ~~x~~"]
)
def test_dependencies_listed_or_struck_out(lines):
    assert header_of(lines).depends_on == ("a", "b")


def test_an_accent_matches_however_it_is_stored(box):
    box.plan(unicodedata.normalize("NFD", "completed/café.md"))
    box.plan("bugs/a.md", depends_on="café")
    board = Board(Snapshot(box.project))
    assert board.card(board.columns["Ready"][0]).obstacle is None


def test_a_template_with_its_comments_and_examples_kept_is_claimable():
    fields = "- **Assignee:** ai <!-- or a name -->\n- **Depends on:** none <!-- a, b -->\n"
    example = "\n```\n- **Depends on:** other\n## Depends on\n- other\n```\n"
    header = parse_header(fields + example + plan_text(), "")
    assert (header.person, header.depends_on, header.doubts) == (None, (), ())


def test_a_title_with_backticks_opens_no_fence():
    text = plan_text("Strip ``` from replies", "````md\n```\n## Steps\n1. no\n```\n````")
    assert parse_header(text, "").title == "Strip ``` from replies"
    assert [step.task for step in read_body(text).steps] == ["Do it"]


def test_the_folder_says_that_a_plan_is_completed_whatever_is_ticked(box):
    box.plan(
        "completed/2026-01-02-a.md", plan_text(slug="a") + "## Progress\n- [ ] Done when holds"
    )
    box.plan("bugs/b.md", depends_on="a")
    board = Board(Snapshot(box.project))
    assert (board.card(board.columns["Ready"][0]).obstacle, lint(board.snapshot)) == (None, [])


@pytest.mark.parametrize(
    "steps",
    [
        "### Step 1: a\n### Step 2 — b",
        "### 1. a\n### 2. b",
        "Step 1: a\nStep 2: b",
        "**1.** a\n**2.** b",
        "1. a\n\n## Steps (phase 2)\n1. b",
        TABLE + "| 1.1 | a |\n| 1.2 | b |",
        TABLE + "| T1 | a |\n| **Later** | |\n| 2 (optional) | b |",
        TABLE + "| 1 | a |\n| last | b | | `true` |",
        TABLE + "| 1 | a |\n\n" + TABLE.replace("Verify by", "Check") + "| 2 | b |",
    ],
)
def test_no_step_is_dropped(steps):
    assert [step.task for step in read_body(plan_text(steps=steps)).steps] == ["a", "b"]


def test_only_the_step_that_is_ticked_is_done():
    rows = TABLE + "| 1 | a |\n| 1.1 | b |\n| ✅ 2 | c |\n| 3 | d | | | human (legal) |"
    steps = read_body(plan_text(steps=rows) + "## Progress\n- [x] Step 1.1\n").steps
    assert [step.done for step in steps] == [False, True, True, False]
    assert [step.is_for_person for step in steps] == [False, False, False, True]


@pytest.mark.parametrize(
    "typed",
    [
        "**Files in scope:**\n\n- a.py\n- b.py\n\nSee c.py.",
        "Files in scope: a.py, b.py",
        "## Files in scope: a.py, b.py",
        "## Files In-Scope\n- a.py\n- b.py",
    ],
)
def test_a_scope_without_its_usual_heading_still_binds(typed):
    assert read_body(f"{plan_text()}\n{typed}\n").scope.allowed == ("a.py", "b.py")


@pytest.mark.parametrize("typed", ["<name>", "_(unset)_", "none"])
def test_an_unfilled_orchestrator_is_none(typed):
    assert Conventions("f", f"**Preferred orchestrator:** {typed}").orchestrator is None


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("verify: ! grep TODO a.py", "drops a leading `!`"),
        ("verify: “pytest -q”", "curly quotes"),
        ("verify: `pytest`", "in quotes"),
        ("verify: [ -f x ] && y", "in quotes"),
        ("watch:\n- match: *.md", "line 2: .* in quotes"),
        ("watch:\n- {match: '*.md, *.txt', title: x}", "one pattern"),
    ],
)
def test_settings_that_would_be_misread_are_refused(box, typed, cause):
    box.write(".anchor/tui.yaml", typed)
    with pytest.raises(AnchorError, match=cause):
        load_settings(box.project)


def test_every_line_of_a_check_counts_and_no_number_is_octal(box):
    box.write(".anchor/tui.yaml", "check_timeout: 0600\nverify: |\n  false\n  true\n")
    settings = load_settings(box.project)
    assert settings.check_timeout == 600
    assert subprocess.run(["sh", "-c", settings.verify]).returncode == 1
