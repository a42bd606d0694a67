import asyncio
import dataclasses
import json
import traceback
from pathlib import Path

import pytest

from anchor_tui.engine.fleet.client import chat
from anchor_tui.engine.fleet.messages import (
    ContextOverflow,
    Message,
    Outage,
    Rejected,
    Request,
    Unauthorized,
)
from tests.support.projects import wait_until
from tests.support.server import Fail, Hang, ModelServer, Say, closed_url


def recorded(name):
    """A response recorded from a real server."""
    head, _, body = (Path(__file__).parent / f"wire/{name}.txt").read_text().partition("\n\n")
    return Fail(int(head.splitlines()[0].split()[-1]), body)


def events(*deltas, end='data: {"choices": [{"finish_reason": "stop"}]}'):
    lines = (f"data: {json.dumps({'choices': [{'delta': d}]}, ensure_ascii=False)}" for d in deltas)
    return Fail(200, "\r\n\r\n".join([": ping", *lines, end]))


def call(endpoint, prompt="Hello", on_delta=lambda *_: None):
    return chat(endpoint, Request([Message("user", prompt)]), on_delta)


async def ask(reply, prompt="Hello", **quirks):
    with ModelServer([reply]) as server:
        try:
            return await call(server.endpoint(**quirks), prompt)
        finally:
            assert len(server.requests) == 1


async def test_pieces_arrive_before_the_reply_ends_and_cancelling_hangs_up():
    seen = asyncio.Queue()
    with ModelServer([Say(["<thi", "nk>a</th", "ink>b", "c"], hold_after=3)]) as server:
        task = asyncio.create_task(call(server.endpoint(), on_delta=lambda *d: seen.put_nowait(d)))
        assert [await seen.get(), await seen.get()] == [("a", True), ("b", False)]
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.to_thread(wait_until, lambda: server.active == 0)
    body = server.requests[0].body
    assert body["messages"] == [{"role": "user", "content": "Hello"}]
    assert body["stream_options"] == {"include_usage": True}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (recorded("llama-reasoning-stream"), ("ok", "hmm", "stop", None, None, None)),
        (recorded("llama-stream-length-usage"), ("```python\ndef add_", "", "length", 39, 6, 38)),
        (recorded("ollama-stream-length-usage"), ("```python", "", "length", 18, 2, None)),
        (Say("a", "b", stream=False, usage={}), ("a", "b", "stop", None)),
        (events({"reasoning": "r", "reasoning_content": "r"}, {"content": "a"}), ("a", "r")),
        (events({"reasoning": "r", "content": None}), ("", "r")),
        (events({"content": [{"type": "text", "text": "a\u2028b"}]}), ("a\u2028b",)),
        (events({"content": "a"}, end="data: [DONE]"), ("a", "", "stop")),
        (events({"content": None, "refusal": "I can't."}), ("I can't.", "", "content_filter")),
        (Say("a a a", finish_reason="repetition"), ("a a a", "", "length")),
        (Fail(200, '\ufeffdata: {"choices": [{"delta": {"content": "a"}}]}\ndata: [DONE]'), ("a",)),
    ],
)
async def test_reply_shapes(reply, expected):
    assert dataclasses.astuple(await ask(reply))[: len(expected)] == expected


@pytest.mark.parametrize("name", ["llama-think-forced", "llama-reasoning-truncated"])
async def test_recorded_reasoning_stays_out_of_the_text(name):
    reply = await ask(recorded(name))
    assert reply.reasoning and reply.reasoning not in reply.text and "think>" not in reply.text


TOO_LONG = "This model's maximum context length is 4096 tokens."


@pytest.mark.parametrize(
    ("reply", "kind", "cause"),
    [
        (recorded("llama-chat-loading"), Outage, "HTTP 503: Loading model"),
        (Fail(502, "<html>Bad gateway"), Outage, "HTTP 502"),
        (Fail(500, {"error": "timeout: context deadline exceeded"}), Outage, "deadline"),
        (Fail(200, "<!doctype html>\n<p>Sign in"), Outage, "web page"),
        (Fail(200, {"choices": []}), Outage, "no answer"),
        (Fail(200, '{"choices": [', {"Content-Length": 99}), Outage, "connection broken"),
        (Say("a long enough reply", cut_after=1), Outage, "ended before"),
        (Fail(200, {"choices": [{"error": {"message": "gone", "code": 502}}]}), Outage, "gone"),
        (Say("a", finish_reason="abort"), Outage, "ended before"),
        (events({"content": "a"}, end='data: {"error": "\\u001b[2Jdied"}'), Outage, ": died"),
        (Say(["x" * (1 << 20)] * 5), Outage, "limit of 4 MiB"),
        (recorded("llama-wrong-key"), Unauthorized, "set $ANCHOR_API_KEY"),
        (recorded("ollama-unknown-model"), Rejected, "'nope' not found"),
        (Fail(422, {"detail": "bad field"}), Rejected, "bad field"),
        (Fail(200, {"error": "Unexpected endpoint or method."}), Rejected, "base_url"),
        (Fail(307, "", {"Location": "/v1/chat/completions"}), Rejected, "redirect"),
        (recorded("llama-context-exceeded"), ContextOverflow, "5031 tokens"),
        (Fail(400, {"error": {"message": TOO_LONG, "code": 400}}), ContextOverflow, "4096"),
        (Fail(400, {"object": "error", "message": TOO_LONG}), ContextOverflow, "4096"),
        (Fail(500, {"error": "Context size has been exceeded."}), ContextOverflow, "500"),
        (Fail(200, {"error": "loaded with context length of only 9"}), ContextOverflow, "only 9"),
        (events(end='error: {"type": "exceed_context_size_error"}'), ContextOverflow, "exceed"),
    ],
)
async def test_failures_are_typed_and_tried_once(reply, kind, cause):
    with pytest.raises(kind) as caught:
        await ask(reply)
    assert str(caught.value).startswith("endpoint mock: ") and cause in str(caught.value)


