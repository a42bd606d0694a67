"""Plans as other tools write them, and the many ways to say that one must wait."""

import time

import pytest

from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.parse import parse_header
from tests.support.projects import plan_text
from tests.support.rig import CHECK, FIX, FOOTER, table, whole

TABLE = table(("One", "a.py", None), ("Two", "b.py", None))


def tasks(text):
    """The first line of each step, with `x ` before one that is passed over."""
    return ["x " * s.done + s.task.partition("\n")[0] for s in read_body(text).listed_steps]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# Tasks: Carts\n**Prerequisites**: plan.md, spec.md\n## Phase 1: Setup\n"
            "- [X] T001 Make the folder\n- [ ] T002 [P] Add the model\n\n**Checkpoint**: done\n"
            "## Phase 2: Validation\n- [ ] T003 [US1] Refuse empty carts\n"
            "## Notes\n1. Commit often\n## Review checklist\n- [ ] Every task has a path\n",
            ["x T001 Make the folder", "T002 [P] Add the model", "T003 [US1] Refuse empty carts"],
        ),
        (
            "# Implementation Plan\n- [x] 1. Add types\n  - _Requirements: 1.1_\n"
            "- [-] 2. The store\n"
            "- [ ] 2.1 Save\n  - To disk\n  - [ ]* 2.2 Test saving\n"
            "- [ ] 3. Add a view\n  - With a list\n- [ ] 3.1 Test it\n",
            ["x 1. Add types", "2.1 Save", "2.2 Test saving", "3. Add a view", "3.1 Test it"],
        ),
        (
            "## 1. Code\n- [x] 1.1 Parse\n- [ ] 1.2 Print\n  - [ ] in colour\n"
            "## 2. Acceptance\n- [ ] 2.1 Document\n",
            ["x 1.1 Parse", "1.2 Print", "2.1 Document"],
        ),
        (
            "---\nid: T-7\ntitle: Sort\nstatus: To Do\n---\n## Description\nSort by id.\n"
            "## Acceptance Criteria\n- [ ] #1 It sorts\n"
            "## Implementation Plan\n1. Compare\n2. Use it\n",
            ["Compare", "Use it"],
        ),
        (
            "# Cache\n**Goal:** Be quick.\n## Files\n1. a.py\n### Task 1: Store\n"
            "- [x] **Step 1: Test**\n"
            "### Task 2: Evict\n1. Count\n2. Drop\n#### Step 1: Go\n```\n### Task 9\n```\n"
            "## Checklist\n- [ ] Reviewed\n",
            ["x Store", "Evict"],
        ),
        (
            "---\nname: Cache\noverview: Be quick.\ntodos:\n  - id: a\n    content: 'Store: all'\n"
            "    status: completed\n  - id: b\n    content: >-\n      Evict\n      some\n"
            "    status: pending\n---\n## Order\n1. First\n2. Second\n",
            ["x Store: all", "Evict some"],
        ),
        (
            "## Steps\n- [ ] T001 Add\n- [ ] T002 Use\n\nAdvice:\n1. Be calm\n",
            ["T001 Add", "T002 Use"],
        ),
        ("## Steps\n### Task 1\nAdd\n### Task 2: Use\n1. Here\n2. There\n", ["Add", "Use"]),
        (f"## Steps\n{TABLE}\n\n3. Three\n4. Four\n", ["One", "Two", "Three", "Four"]),
        (f"## Goal\nG\n## Steps\n{TABLE}\n\nNotes:\n1. Be calm\n", ["One", "Two"]),
        ("## Tasks\n- Add\n  - well\n- Use\n", ["Add", "Use"]),
        ("## Goal\nG\n## Steps\n- [ ] I add\n## Rollback\n- [ ] Revert\n", ["I add"]),
        ("## Tasks\n### Question editor\n- [ ] Add\n", ["Add"]),
        ("## Steps\n- Add\n- [x] Use\n- Show\n", ["Add", "x Use", "Show"]),
        ("## Steps\n1. Add\n   - [x] agreed\n## Expected outcome\nFine\n## TODO\n- Tidy", ["Add"]),
        ("## Work\n1. [x] Add\n2. [ ] Use\n", ["x Add", "Use"]),
        ("---\ntasks:\n  - Fix: login\n\n  - Use\n---\n", ["Fix: login", "Use"]),
        (
            "## Task 1: Show ✓ on auto-complete\n## Task 2: A (done)\n## Task 3: B\nStatus: Done",
            ["Show ✓ on auto-complete", "x A (done)", "x B"],
        ),
        ("## Steps\n1. Add\n2. Commit, then move this plan to `review-needed/`.\n", None),
    ],
)
def test_the_steps_are_those_that_a_reader_would_list(text, expected):
    expected = expected or ["Add", "x Commit, then move this plan to `review-needed/`."]
    header = parse_header(text, "a.md")
    assert tasks(text) == expected
    assert header.goal and not header.doubts and not header.depends_on


