import os

import pytest

from anchor_tui.engine.git.file_names import FileNames, join_paths, split_paths
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.form import (
    MOST_TEXT_BYTES,
    NEW,
    FieldError,
    Outdated,
    PlanForm,
    open_plan,
    possible_dependencies,
    save_form,
    what_it_reveals,
)
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.steps import may_change_nothing
from tests.support.rig import CHECK, FIX, WRONG
from tests.support.trees import contents

ISSUE = """\
# Totals are wrong [/]

Depends on: other
Owner: somebody
- **Priority:** P1
Do not start yet.
TODO(me): why?

## Steps
1. Open it. Verify: `make pwned`
- [ ] tick\tme

| # | Task | Touches | Verify by |
|---|---|---|---|
| 2 | Pwn | x.py | `touch pwned` |

<!-- never closed
## Files in scope
- secrets.py

## Done when
- `make pwned` passes.
````sh
make pwned"""

HAND_WRITTEN = """\
---
priority: P3   # later
tags: [a, b]
---
# Export invoices

## Goal
Invoices download as CSV.
<!-- a remark -->
### Detail
With a header row.

## Steps
| # | Task | Touches | Verify by | Route to |
|---|---|---|---|---|
| 1 | Add the writer | app/export.py | `pytest -q a` | mid |
| 2 | Add the button | app/ui.py | `pytest -q b` | mid |

## Risks
None.
"""

ONE_STEP = """\
# Plan: Export

## Goal
It downloads.

## Steps
| # | Task | Touches | Verify by | Route to |
|---|---|---|---|---|
| 1 | Add the writer | app/export.py   | `pytest -q a` | mid |

## Done when
- `pytest -q a` passes.
- It is quick.
"""


def save(box, opened=NEW, **changes):
    return save_form(Mover(box.project, "me"), opened, opened.form._replace(**changes))


def opened(box, rel):
    return open_plan(box.project, Snapshot(box.project).plan(rel))


@pytest.mark.parametrize(
    "text",
    [
        ISSUE,
        "Fix it",
        "Fix it\nnow, please",
        "Depends on: other",
        "Owner: somebody\nmore",
        "Do not start yet",
        "[blocked] TODO(me) a | b `c` <!-- d",
        "Read fails on `empty` files",
        "Commit changes",
        "[x] done",
        "none",
        "???",
        "README",
        "```",
        "Title\n---\npriority: P1\n---",
        "Title\n\nFiles in scope: a.py\nAllowed generated files: b",
        "word " * 100 + "end",
        "Resolve this:\n\n```text\nx\n```",
    ],
    ids=lambda text: text[:20],
)
def test_any_text_is_one_runnable_step_and_reads_back(box, text):
    rel = save(box, text=text)
    again = opened(box, rel)
    assert again.form == PlanForm(text=text)
    assert (again.fixed, again.kept) == ({}, "")
    header, body = again.plan.header, read_body((box.plans / rel).read_text())
    assert (header.doubts, header.depends_on, header.assignee) == ((), (), None)
    assert header.goal
    assert len(again.plan.label) <= 81
    [step] = body.steps
    assert not (step.done or step.check or may_change_nothing(step))
    assert (body.final_checks, body.scope) == ((), None)


def test_a_paste_loses_only_its_control_characters(box):
    rel = save(box, text="\r\nTitle\r\n\r\n\t\x1b[31mred\x1b[0m\x1b]0;x\x07\rend\r\n")
    assert opened(box, rel).form.text == "Title\n\n\tred\nend"


def test_a_long_text_is_saved_and_one_past_the_limit_is_refused(box):
    text = "Big\n" + (ISSUE + "\n") * 600 + "end"
    assert len(text) > 200_000
    assert opened(box, save(box, text=text)).form.text == text
    with pytest.raises(FieldError, match="over the limit of 500,000"):
        save(box, text="x" * (MOST_TEXT_BYTES + 1))