@pytest.mark.parametrize(
    ("header", "seconds"), [("7", 7), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None)]
)
async def test_retry_after(header, seconds):
    with pytest.raises(Outage) as caught:
        await ask(Fail(429, headers={"Retry-After": header}))
    assert caught.value.retry_after == seconds


@pytest.mark.parametrize(
    ("said", "lowered"),
    [
        ("maximum context length of 4096 tokens. In all: 96 tokens from the input messages", 3999),
        ("maximum context length is 4096 tokens and your request has 96 input tokens", 3999),
        ("maximum context length is 4096 tokens. However, 4192 (96 in the messages, 4096", 3999),
        ("maximum context length is 4096 tokens. However, about 4192 (96 of text input,", 3999),
        ("maximum context length is 4096 tokens. However, you requested 4096 output tokens", 4029),
        ("max_tokens=4096 cannot be greater than max_model_len=max_total_tokens=2048.", 1981),
        ("max_tokens: 32768 > 4000, which is the maximum allowed number of output tokens", 4000),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 2000]", 2000),
        ("`inputs` tokens + `max_new_tokens` must be <= 16384", 8192),
        ("max_tokens is too large: 4096. This model supports at most 1024 completion tokens", 1024),
    ],
)
async def test_a_reply_allowance_that_does_not_fit_is_lowered_once(said, lowered):
    refusal = Fail(400, {"message": said})
    with ModelServer([refusal]) as server, pytest.raises((ContextOverflow, Rejected)):
        await call(server.endpoint())
    assert [request.body["max_tokens"] for request in server.requests] == [32768, lowered]


async def test_a_reasoning_model_gets_the_settings_that_it_takes():
    def answer(request):
        if "max_tokens" in request.body:
            said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        elif "temperature" in request.body:
            said = "Unsupported value: 'temperature' does not support 0.2 with this model."
        else:
            return str(request.body["max_completion_tokens"])
        return Fail(400, {"error": {"message": said}})

    with ModelServer(answer) as server:
        assert (await call(server.endpoint())).text == "32768"


async def test_a_count_that_fills_the_stated_context_is_a_cut():
    with pytest.raises(ContextOverflow, match="silently cut"):
        await ask(Say("a", usage={"prompt_tokens": 2994}), "word " * 2000, max_context=3000)


async def test_a_closed_port():
    with ModelServer() as server, pytest.raises(Outage, match="connection refused"):
        await call(dataclasses.replace(server.endpoint(), base_url=closed_url()))


@pytest.mark.parametrize("reply", [Hang(), Say("some, then silence", hold_after=1)])
async def test_silence_times_out(reply):
    with ModelServer([reply]) as server, pytest.raises(Outage, match=r"no token for 0\.1 s"):
        await call(server.endpoint(timeout=0.1))


async def test_a_slow_but_steady_reply_outlasts_the_timeout():
    assert (await ask(Say(["x"] * 60, delay=0.02), timeout=1)).text == "x" * 60


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("word " * 2000, recorded("ollama-context-exceeded-ctx512")),
        ("x = f(y)\n" * 1400, Say("a", usage={"prompt_tokens": 2050})),
        ("word " * 4400, Say("a", usage={"prompt_tokens": 4096})),
    ],
    ids=["recorded", "halved", "slightly"],
)
async def test_a_silently_cut_prompt(prompt, reply):
    with pytest.raises(ContextOverflow, match="silently cut"):
        await ask(reply, prompt)


@pytest.mark.parametrize("line", [" " * 120 + "x", "=" * 80, "internationalization"])
async def test_text_that_compresses_well_is_not_taken_for_cut(line):
    assert (await ask(Say("a", usage={"prompt_tokens": 512}), f"{line}\n" * 250)).text == "a"


async def test_only_the_endpoints_own_key_is_sent(monkeypatch):
    with ModelServer() as server, ModelServer() as proxy:
        for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
            monkeypatch.setenv(f"OPENAI_{name}", "private")
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: private\nX-Team: private")
        for name in ("http_proxy", "HTTP_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, proxy.base_url)
        monkeypatch.setenv("no_proxy", "")
        await call(server.endpoint())
        monkeypatch.setenv("ANCHOR_API_KEY", "shared\n")
        await call(server.endpoint())
        monkeypatch.delenv("OWN_KEY", raising=False)
        with pytest.raises(Unauthorized, match="OWN_KEY is not set"):
            await call(server.endpoint(api_key_env="OWN_KEY"))
        monkeypatch.setenv("OWN_KEY", "own")
        await call(server.endpoint(api_key_env="OWN_KEY"))
    sent = [request.headers.get("authorization") for request in server.requests]
    assert sent == [None, "Bearer shared", "Bearer own"]
    assert "private" not in repr(server.requests)


@pytest.mark.parametrize("key", ["hunter2", "hunter2\nmore", "hunter2é"])
async def test_no_error_shows_the_key(monkeypatch, key):
    monkeypatch.setenv("ANCHOR_API_KEY", key)
    echo = Fail(401, {"error": {"message": f"bad key {key}"}})
    with ModelServer([echo]) as server, pytest.raises(Unauthorized) as caught:
        await call(server.endpoint())
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))