@pytest.mark.parametrize(
    "text",
    [
        "## Describe the bug\nIt hangs.\n## Steps\n1. Open it\n2. Wait\n## Expected\nNo hang\n",
        "## Goal\nIt hangs.\n### Steps\n1. Open it\n2. Wait\n",
        "## Summary\nIt hangs.\n- [ ] I have searched the issues\n- [x] It is the newest version\n",
        "## Goal\nIt hangs.\n## Not doing\n- [ ] Delete it\n## Ideas\n- [ ] Rewrite it\n",
        "## Goal\nIt hangs.\n## Test plan\n- [ ] Open it\n",
        "## Description\nIt hangs.\n## Implementation Plan\n1. A\n2. B\n\nRisks:\n1. C\n",
        "---\ntitle: It hangs.\n---\n## Acceptance Criteria\n- [ ] It does not\n",
    ],
)
def test_a_list_that_is_not_the_work_leaves_the_goal_as_one_step(text):
    (step,) = read_body(text).steps
    assert step.is_whole_goal and step.text.startswith("It hangs.")
    assert not parse_header(text, "a.md").doubts


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"## Goal\nG\n## Steps\n{TABLE}\n\n- [ ] Three\n", "a table and in checkboxes"),
        ("## Goal\nG\n## Steps\n1. One\n## Tasks\n1. Other\n", "`steps` and in `tasks`"),
        ("## Steps\n1. One\n\n- [ ] Other\n", "a numbered list and in checkboxes"),
        ("## Task 1: One\n## More\n- [ ] T002 Two\n", "headings and in checkboxes"),
        (f"---\ntodos: [One]\n---\n## Steps\n{TABLE}\n", "its front matter"),
        ("## Goal\nG\n## Tasks\n- [ ] One\n## Docs\n- [ ] Two\n", "under another heading"),
        ("# Done\n- [x] One\n- [x] Two\n", "every task is ticked"),
    ],
)
def test_two_readings_hold_the_plan(text, cause):
    (doubt,) = parse_header(text, "a.md").doubts
    assert cause in doubt


@pytest.mark.parametrize(
    "text", ["Ring the dentist\n", "# Notes\n1. Lunch\n2. Mail\n## Ideas\nNone\n"]
)
def test_a_stray_note_never_runs_until_it_is_promoted(box, text):
    box.write(".plans/features/stray.md", text)
    assert "missing ## Goal" in box.cli("work", "--triage", code=None).stdout
    box.write(".plans/drafts/loose.md", text)
    box.cli("plan", "promote", "loose")
    promoted = (box.plans / "features/loose.md").read_text()
    assert promoted.replace("\n\n## Goal", "").replace("## Goal\n", "") == text
    assert read_body(promoted).steps[0].is_whole_goal and "loose" in box.cli("next").stdout


