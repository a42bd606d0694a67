"""Tool calls as each server sends them, and what each needs back."""

import json
import random
import re
from dataclasses import replace

import pytest

from anchor_tui.engine.fleet.client import chat
from anchor_tui.engine.fleet.messages import Message, Request
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.request_body import request_body
from anchor_tui.engine.fleet.tool_calls import CallAssembler, calls_in_text
from tests.support.server import Fail, ModelServer, Say

FIRST = Request([Message("user", "Hello")], tools=[{"type": "function"}], opening=1)
A, B = '{"path": "a"}', '{"path": "b"}'
READ_A, READ_B = ("read", {"path": "a"}), ("read", {"path": "b"})
SIGNED = {"google": {"thought_signature": "c2ln"}}


def part(arguments=None, name=None, **keys):
    return {"tool_calls": [{**keys, "function": {"name": name, "arguments": arguments}}]}


def streamed(*deltas, ending="tool_calls", text=""):
    return Say(text, deltas=list(deltas), finish_reason=ending)


def following(reply, origin="mock"):
    results = [Message("tool", "text", call_id=call.id) for call in reply.calls]
    return replace(FIRST, messages=[*FIRST.messages, reply.as_message(origin), *results])


async def exchange(answer, *later, origin="mock"):
    """Return the reply, and the messages of the last request that answers its calls."""
    with ModelServer([answer, *later, "ok"]) as server:
        reply = await chat(server.endpoint(), FIRST, lambda *_: None)
        await chat(server.endpoint(), following(reply, origin), lambda *_: None)
    return reply, server.requests[-1].body["messages"][1:]


WHOLE = {
    "tool_calls": [
        {"id": n, "function": {"name": "read", "arguments": a}} for n, a in (("1", A), ("2", B))
    ]
}
XML = "<tool_call>\n<function=read>\n<parameter=path>\n{}\n</parameter>\n</function>\n</tool_call>"
GLM = "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>{}</arg_value>\n</tool_call>"
HERMES = '{{"name": "read", "arguments": {}}}'
TWO_CALLS = {
    "interleaved": streamed(
        *(part(name="read", index=n, id=f"c{n}") for n in (0, 1)),
        *(part(text, index=n) for n, text in ((0, A[:5]), (1, B[:5]), (0, A[5:]), (1, B[5:]))),
    ),
    "unstreamed": Fail(200, {"choices": [{"message": WHOLE, "finish_reason": "tool_calls"}]}),
    "whole, ending in stop": streamed(WHOLE, ending="stop"),
    "name in pieces": streamed(
        *(part(name="re", index=0, id=17), part(name="ad", index=0), part(A, index=0)),
        part(B, "read", index=1, id="18"),
    ),
    "name repeated": streamed(
        part(A[:5], "read", index=0), part(A[5:], "read", index=0), part(B, "read", index=1)
    ),
    "no index": streamed(part(A[:5], "read", id="x"), part(A[5:]), part(B, "read", id="y")),
    "index 0 for all": streamed(part(A, "read", index=0, id="x"), part(B, "read", index=0, id="y")),
    "empty ids": streamed(part(A, "read", index=0, id=""), part(B, "read", index=0, id="")),
    "one id for all": streamed(part(A, "read", index=0, id="x"), part(B, "read", index=1, id="x")),
    "objects": streamed(part({"path": "a"}, "read", index=0), part(json.dumps(B), "read", index=1)),
    "tokens in the name": streamed(
        part(A, "read<|channel|>commentary", index=0), part(B, "functions.read", index=1)
    ),
    "xml in content": Say("Looking.\n" + XML.format("a") + XML.format("b"), reasoning="Hm."),
    "xml in reasoning": Say(reasoning="Hm. " + XML.format("a") + "\n" + XML.format("b")),
    "empty list": streamed({"tool_calls": []}, text=XML.format("a") + XML.format("b")),
    "hermes": Say("".join(f"<tool_call>\n{HERMES.format(a)}\n</tool_call>" for a in (A, B))),
    "glm": Say(GLM.format("a") + GLM.format("b")),
    "lm studio": Say(
        "".join(f"[TOOL_REQUEST]{HERMES.format(a)}[END_TOOL_REQUEST]" for a in (A, B))
    ),
    "mistral": Say(f"[TOOL_CALLS]read[ARGS]{A}[TOOL_CALLS][{HERMES.format(B)}]"),
    "gpt-oss": Say(
        "<|channel|>analysis<|message|>Hm.<|end|>"
        + "".join(
            "<|start|>assistant<|channel|>commentary to=functions.read "
            f"<|constrain|>json<|message|>{a}<|call|>"
            for a in (A, B)
        )
    ),
    "bare json": Say(f"```json\n[{HERMES.format(A)}, {HERMES.format(B)}]\n```"),
}


@pytest.mark.parametrize("answer", TWO_CALLS.values(), ids=TWO_CALLS)
async def test_every_form_gives_the_calls_and_each_is_answered_by_its_id(answer):
    reply, (said, *results) = await exchange(answer)
    assert [(call.name, call.arguments) for call in reply.calls] == [READ_A, READ_B]
    assert reply.text in ("", "Looking.")
    ids = [call["id"] for call in said["tool_calls"]]
    assert [call["function"]["arguments"] for call in said["tool_calls"]] == [A, B]
    assert [result["tool_call_id"] for result in results] == ids
    assert len(set(ids)) == 2 and all(isinstance(one, str) and one for one in ids)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        (streamed(part(A[:7], "read", index=0)), "not valid JSON"),
        (streamed(part("[1]", "read", index=0)), "one JSON object"),
        (streamed(part('{"start": NaN}', "read", index=0)), "one JSON object"),
        (streamed(part(A, "write", index=0), ending="length"), "length limit"),
        (Say("<tool_call>\n<function=write>\n<parameter=content>\nhalf"), "not closed"),
        (Say('<tool_call>{"name": "read", "argu'), "not valid JSON"),
    ],
)
async def test_a_broken_call_has_a_problem_and_its_arguments_never_go_back(answer, problem):
    reply, (said, _) = await exchange(answer)
    assert problem in reply.calls[0].problem and reply.calls[0].arguments == {}
    assert said["tool_calls"][0]["function"]["arguments"] == "{}"


