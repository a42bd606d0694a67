import re

import pytest

from anchor_tui.engine.doctrine.library import VARIANTS, doctrine, system_prompt, template
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.drafts import Draft, draft_text
from anchor_tui.engine.plans.parse import parse_header

HEADINGS = {
    "plan": "Plan, Progress, Goal, Context read, Dependencies (how to fill), Constraints,"
    " Conventions, Steps, Risks, Escalation triggers, Done when",
    "task-spec": "Task, Budget, Goal, Files in scope, Provided context, Constraints,"
    " Acceptance criteria, Definition of done, Out of scope",
    "review": "Review, Inputs, Checklist, Verdict, Notes for next task",
    "verification": "Verification, Automated, Manual spot-checks, Outcome",
    "handoff": "Handoff, Done, Remaining, Decisions made, Files touched, Open concerns",
}


@pytest.mark.parametrize("name", HEADINGS)
def test_templates_have_anchors_headings(box, name):
    found = re.findall(r"^##? ([^:\n]+)", template(box.project, name), re.M)
    assert ", ".join(found) == HEADINGS[name]


def test_a_new_draft_is_the_plan_template_without_its_optional_sections(box):
    blank = template(box.project, "plan")
    frame = [line for line in draft_text(Draft("<title>")).splitlines() if line]
    filled_in = [line for line in frame if line not in blank.splitlines()]
    assert [line[:5] for line in filled_in] == ["<titl", "| 1 |", "- Eve"]
    assert (parse_header(blank, "x").doubts, parse_header(blank, "x").depends_on) == ((), ())


def test_variants_add_to_the_core_that_is_in_force(box):
    assert len(re.findall(r"^\d+\. ", system_prompt(box.project), re.M)) == 15
    box.write(".anchor/system-prompts/mythos-core.md", "Ours.\n")
    prompts = {system_prompt(box.project, model) for model in VARIANTS}
    assert len(prompts) == 5 and all(prompt.startswith("Ours.\n\n") for prompt in prompts)
    box.write(".anchor/system-prompts/qwen3.md", "Whole.")
    assert system_prompt(box.project, "qwen3") == "Whole."


def test_a_projects_own_files_win(box):
    assert doctrine(box.project).startswith("# Doctrine")
    box.write(".anchor/ANCHOR.md", "hidden\r\n".encode("utf-16"))
    assert doctrine(box.project) == "hidden\n"
    box.write("anchor/ANCHOR.md", "plain")
    assert doctrine(box.project) == "plain"


def test_nothing_outside_the_doctrine_is_read(box, tmp_path):
    box.write("anchor/ANCHOR.md", "text")
    for lookup in (template, system_prompt):
        with pytest.raises(AnchorError, match="Unknown"):
            lookup(box.project, "../ANCHOR")
    (tmp_path / "plan.md").write_text("private")
    (box.root / "anchor/templates").symlink_to(tmp_path)
    with pytest.raises(AnchorError, match="leaves the project"):
        template(box.project, "plan")
