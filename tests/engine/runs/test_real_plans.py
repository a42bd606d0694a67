"""Plans as people write them, and files too large to show."""

import pytest

from anchor_tui.engine.plans.body import read_body
from tests.support.projects import plan_text
from tests.support.rig import BUGGY, CHECK, FIX, FOOTER, whole

HEADER = "| # | Task | Touches | Verify by | Route to |\n|---|---|---|---|---|\n"
LONG = "".join(f"def filler_{n}():\n    return {n}\n\n\n" for n in range(3000))
BLOCK = "<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n"


@pytest.mark.parametrize(
    ("steps", "progress", "done"),
    [
        ("1. [x] a\n2. [ ] b\n3. ~~c~~", "", [True, False, True]),
        ("1. a\n2. b\n3. c", "- [X] **Step 2**: b\n- [ ] Step 3\n- Step 1", [False, True, False]),
        ("1. a\n2. b\n3. c", "* [x] Steps 1–2\n- [x] Done when holds", [True, True, False]),
        ("1. a", "- [x] Step 10\n```\n- [x] Step 1\n```", [False]),
        (f"{HEADER}| 0 | a |\n| 1 | b |\n| 1a | ✅ c |", "- [x] Step 0: a", [True, False, True]),
    ],
)
def test_ticks(steps, progress, done):
    work = read_body(plan_text(steps=steps) + f"## Progress\n{progress}\n")
    assert [step.done for step in work.steps] == done
    assert not any("[" in step.task for step in work.steps)


@pytest.mark.parametrize("answer", ["## Decisions\n- Step 4: in euros\n", "- [x] Step 4: price\n"])
def test_a_long_plan_with_every_kind_of_step(rig, tmp_path, answer):
    steps = HEADER + (
        f"| 1 | Sketch it | other.py | `grep -c TODO x; touch {tmp_path}/ran` = 0 | mid |\n"
        "| 2 | Find the fault | none | a named line | small |\n"
        f"| 3 | Fix add | `calc.py`, tests | `{CHECK}` | mid |\n"
        "| 4 | Choose a currency | — | agreed | human (product) |\n"
        "| 5 | Write it down | notes.txt | reads well | mid |"
    )
    risks = "## Risks\n" + "- Something remote might happen.\n" * 400
    rig.box.plan("bugs/fix.md", plan_text(steps=steps) + risks + "## Progress\n- [x] Step 1: ok\n")
    server = rig.serve(FOOTER.replace("Done.", "Line 2 subtracts."), FIX, whole("notes.txt", "€\n"))
    report = rig.run(code=5)
    assert [(r["status"], r["attempts"]) for r in report["results"]] == [
        *[("ok", 0), ("ok", 1), ("ok", 1), ("hold", 0)]
    ]
    assert "Line 2 subtracts." in server.requests[1].prompt
    assert all("Something remote" in request.prompt for request in server.requests)
    parked = rig.box.plans / "ambiguous/fix.md"
    assert "needed for step 4: Choose a currency" in parked.read_text()
    parked.rename(rig.box.plans / "bugs/fix.md")
    assert rig.run(code=5)["question"] and len(server.requests) == 2
    parked.rename(ready := rig.box.plans / "bugs/fix.md")
    ready.write_text(f"{ready.read_text()}\n{answer}")
    report = rig.run()
    assert [result["attempts"] for result in report["results"]] == [0, 0, 0, 0, 1]
    assert ("in euros" in server.requests[2].prompt) == ("Decisions" in answer)
    assert not report["verified"] and not (tmp_path / "ran").exists()


def test_a_huge_file_is_shown_in_part_and_edited_by_block(rig):
    rig.box.write("calc.py", LONG + BUGGY + LONG.replace("filler", "later"))
    rig.box.commit()
    server = rig.serve(FIX, whole("calc.py", BLOCK))
    report = rig.run()
    assert (report["added"], report["removed"]) == (1, 1)
    assert BUGGY in server.requests[0].prompt and len(server.requests[0].prompt) < 3000
    assert "without having seen all of it" in server.requests[1].prompt


def test_a_model_may_read_and_search_at_no_strike(rig):
    rig.box.write("long.py", LONG)
    rig.box.commit()
    server = rig.serve(
        "SEARCH keep\nSEARCH return", "```\nREAD other.py\nREAD long.py:9-10\n```", FIX, tools=False
    )
    assert rig.run()["results"][0]["attempts"] == 1
    first, second, third = (request.prompt for request in server.requests)
    assert "`READ path`" in first and "other.py:1:KEEP = 1" in second and len(second) < 9000
    assert "other.py, all" in third and "9-10 of 12000:\ndef filler_2():" in third


def test_looking_shows_nothing_ignored_linked_or_outside(rig, tmp_path):
    rig.box.write(".env", "TOKEN=hush\n")
    (tmp_path / "outside").write_text("TOKEN=hush\n")
    (rig.box.root / "link.txt").symlink_to(tmp_path / "outside")
    rig.box.plan("drafts/other.md", goal="TOKEN=hush")
    rig.box.git("add", "--force", ".env")
    rig.box.commit()
    paths = [".env", "link.txt", tmp_path / "outside", "../../../.env", ".plans/drafts/other.md"]
    server = rig.serve("\n".join(f"READ {path}" for path in paths), "SEARCH TOKEN\nREAD .git", FIX)
    rig.run()
    prompt = server.requests[2].prompt
    assert "hush" not in prompt and prompt.count("Error: ") == 6 and "No match" in prompt


def test_looking_is_bounded(rig):
    rig.box.write("long.py", LONG)
    rig.box.commit()
    server = rig.serve("\n".join(f"READ long.py:{n}00" for n in range(1, 50)), max_context=4096)
    assert "repeats itself" in rig.run(code=5)["cause"] and len(server.requests) < 20
    assert max(len(request.prompt) for request in server.requests) < 4 * 4096


def test_an_answer_that_looks_like_a_request_is_still_an_answer(rig):
    server = rig.serve(f"READ this with care.\n{FIX}")
    assert rig.run()["verified"] and len(server.requests) == 1