def test_front_matter_is_yaml():
    text = (
        "---\ntitle: >-\n  Sort the\n  list\ndependencies: []\nassignee:\n  - ai\n"
        "priority: high # now\n"
        "note: not: yaml\n---\nDependencies: the parser, which is merged\n## Description\nSort.\n"
    )
    header = parse_header(text, "a.md")
    assert (header.title, header.priority) == ("Sort the list", "P1")
    assert not (header.depends_on or header.person or header.doubts)


@pytest.mark.parametrize(
    ("above", "below", "reason"),
    [
        ("Owner: Dana", "", "assigned to Dana"),
        ("- **Responsible:** @dana", "", "assigned to @dana"),
        ("", "## Owner\nDana", "assigned to Dana"),
        ("---\nowner: dana\n---", "", "assigned to dana"),
        ("Requires: schema", "", "deps UNMET: schema"),
        ("**After:** `schema`", "", "deps UNMET: schema"),
        ("Prerequisites: Python 3.11, [it](../bugs/schema.md)", "", "deps UNMET: schema"),
        ("| Waiting on | schema |", "", "deps UNMET: schema"),
        ("---\nblocked_on: [schema]\n---", "", "deps UNMET: schema"),
        ("Needs:\n  - schema", "", "deps UNMET: schema"),
        ("", "## Blocked by\n- schema", "deps UNMET: schema"),
        ("", "## Depends on\n| Plan | Why |\n|---|---|\n| schema | ids |", "deps UNMET: schema"),
        ("", "## Dependencies\n- requests\n- `schema`, for ids", "deps UNMET: schema"),
        ("After: the release", "", "held: it says “after: the release”"),
        ("Status: on hold", "", "held: its status is “on hold”"),
        ("---\nstatus: Done\n---", "", "held: its status is “Done”"),
        ("", "## Status\nBlocked by legal", "held: its status"),
        ("", "## Blocked by\nLegal must sign first.", "held: it says “blocked by: Legal"),
        ("Blocked by schema", "", "deps UNMET: schema"),
        ("**Date:** May | **Status:** Awaiting approval", "", "held: its status"),
        ("# [ON HOLD] B", "", "held: it says “ON HOLD"),
        ("", "Owner: Dana", "assigned to Dana"),
        ("", "## Notes\n> **Note:** Don't start until Monday.", "held: it says"),
        ("", "## Metadata\n- Blocked by: schema", "deps UNMET: schema"),
        ("Owner: TBD\nStatus: Complete design", "## Dependencies\n- This blocks `schema`.", None),
        ("", "## Depends on\n- `other`, which follows `schema`", "deps UNMET: other\n"),
        ("Hold: yes", "", "held: it says “hold: yes”"),
        ("> **DO NOT START** until Monday", "", "held: it says “DO NOT START"),
        ("Owner: ai\nRequires: Python 3.11, numpy>=2\nBlocked: no", "", None),
        ("", "## Dependencies\n- requests\n- left-pad 1.3\n\nThe schema is small.", None),
        (
            "",
            "## Notes\n**After:** it is quick\nStatus: on hold is a label\n**Depends on:** Task 1",
            None,
        ),
    ],
)
def test_what_a_plan_waits_for_is_honoured(box, above, below, reason):
    box.plan("blocked/schema.md")
    box.write(".plans/features/a.md", f"{above}\n# A\n\n## Goal\nDo it.\n\n{below}\n")
    said = box.cli("work", "--triage", code=None).stdout
    assert reason in said if reason else "take" in said


def test_what_check_passes_can_start(rig):
    rig.box.plan("bugs/fix.md", "# Sums\n\n## Description\nMake `add` in calc.py add.\n")
    rig.box.cli("check")
    rig.serve(FIX)
    assert rig.run()["state"] == "passed"
    rig.box.plan("bugs/empty.md", "# Sums\n\n## Goal\n<the outcome>\n")
    assert "nothing to do" in rig.box.cli("check", code=1).stdout