@pytest.mark.parametrize(
    "answer",
    [
        streamed({"tool_calls": []}),
        Fail(500, {"error": {"message": "Failed to parse input at pos 13: <tool_call>"}}),
        Fail(500, {"error": {"message": "error parsing tool call: raw='{'"}}),
    ],
)
async def test_a_call_that_the_server_could_not_parse_is_no_outage(answer):
    assert (await exchange(answer))[0].lost_its_call


@pytest.mark.parametrize(
    "answer",
    [
        Say(f"File: a.md\n```\n{XML.format('a')}\n```"),
        Say("It now parses `<tool_call>` too."),
        Say("Done.", reasoning=XML.format("a")),
        Say('{"name": "my-package"}'),
    ],
)
async def test_a_quoted_or_drafted_call_is_not_made(answer):
    reply, _ = await exchange(answer)
    assert not reply.calls and reply.text == answer.text


DETAILS = [{"type": "reasoning.text", "text": "Hm"}, {"type": "reasoning.encrypted", "data": "x"}]
CALL = part(A, "read", index=0, id="call_long_identifier")


@pytest.mark.parametrize(
    ("deltas", "fields"),
    [
        ([{"reasoning": "H"}, {"reasoning": "m"}], {"reasoning": "Hm"}),
        ([{"reasoning_content": "Hm"}], {"reasoning_content": "Hm"}),
        ([{"reasoning_details": [one]} for one in DETAILS], {"reasoning_details": DETAILS}),
    ],
)
async def test_reasoning_goes_back_as_it_came_and_only_to_its_own_server(deltas, fields):
    _, (own, _) = await exchange(streamed(*deltas, CALL))
    assert {name: value for name, value in own.items() if "reasoning" in name} == fields
    assert own["tool_calls"][0]["id"] == "call_long_identifier"
    _, (other, result) = await exchange(streamed(*deltas, CALL), origin="elsewhere")
    assert set(other) == {"role", "content", "tool_calls"}
    assert re.fullmatch("[a-z0-9]{9}", result["tool_call_id"])
    assert other["tool_calls"][0]["id"] == result["tool_call_id"]


@pytest.mark.parametrize(
    "deltas",
    [
        [part(A, "read", extra_content=SIGNED)],
        [CALL, {"tool_calls": [{"extra_content": SIGNED}]}],
        [{"tool_calls": [{"index": 1, "extra_content": SIGNED}]}, CALL],
        [CALL, {"extra_content": SIGNED}],
    ],
)
async def test_a_signature_goes_back_with_its_call(deltas):
    _, (said, _) = await exchange(streamed(*deltas, ending="stop"))
    assert [call["extra_content"] for call in said["tool_calls"]] == [SIGNED]


@pytest.mark.parametrize(
    ("complaint", "origin", "is_mended"),
    [
        ("Missing `reasoning_content` field", "other", lambda m: m["reasoning_content"] == ""),
        ("call is missing a thought_signature", "other", lambda m: "skip_thought" in str(m)),
        ("property 'reasoning' is unsupported", "mock", lambda m: "reasoning" not in m),
    ],
)
async def test_a_server_that_names_a_field_of_the_history_gets_it_mended(
    complaint, origin, is_mended
):
    refusal = Fail(400, {"error": {"message": complaint}})
    _, (said, _) = await exchange(streamed({"reasoning": "Hm"}, CALL), refusal, origin=origin)
    assert is_mended(said)


@pytest.mark.parametrize(
    ("host", "model", "asked"),
    [
        ("127.0.0.1", "Qwen/Qwen3.6-27B", '"preserve_thinking": true'),
        ("127.0.0.1", "GLM-5.2", '"clear_thinking": false'),
        ("api.openai.com", "gpt-5", '"prompt_cache_key"'),
        ("openrouter.ai", "anthropic/claude-opus", '"cache_control"'),
        ("openrouter.ai", "qwen/qwen3-coder", '"cache_control"'),
    ],
)
def test_a_conversation_asks_for_caching_where_that_is_needed(host, model, asked):
    endpoint = Endpoint("e", "executor", f"https://{host}/v1", model)
    assert asked in json.dumps(request_body(endpoint, FIRST))
    assert asked not in json.dumps(
        request_body(replace(endpoint, model="m", base_url="http://h"), FIRST)
    )


def test_damaged_calls_never_raise_or_give_arguments_that_cannot_be_sent():
    rng, texts = random.Random(5), [a.text for a in TWO_CALLS.values() if getattr(a, "text", "")]
    odd = [None, 1, "", "{", A, [], {"a": "\ud800"}, "read"]
    for _ in range(2000):
        text, assembler = rng.choice(texts), CallAssembler()
        cut = rng.randrange(len(text))
        found = calls_in_text(text[:cut] + rng.choice(texts)[rng.randrange(40) :])[1]
        for _ in range(3):
            fragment = part(*rng.choices(odd, k=2), index=rng.choice(odd), id=rng.choice(odd))
            assembler.add(fragment["tool_calls"][0])
        for call in (*found, *assembler.finish()):
            assert re.fullmatch(r"[\w-]+", call.name) and call.as_text.encode()
