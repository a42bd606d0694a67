import pytest

from anchor_tui.engine.doctrine.library import template
from anchor_tui.engine.executors.replies import UnusableReply
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.registry import Endpoint, Registry
from anchor_tui.engine.plans.parse import parse_header
from anchor_tui.engine.runs.planner import planner_messages, read_plan
from tests.support.projects import plan_text
from tests.support.server import Fail, ModelServer, Say

PLAN = plan_text("Plan: Fix it", "Run:\n```sh\n# now\nmake\n```\nand\n```\nmake test\n```")
FOOTER = "\n## Result\ndone\n## How to verify\n```\nmake\n```\n"


@pytest.mark.parametrize(
    "reply",
    [
        PLAN,
        f"Sure!\n## Checks\n1. goal: pass\n\n{PLAN}\n---\n{FOOTER}",
        f"{PLAN}\nLet me know if you want more.",
        f"Here:\n```markdown\n{PLAN}```\nThat is all.",
        f"```\n{PLAN}```\n{FOOTER}",
        f"````md\n{PLAN}{FOOTER}````",
        f"```markdown\n{PLAN}".replace("\n", "\r\n"),
    ],
)
def test_the_plan_is_found_in_the_reply(reply):
    assert read_plan(reply) == PLAN


def test_a_reply_without_real_steps_is_no_plan(box):
    for reply in ("", "1. Which file?", plan_text(steps="None."), template(box.project, "plan")):
        with pytest.raises(UnusableReply, match="steps"):
            read_plan(reply)


def test_the_prompt_is_bounded_and_names_no_address(box):
    for number in range(300):
        box.write(f"lib/module_number_{number}.py", "")
    box.write("z/deep/er/login.py", "")
    box.commit()
    box.write("untracked-login.txt", "")
    endpoints = (
        Endpoint("a", "swarm", "http://127.0.0.1:1/v1", "model-id", Quirks(max_context=9)),
        Endpoint("b" * 60, "reasoner", "", "", Quirks(think_toggle="qwen3")),
    )
    prompt = planner_messages(box.project, "Fix login", "Notes", Registry("", endpoints))[1].content
    assert "\na · swarm · ctx=9 · tiny/fast\n" in prompt
    assert f"\n{'b' * 60} · reasoner · ctx=unspecified · hybrid-…\n" in prompt
    assert "z/deep/er/login.py" in prompt and " more)" in prompt and len(prompt) < 6000
    assert not any(word in prompt for word in ("127.0", "model-id", "untracked"))


def test_an_idea_becomes_a_draft_that_waits_for_its_answers(box):
    reply = plan_text("Plan: ../bugs/x", steps="1. `TODO(owner): which?`", status="ready")
    with ModelServer([reply]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(tier="reasoner"))
        rels = [box.json("plan", "new", "--from", "Fix login!")["rel"] for _ in range(2)]
    assert rels == ["drafts/fix-login.local.md", "drafts/fix-login-2.local.md"]
    text = (box.plans / rels[0]).read_text()
    assert "Fix login!" in text and "Status" not in text
    box.cli("plan", "promote", "fix-login")
    box.cli("next", "--claim", code=1)
    assert "fix-login.local.md: it still has a TODO(" in box.cli("check", code=1).stdout


@pytest.mark.parametrize("reply", ["Which login?", Say(PLAN, finish_reason="length"), Fail(400)])
def test_the_idea_outlives_a_bad_reply(box, reply):
    idea = "Fix login\n## Steps\n1. keep ``` this"
    with ModelServer([reply]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(tier="frontier"))
        assert "your idea is saved" in box.cli("plan", "new", "--from", idea, code=5).stderr
    (text,) = (file.read_text() for file in box.plans.glob("drafts/*.local.md"))
    assert idea in text and parse_header(text, "x").doubts
    assert isinstance(reply, Fail) or getattr(reply, "text", reply) in text


def test_no_planner_says_how_to_get_one(box):
    with ModelServer() as server:
        box.write(".anchor/endpoints.yaml", server.registry(roles={"planner": ["frontier"]}))
        assert "wants tier frontier" in box.cli("plan", "new", "--from", "x", code=2).stderr
    assert "--from takes no title" in box.cli("plan", "new", "t", "--from", "x", code=2).stderr


@pytest.mark.parametrize(
    ("goal", "held"),
    [
        ("TODO(me): why", True),
        ("`a` TODO(me) `b`", True),
        ("Drop `TODO(x)` and ``a ` TODO(y)``", False),
        ("```\nTODO(x)\n```\n<!-- TODO(y) --> A TODO list", False),
    ],
)
def test_only_a_todo_in_prose_holds_a_plan(goal, held):
    assert bool(parse_header(plan_text(goal=goal), "x").doubts) == held