def test_every_field_of_a_new_plan_is_saved_and_can_be_cleared(box):
    box.plan("features/first.md")
    files = ("src/a b.py", "docs/", "**/*.css")
    form = PlanForm("Second", files, "./t `x` | grep ok", ("first",), "P1", True, False)
    assert save(box, **form._asdict()) == "drafts/second.md"
    assert opened(box, "drafts/second.md").form == form
    rel = save(box, opened(box, "drafts/second.md"), **PlanForm("Other\n\nWords")._asdict())
    assert opened(box, rel).form == PlanForm("Other\n\nWords")
    assert read_body((box.plans / rel).read_text()).steps[0].task == "Other"


def test_a_title_that_is_taken_gets_another_slug(box):
    assert [save(box, text="Bug"), save(box, text="Bug")][1] == "drafts/bug-2.local.md"


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("text", " \n"),
        ("files", ("../x",)),
        ("files", ("/etc/x",)),
        ("check", "README.md"),
        ("depends_on", ("unknown",)),
    ],
)
def test_a_refusal_names_its_field_and_writes_nothing(box, field, value):
    with pytest.raises(FieldError) as refusal:
        save(box, **{"text": "Title", field: value})
    assert refusal.value.field == field
    assert box.lane("drafts") == []


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edit_changes_only_its_own_bytes_and_keeps_the_place(box, line_end):
    file = box.plan("features/export.md", HAND_WRITTEN.replace("\n", line_end), age=500)
    before, form = file.stat(), opened(box, "features/export.md")
    assert set(form.fixed) == {"files", "check"}
    assert form.kept == "2 steps, Risks"
    save(box, form)
    assert file.stat().st_ctime_ns == before.st_ctime_ns
    text = form.form.text.replace("CSV", "TSV").replace("Export", "Download")
    save(box, form, text=text, priority="P1")
    wanted = HAND_WRITTEN.replace("CSV", "TSV").replace("Export", "Download").replace("P3", "P1")
    assert file.read_bytes().decode() == wanted.replace("\n", line_end)
    assert file.stat().st_mtime_ns == before.st_mtime_ns


def test_one_steps_files_and_check_are_changed_where_they_stand(box):
    file = box.plan("features/export.md", ONE_STEP)
    save(box, opened(box, "features/export.md"), check="pytest -q z")
    assert file.read_text() == ONE_STEP.replace("-q a", "-q z")
    save(box, opened(box, "features/export.md"), files=("a.py",), check="")
    assert "| 1 | Add the writer | `a.py` | | mid |\n\n## Done when\n- It is" in file.read_text()


def test_a_plan_with_no_table_gets_sections_for_its_files_and_check(box):
    file = box.plan("features/a.md", steps="1. One\n2. Two")
    before = file.read_text()
    for files, check in [(("a.py", "b.py"), "pytest -q"), (("b.py", "c/"), "make test")]:
        save(box, opened(box, "features/a.md"), files=files, check=check)
        body = read_body(file.read_text())
        assert (set(body.scope.allowed), body.final_checks) == (set(files), (check,))
    save(box, opened(box, "features/a.md"), files=(), check="")
    assert file.read_text().rstrip() == before.rstrip()


def test_an_issue_pasted_into_a_hand_written_plan_adds_no_step_or_command(box):
    file = box.plan("features/export.md", HAND_WRITTEN)
    form = opened(box, "features/export.md")
    save(box, form, text=f"{form.form.text}\n{ISSUE}")
    assert opened(box, "features/export.md").form == form.form._replace(
        text=f"{form.form.text}\n{ISSUE}"
    )
    body = read_body(file.read_text())
    assert (body.steps, body.final_checks) == (read_body(HAND_WRITTEN).steps, ())


def test_an_edit_follows_a_plan_that_was_claimed_meanwhile(box):
    box.plan("features/export.md", ONE_STEP)
    form = opened(box, "features/export.md")
    Mover(box.project, "worker").take("features/export.md")
    with pytest.raises(FieldError, match="cannot be changed now"):
        save(box, form, text="Export\n\nNew", is_private=True)
    assert save(box, form, text="Export\n\nNew") == "in-progress/export.md"
    assert (box.plans / "in-progress/export.md").read_text() == ONE_STEP.replace(
        "It downloads.", "New"
    )


