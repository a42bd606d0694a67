import pytest

from anchor_tui.engine.doctrine.library import template
from anchor_tui.engine.executors.replies import UnusableReply
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.models.route import role_by_keywords, route
from anchor_tui.engine.specs.tuner import preflight, tune
from tests.support.server import Fail, ModelServer, Say

BUDGET = "## Budget\n- Context window: unspecified\n- Output ceiling: unspecified\n- Never"


@pytest.mark.parametrize(
    ("task", "role"),
    [
        ("Review the ARCHITECTURE", "planner"),
        ("rename, then check\nthe output", "critic"),
        ("an off-by_one", "critic"),
        ("Summarise it", "tuner"),
        ("improve the preview formatter", None),
    ],
)
def test_keywords(task, role):
    assert role_by_keywords(task) == role


@pytest.mark.parametrize(
    ("said", "role"), [("Critic.", "critic"), ("not a critic", "executor"), (Fail(400), "executor")]
)
async def test_the_tuner_may_classify(box, said, role):
    with ModelServer([said]) as server:
        registry = Registry("", (server.endpoint(), server.endpoint("deep", "reasoner")))
        routed = await route(
            box.project, registry, "x", send=False, ask_model=True, on_notice=print
        )
    assert (routed.role, [r.body["max_tokens"] for r in server.requests]) == (role, [8])


def test_route_contacts_nobody_until_told_to_send(box):
    with ModelServer(["\x1b[2Jfine\n"]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(tier="reasoner", think_toggle="qwen3"))
        done = box.cli("route", "audit it")
        line = "role=critic endpoint=mock model=mock-model tier=reasoner\n"
        assert (done.stdout, done.stderr, server.requests + server.probes) == ("", line, [])
        done = box.cli("route", "audit it", "--send")
    assert (done.stdout, done.stderr) == ("fine\n", line)
    assert server.requests[0].prompt.endswith("audit it /think")


def test_tune_computes_the_budget_and_adds_the_fleet(box):
    said = "# Task: A\n## Budget\n- 1M\n## Provided context\nTODO(owner): ?\n# goal:\nB"
    with ModelServer([f"```\n{said}\n```"]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(max_context=4000))
        done = box.cli("tune", "--target", "mock", "-o", "spec.md", stdin="\ufeffdelegate\r\n")
    ceiling = 4000 - (len(template(box.project, "task-spec")) // 4 + 1) - 3 - 512
    spec = (box.root / "spec.md").read_text()
    assert spec.startswith(
        f"# Task: A\n\n## Budget\n- Context window: 4000\n- Output ceiling: {ceiling}\n"
    )
    assert spec.endswith("mock · executor · ctx=4000 · mid executor\n\n## Goal\nB\n")
    assert "1M" not in spec and "UNRESOLVED TODOs: 1" in done.stderr
    assert server.requests[0].body["temperature"] == 0.3
    assert "empty" in box.cli("tune", "-", stdin=" \n", code=2).stderr


@pytest.mark.parametrize("title", ["# Task: A\n\n", ""])
async def test_a_missing_budget_is_inserted(box, title):
    with ModelServer([f"{title}## Provided context\nB"]) as server:
        spec = await tune(box.project, Registry("", (server.endpoint(),)), "fix it")
    assert spec.startswith(title + BUDGET) and spec.endswith("\n\n## Provided context\nB\n")


@pytest.mark.parametrize("reply", [Say("# Task: A", finish_reason="length"), Say("", "hmm")])
async def test_half_a_spec_is_refused(box, reply):
    with ModelServer([reply]) as server, pytest.raises(UnusableReply):
        await tune(box.project, Registry("", (server.endpoint(),)), "fix it")


def test_preflight(box):
    assert preflight(template(box.project, "task-spec").upper()).text.startswith("PASS")
    assert preflight("## Files in scope\n## Acceptance criteria TODO(a) TODO(b)").text.startswith(
        "MISSING SECTIONS: ## Goal, ## Definition of done\nUNRESOLVED TODOs: 2\nDo not execute"
    )