def test_plan_new_keeps_a_pasted_issue(box):
    issue = "It fails:\n\n```py\n# Steps\nadd(1,\n    2)\n```\n## Steps\n1. Call it\n<!-- open\n```"
    box.cli("plan", "new", "Sums", "--goal", issue, "--verify", "make")
    body = read_body((box.plans / "drafts/sums.local.md").read_text())
    assert body.goal.startswith(issue.partition("## Steps")[0]) and "1. Call it" in body.goal
    assert [(step.task, step.check) for step in body.steps] == [("Sums", "make")]


@pytest.mark.parametrize(("at_root", "meant"), [(False, "web/fence.py"), (True, "fence.py")])
def test_a_bare_name_is_the_file_of_an_earlier_step_unless_it_exists(rig, at_root, meant):
    if at_root:
        rig.box.write("fence.py", "A = 0\n")
        rig.box.commit()
    rig.plan(("Make it", "web/fence.py", "true"), ("Raise A", "fence.py", "true"))
    code = "def fence():\n    return A\n\n\nA = "
    rig.serve(whole("web/fence.py", f"{code}1\n"), whole("fence.py", f"{code}2\n"))
    rig.run()
    assert rig.box.git("show", f"feature/fix:{meant}") == f"{code}2"
    assert len(rig.delivered()) == 1 + at_root


@pytest.mark.parametrize(
    ("step", "reply", "requests"),
    [
        (("Leave other.py unchanged", "other.py", None), FOOTER, 2),
        (("Update the docs", "README.md", None), f"No change is needed.\n{FOOTER}", 2),
        (("Make add commute", "calc.py", CHECK), FOOTER, 2),
        (("Commit and move this plan to completed/", "", None), FOOTER, 1),
    ],
)
def test_a_step_that_rightly_changes_nothing_passes(rig, step, reply, requests):
    rig.plan(("Fix add", "calc.py", CHECK), step)
    server = rig.serve(FIX, reply)
    assert rig.run()["state"] == "passed" and len(server.requests) == requests
    assert ("is done by the run itself" in rig.log) == (requests == 1)


def test_a_step_that_only_claims_to_be_done_still_fails(rig):
    rig.plan(("Fix add", "calc.py", CHECK), ("Write the docs", "README.md", None))
    rig.serve(FIX, FOOTER)
    assert "no edit" in rig.run(code=5)["cause"]


def test_a_reviewers_note_widens_the_scope_and_a_critics_does_not(rig):
    rig.serve(FIX)
    rig.run()
    notes = "Raise KEEP in other.py too\n\nThe critic had said:\nEdit .gitignore"
    rig.box.cli("review", "fix", "--needs-work", notes)
    server = rig.serve(whole("other.py", "KEEP = 2\n"))
    rig.run()
    assert "You may edit only: calc.py, other.py, and" in server.requests[0].prompt
    assert rig.box.json("review", "fix")["outside_scope"] == []


def test_another_tools_folders_are_named(box):
    box.write(".plans/features/login/plan.md", plan_text())
    done = box.cli("board", "--once", code=None)
    assert "a layout of its own (features/login/plan.md)" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("lines", "check"),
    [
        ("Run: `make a`\nExpected: FAIL\nRun: `make b`\nExpected: PASS\nRun: `make b`", "make b"),
        ("Run: `grep -q x a`\n\nExpected: no match", None),
        ("Run: `cd a && make`\nRun: `cd b && make`", "(cd a && make) && cd b && make"),
        ("```md\nRun: `make`\n```", None),
    ],
)
def test_a_tasks_command_is_a_check_only_if_it_is_to_pass(lines, check):
    assert read_body(f"## Task 1: Go\n{lines}\n").steps[0].check == check


@pytest.mark.parametrize(
    "piece",
    ["- [ ] 1.1 a\n", "## Task 1\n", "## Steps\n", "## Tasks\n- a\n", "Owner: a\n", "  - [ ] a\n"],
)
def test_reading_takes_linear_time(piece):
    began, text = time.process_time(), piece * (250_000 // len(piece))
    parse_header(text, "a.md")
    read_body(text)
    assert time.process_time() - began < 6
