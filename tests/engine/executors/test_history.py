"""A conversation near the end of its context, and one with a model that cannot use tools."""

from dataclasses import replace
from itertools import pairwise

import pytest

from tests.support.rig import DONE, FIX, MEND, WRONG
from tests.support.server import Fail, Say, call, calls

READS = [call("read", path=f"part{n}.txt") for n in range(12)]
TOO_LONG = Fail(400, {"error": {"message": "too big", "type": "exceed_context_size_error"}})


@pytest.fixture
def rig(rig):
    for n in range(12):
        rig.box.write(f"part{n}.txt", f"part {n}\n" + "some words\n" * 250)
    rig.box.commit()
    return rig


def breaks(server):
    """Count the prompts that do not start with the whole of the one before."""
    sent = [request.body["messages"] for request in server.requests]
    return sum(b[: len(a)] != a for a, b in pairwise(sent))


def test_old_output_is_masked_in_bulk_and_the_task_stays(rig):
    server = rig.serve(*READS, MEND, DONE, max_context=8000)
    assert rig.run()["results"][0]["attempts"] == 1 and 1 <= breaks(server) <= 2
    last = server.requests[-1].prompt
    assert "Task: Fix add" in last and "part 0\n" not in last and "part 11\n" in last


def test_a_server_that_refuses_a_long_prompt_gets_a_masked_one(rig):
    script = iter([*READS, MEND, DONE])
    server = rig.serve(lambda request: TOO_LONG if len(request.prompt) > 20_000 else next(script))
    assert rig.run()["results"][0]["attempts"] == 1
    assert sum(len(request.prompt) > 20_000 for request in server.requests) == 1


@pytest.mark.parametrize("is_ollama", [False, True])
def test_a_server_that_silently_drops_the_task_is_not_believed(rig, is_ollama):
    script, context = iter([*READS, MEND, DONE]), 5000

    def reply(request):
        sizes = [len(str(message)) // 4 for message in request.body["messages"]]
        is_whole = 400 + sum(sizes) <= context
        while 400 + sum(sizes) > context - 800 * (not is_whole):
            del sizes[1]
        answer = next(script) if is_whole else Say(WRONG)
        answer = Say(answer) if isinstance(answer, str) else replace(answer)
        answer.usage = {"prompt_tokens": 400 + sum(sizes), "completion_tokens": 9}
        answer.fingerprint = "fp_ollama" * is_ollama
        return answer

    server = rig.serve(reply)
    server.pages["/api/ps"] = {"models": [{"name": "mock-model", "context_length": context}]}
    assert rig.run()["verified"] and "check failed" not in rig.log
    # Ollama tells its context, so no prompt has to overflow it.
    assert len(server.requests) == 14 + (not is_ollama)


@pytest.mark.parametrize("writes_handoff", [True, False])
def test_what_masking_cannot_mend_is_handed_off_with_the_work(rig, writes_handoff):
    handoff = (
        "## Done\n- the sum\n## Remaining\n### Close\n- Verify by: eye\n"
        "## Decisions made\n## Files touched\n## Open concerns\n"
    )

    def reply(request):
        if "CONTINUATION" in request.prompt:
            return DONE
        if "BUDGET NOTICE" in request.prompt and writes_handoff:
            return handoff
        turn = len(request.body["messages"])
        return MEND if turn == 2 else calls(("search", {"pattern": f"x{turn}"}), text="Hm. " * 500)

    server = rig.serve(reply, max_context=4000)
    report = rig.run()
    assert report["verified"] and report["results"][0]["windows"] == 2
    assert "a + b" in server.requests[-1].prompt and "BUDGET NOTICE" in server.requests[-2].prompt


def test_a_first_message_that_the_server_refuses_is_made_shorter(rig):
    rig.plan(("Fix add, as part1.txt and part2.txt say", "calc.py", "true"))
    server = rig.serve(lambda request: TOO_LONG if len(request.prompt) > 4000 else FIX)
    assert rig.run()["results"][0]["attempts"] == 1 and "a - b" in server.requests[-1].prompt


@pytest.mark.parametrize(
    "refusal",
    [
        Fail(400, {"error": {"message": '"auto" tool choice requires --enable-auto-tool-choice'}}),
        Fail(400, {"error": {"message": "library/smol:latest does not support tools"}}),
        Fail(400, {"error": {"message": "Function tools with reasoning_effort are not supported"}}),
        Fail(404, {"error": {"message": "No endpoints found that support tool use."}}),
        Fail(500, {"error": {"message": "tools param requires --jinja flag"}}),
        "I would be happy to help with that!",
    ],
    ids=["vllm", "ollama", "openai", "openrouter", "llama.cpp", "prose"],
)
def test_without_tools_a_model_gets_the_text_prompt_with_no_strike_and_is_remembered(rig, refusal):
    server = rig.serve(lambda request: refusal if request.tools else FIX)
    assert rig.run()["results"][0]["attempts"] == 1 and "def area" in server.requests[1].prompt
    rig.plan(rel="bugs/two.md")
    rig.run("bugs/two.md")
    assert [bool(request.tools) for request in server.requests] == [True, False, False]


def test_another_complaint_about_a_tool_is_no_refusal_of_tools(rig):
    server = rig.serve(
        MEND, Fail(400, {"error": {"message": "Invalid 'messages[3].tool_call_id'"}})
    )
    assert "tool_call_id" in rig.run(code=2)["cause"] and len(server.requests) == 2


def test_a_wrong_parser_that_loses_every_call_ends_in_the_text_prompt(rig):
    server = rig.serve(lambda request: Say(finish_reason="tool_calls") if request.tools else FIX)
    assert rig.run()["results"][0]["attempts"] == 1 and len(server.requests) == 4
    assert "could not parse your tool call" in server.requests[1].last


def test_a_model_that_has_called_a_tool_keeps_them(rig):
    rig.serve(MEND, DONE, "Let me think.", MEND, DONE)
    rig.run()
    rig.plan(rel="bugs/two.md")
    assert rig.run("bugs/two.md")["verified"] and all(r.tools for r in rig.server.requests)


@pytest.mark.parametrize(
    ("model", "quirks", "has_tools"),
    [
        ("Qwen/Qwen2.5-Coder-32B-Instruct", {}, False),
        ("smollm2:1.7b", {}, False),
        ("smollm2:1.7b", {"tools": True}, True),
        ("Qwen3-Coder-Next", {}, True),
        ("Qwen3-Coder-Next", {"tools": False}, False),
    ],
)
def test_the_quirk_and_then_the_family_decide(rig, model, quirks, has_tools):
    server = rig.serve(FIX)
    rig.box.write(".anchor/endpoints.yaml", server.registry(**quirks).replace("mock-model", model))
    rig.run()
    assert bool(server.requests[0].tools) == has_tools


def test_a_conversation_fails_over_to_an_endpoint_without_tools(rig):
    refusal = Fail(400, {"error": {"message": "does not support tools"}})
    servers = rig.fleet(
        ("desk", "executor", [MEND, Fail(500)]),
        ("big", "executor-heavy", lambda request: refusal if request.tools else DONE),
    )
    assert rig.run()["results"][0]["attempts"] == 1
    messages = servers["big"].requests[-1].body["messages"]
    assert [set(message) for message in messages] == [{"role", "content"}] * len(messages)
    assert '"name": "edit"' in messages[-2]["content"] and messages[-1]["role"] == "user"