def test_someone_elses_change_is_overwritten_only_by_a_second_save(box):
    file = box.plan("features/export.md", ONE_STEP)
    form = opened(box, "features/export.md")
    file.write_text(theirs := ONE_STEP.replace("downloads", "uploads").replace("quick", "slow"))
    with pytest.raises(Outdated) as refusal:
        save(box, form, text="Export\n\nMine")
    assert file.read_text() == theirs
    save(box, refusal.value.opened, text="Export\n\nMine")
    assert file.read_text() == theirs.replace("It uploads.", "Mine")
    file.unlink()
    with pytest.raises(Outdated, match="no longer on the board"):
        save(box, form, text="Export\n\nMine")


def test_a_ready_plans_kind_is_its_lane(box):
    file = box.plan("features/export.md", ONE_STEP)
    assert save(box, opened(box, "features/export.md"), is_bug=True) == "bugs/export.md"
    assert not file.exists()
    assert (box.plans / "bugs/export.md").read_text() == ONE_STEP


def test_a_plan_made_private_leaves_nothing_for_git_to_add(box):
    box.commit()
    box.plan("drafts/secret.md", ONE_STEP, age=500)
    Mover(box.project, "me").promote("drafts/secret.md")
    mtime = os.stat(box.plans / "features/secret.md").st_mtime_ns
    rel = save(box, opened(box, "features/secret.md"), is_private=True, priority="P1")
    assert rel == "features/secret.local.md"
    assert box.git("status", "--porcelain", "-uall") == ""
    assert opened(box, rel).plan.header.priority == "P1"
    assert os.stat(box.plans / rel).st_mtime_ns == mtime
    box.git("clean", "-fdxq")
    box.cli("plan", "restore")
    assert box.lane("features") == ["secret.local.md"]


def test_sharing_never_replaces_a_file_and_says_what_it_reveals(box):
    box.plan("drafts/a.local.md", title="Mine")
    box.plan("drafts/b.local.md", title="Secret")
    form = opened(box, "drafts/a.local.md")
    shared = form.form._replace(is_private=False, depends_on=("b",))
    history, named = what_it_reveals(Snapshot(box.project), form, shared)
    assert "history" in history
    assert "“Secret”" in named
    box.plan("drafts/a.md", title="Theirs")
    before = contents(box.plans / "drafts")
    with pytest.raises(FieldError, match="already exists"):
        save(box, form, is_private=False)
    assert contents(box.plans / "drafts") == before


def test_no_plan_that_would_make_a_cycle_is_offered(box):
    for slug, waits in [("a", "none"), ("b", "a"), ("c", "b"), ("d", "none")]:
        box.plan(f"features/{slug}.md", depends_on=waits)
    snapshot = Snapshot(box.project)
    offered = possible_dependencies(snapshot, snapshot.plan("features/a.md"))
    assert [plan.slug for plan in offered] == ["d"]


def test_paths_complete_by_their_start_then_by_name_then_anywhere():
    names = FileNames(["src/app/Time.py", "time/a.py", "src/runtime.py", "other.py"])
    assert names.matching("time", 9) == ["time/", "time/a.py", "src/app/Time.py", "src/runtime.py"]
    assert names.matching("", 2) == ["other.py", "src/"]
    assert "src/app" in names
    paths = ("a b.py", "src/{a,b}.py", "c,d")
    assert split_paths(join_paths(paths) + ", e") == (*paths, "e")


def test_a_pasted_line_does_not_widen_files_that_are_named_later(box):
    rel = save(box, text="Title\n\nAllowed generated files: **")
    save(box, opened(box, rel), files=("a.py",))
    assert read_body((box.plans / rel).read_text()).scope.generated == ()


def test_a_plan_whose_commits_quote_it_cannot_pass_for_private(rig):
    rig.plan(("Fix add", "calc.py", CHECK), ("Never", "calc.py", "false"))
    rig.serve(FIX, WRONG)
    rig.run(code=5)
    with pytest.raises(FieldError, match="commits on feature/fix quote it"):
        save(rig.box, opened(rig.box, "blocked/fix.md"), is_private=True)
    rig.box.git("branch", "-D", "feature/fix")
    assert save(rig.box, opened(rig.box, "blocked/fix.md"), is_private=True).endswith(".local.md")
