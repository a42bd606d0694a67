"""Whole runs against servers that refuse, count and list as the real ones do."""

import json
import socketserver
import threading
from urllib.parse import urlsplit

import pytest

from anchor_tui.engine.fleet.client import chat
from anchor_tui.engine.fleet.messages import Message, Outage, Request
from anchor_tui.engine.fleet.probe import read_once
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.request_body import request_body
from anchor_tui.engine.journal.calls import dispatcher_for
from tests.support.rig import DONE, FIX, MEND
from tests.support.server import Fail, ModelServer, Say, call, closed_url


def listing(**fields):
    return Fail(200, {"data": [{"id": "mock-model", **fields}]})


def refusal(message, status=400):
    return Fail(status, {"error": {"message": message}})


def endpoint_json(rig, **options):
    return rig.box.json("fleet", **options)["endpoints"][0]


def used(rig):
    return rig.box.json("runs", "usage")


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("temperature", "`temperature` is deprecated for this model."),
        ("top_k", 'Invalid JSON payload received. Unknown name "top_k": Cannot find field.'),
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
    ],
)
def test_a_refused_field_is_dropped_and_other_processes_remember(rig, field, message):
    server = rig.serve(
        lambda request: refusal(message) if field in request.body else FIX, sampling={"top_k": 5}
    )
    rig.run()
    rig.box.cli("fleet", "--check")
    assert [field in request.body for request in server.requests] == [True, False, False]
    assert endpoint_json(rig)["left_out"] == [field]


def test_only_the_refused_field_goes_and_a_corrected_one_comes_back(rig):
    def answer(request):
        fields = {name: value for name, value in request.body.items() if name != "messages"}
        is_wrong = request.body.get("top_k") == -5
        return refusal(f"{{'loc': ('body', 'top_k'), 'input': {fields}}}") if is_wrong else "ready"

    server = rig.serve(answer, sampling={"top_p": 0.9, "top_k": -5})
    rig.box.cli("fleet", "--check")
    assert endpoint_json(rig)["left_out"] == ["top_k"]
    rig.box.cli("fleet", "edit", "mock", "--quirk", "sampling={top_k: 5}")
    rig.box.cli("fleet", "--check")
    assert (server.requests[-1].body["top_k"], endpoint_json(rig)["left_out"]) == (5, [])


async def test_a_long_prompt_that_was_underestimated_still_gets_its_reply():
    def vllm(request):
        if (wanted := request.body["max_tokens"]) + 56_000 <= 65_536:
            return "fits"
        return refusal(
            f"maximum context length is 65536 tokens. However, you requested {wanted} output tokens"
        )

    with ModelServer(vllm) as server:
        request = Request([Message("user", "x" * 180_000)])
        reply = await chat(server.endpoint(max_context=65_536), request, lambda *_: None)
    assert reply.text == "fits"


async def test_a_remembered_context_is_not_held_against_a_server_that_is_down(box):
    with ModelServer(models=listing(max_model_len=4096)) as server:
        endpoint = server.endpoint(retry_seconds=0)
        await read_once([endpoint])
    with pytest.raises(Outage):
        request = Request([Message("user", "x" * 40_000)])
        await dispatcher_for(box.project, "test", "executor").ask([[endpoint]], request)


def test_a_field_is_not_blamed_if_the_request_fails_without_it_too(rig):
    rig.serve(refusal("Bad request: {model, temperature, messages}"))
    rig.run(code=2)
    assert endpoint_json(rig)["left_out"] == []


def test_anthropics_list_takes_another_header_and_names_dated_models(rig, monkeypatch):
    def models(request):
        if (
            request.headers.get("x-api-key") != "sk-1234567890"
            or "anthropic-version" not in request.headers
        ):
            return Fail(401, {"type": "error", "error": {"message": "Invalid bearer token"}})
        model = {"id": "mock-model-20260101", "max_input_tokens": 200_000, "max_tokens": 16_000}
        return {"data": [model], "has_more": True}

    monkeypatch.setenv("ANCHOR_API_KEY", "sk-1234567890")
    server = rig.serve(FIX)
    server.pages["/v1/models"] = models
    rig.run()
    assert server.requests[0].headers["authorization"] == "Bearer sk-1234567890"
    assert server.requests[0].body["max_tokens"] == 16_000
    shown = endpoint_json(rig)
    assert (shown["status"], shown["served"]["context"], shown["warnings"]) == ("up", 200_000, [])
    assert endpoint_json(rig, env={"ANCHOR_API_KEY": "wrong"})["status"] == "unauthorized"


def thinks_for(needed):
    def answer(request):
        if (allowed := request.body["max_tokens"]) < needed:
            return Say(
                reasoning="Hmm.", finish_reason="length", usage={"completion_tokens": allowed}
            )
        return Say(FIX, reasoning="Hmm.")

    return answer


@pytest.mark.parametrize(
    ("context", "needed"), [(None, 12_000), (16_384, 12_000), (262_144, 60_000)]
)
def test_a_thinking_model_has_room_at_once(rig, context, needed):
    server = rig.serve(thinks_for(needed), models=listing(max_model_len=context))
    rig.run()
    (request,) = server.requests
    assert needed <= request.body["max_tokens"] < (context or 10**6)


def test_a_cut_at_the_largest_allowance_is_a_strike_that_names_its_cause(rig):
    rig.serve(thinks_for(12_000), models=listing(max_model_len=8192))
    assert "cut off while reasoning" in rig.run(code=5)["cause"]


def test_a_cut_by_a_context_full_of_old_results_is_asked_again(rig):
    def answer(request):
        if len(server.requests) < 4:
            return call("read", path=f"big{len(server.requests)}.py")
        if "removed to make room" not in request.prompt:
            usage = {
                "prompt_tokens": len(request.prompt) // 3,
                "completion_tokens": request.body["max_tokens"],
            }
            return Say(reasoning="Hmm.", finish_reason="length", usage=usage)
        return FIX

    for number in (1, 2, 3):
        rig.box.write(f"big{number}.py", "value = 12345\n" * 300)
    rig.box.commit()
    server = rig.serve(answer, models=listing(max_model_len=16_384))
    rig.run()
    assert len(server.requests) == 5 and "cut off" not in server.requests[-1].prompt


@pytest.mark.parametrize(
    ("served", "stated", "shows_the_file"),
    [(262_144, None, True), (8192, None, False), (262_144, 8192, False), (8192, 262_144, False)],
)
def test_the_served_context_is_used_unless_the_registry_states_less(
    rig, served, stated, shows_the_file
):
    rig.box.write(
        "calc.py",
        "".join(f"A{n} = {n}\n" for n in range(3000)) + "def add(a, b):\n    return a - b\n",
    )
    rig.box.commit()
    server = rig.serve(
        MEND, DONE, models=listing(max_model_len=served), max_context=stated, tools=False
    )
    server.replies = [
        "calc.py\n<<<<<<< SEARCH\n    return a - b\n=======\n    return a + b\n>>>>>>> REPLACE\n"
        + DONE
    ]
    rig.run()
    first = server.requests[0]
    assert ("A1500 = " in first.prompt) == shows_the_file
    assert len(first.prompt) // 5 + first.body["max_tokens"] <= min(served, stated or served)


@pytest.mark.parametrize(
    ("model", "quirks", "asked", "expected"),
    [
        ("Qwen/Qwen3.5-27B", {}, {}, {"temperature": 0.6, "top_p": 0.95, "top_k": 20}),
        (
            "qwen3-coder:30b",
            {},
            {},
            {"temperature": 0.7, "top_p": 0.8, "chat_template_kwargs": None},
        ),
        ("Qwen3-4B-Instruct-2507", {}, {}, {"temperature": 0.7}),
        ("openai/gpt-oss-120b", {}, {"temperature": 0.8}, {"temperature": 1.0}),
        ("Devstral-Small-2", {}, {"temperature": 0.8}, {"temperature": 0.8}),
        (
            "gemma-4-31b-it",
            {},
            {},
            {"top_k": 64, "chat_template_kwargs": {"enable_thinking": True}},
        ),
        ("qwen3.5:9b", {}, {"max_tokens": 8}, {"chat_template_kwargs": {"enable_thinking": False}}),
        ("qwen3.5:9b", {"reasoning_effort": "none"}, {}, {"temperature": 0.7, "top_p": 0.8}),
        (
            "qwen3.5:9b",
            {"temperature": 0.1, "sampling": {"top_k": 3}},
            {},
            {"temperature": 0.1, "top_k": 3},
        ),
        ("qwen3.5:9b", {"temperature": 0}, {}, {"temperature": 0.6}),
        ("qwen3.5:9b", {"sampling": {"temperature": 0.1}}, {}, {"temperature": 0.1}),
        ("claude-opus-4-8", {}, {"temperature": 0.8}, {"temperature": None}),
        ("claude-opus-4-8", {"max_context": 10**6}, {}, {"max_tokens": 64_000}),
        ("models/gemini-3-pro", {}, {}, {"temperature": None}),
    ],
)
def test_sampling_and_thinking_follow_the_family(model, quirks, asked, expected):
    endpoint = Endpoint("e", "executor", "http://h/v1", model, Quirks(**quirks))
    body = request_body(endpoint, Request([Message("user", "Hi")], **asked))
    assert {key: body.get(key) for key in expected} == expected


def test_the_family_is_told_from_what_an_alias_stands_for(rig):
    server = rig.serve(FIX, models=listing(root="Qwen/Qwen3-Coder-30B-A3B-Instruct"))
    rig.run()
    assert server.requests[0].body["temperature"] == 0.7


def test_gemini_is_waited_for_counted_and_matched(rig):
    said = "This model is currently experiencing high demand. Please try again later."
    busy = Fail(503, [{"error": {"code": 503, "message": said, "status": "UNAVAILABLE"}}])
    usage = {"prompt_tokens": 200, "completion_tokens": 100, "total_tokens": 5200}
    models = Fail(200, {"data": [{"id": "models/mock-model"}]})
    rig.serve(busy, Say(FIX, usage=usage), models=models, prices={"input": 0, "output": 1000})
    rig.run()
    assert (used(rig)["completion_tokens"], used(rig)["cost"]) == (5000, 5)
    assert endpoint_json(rig)["warnings"] == []


def test_openrouter_gives_its_context_and_cost_and_says_what_it_can_afford(rig):
    def answer(request):
        if (wanted := request.body["max_tokens"]) > 3919:
            said = f"You requested up to {wanted} tokens, but can only afford 3919."
            return refusal(f"This request requires more credits, or fewer max_tokens. {said}", 402)
        usage = {"prompt_tokens": 200, "completion_tokens": 9, "cost": 0.25}
        return Say(FIX, usage=usage, finish_reason=ending)

    models = listing(
        context_length=131_072, pricing={"prompt": "0.000003", "completion": "0.000015"}
    )
    rig.serve(answer, models=models)
    rig.settings(cost_budget=10)
    ending = "length"
    assert "more credits" in rig.run(code=2)["cause"] and rig.box.lane("bugs") == ["fix.md"]
    before, ending = used(rig)["cost"], "stop"
    rig.run()
    assert before == 0.25 and used(rig)["cost"] == pytest.approx(before + 0.25)
    assert endpoint_json(rig)["served"]["context"] == 131_072


def test_cached_input_has_its_own_price(rig):
    usage = {
        "prompt_tokens": 200,
        "completion_tokens": 10,
        "prompt_tokens_details": {"cached_tokens": 150},
    }
    rig.serve(Say(FIX, usage=usage), prices={"input": 1000, "output": 2000, "cached": 100})
    rig.run()
    assert used(rig)["cost"] == pytest.approx((50 * 1000 + 150 * 100 + 10 * 2000) / 1e6)


@pytest.mark.parametrize("is_in_variable", [False, True])
def test_a_server_behind_a_proxy(rig, monkeypatch, is_in_variable):
    server, hidden, seen = rig.serve(FIX), closed_url(), []

    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            address = urlsplit(server.base_url)
            with socketserver.socket.create_connection((address.hostname, address.port)) as far:
                seen.append(sent := self.request.recv(1 << 20))
                far.sendall(sent.replace(hidden.encode(), b"/v1", 1))
                threading.Thread(target=forward, args=(self.request, far), daemon=True).start()
                forward(far, self.request)

    def forward(source, target):
        try:
            while chunk := source.recv(1 << 20):
                target.sendall(chunk)
        except OSError:
            return

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        place = f"127.0.0.1:{proxy.server_address[1]}"
        monkeypatch.setenv("WORK_PROXY", f"http://me:pw@{place}")
        text = server.registry(proxy="$WORK_PROXY" if is_in_variable else f"http://{place}")
        rig.box.write(".anchor/endpoints.yaml", text.replace(server.base_url, hidden))
        rig.run()
        proxy.shutdown()
    assert (b"proxy-authorization" in seen[-1].lower()) == is_in_variable
    monkeypatch.delenv("WORK_PROXY")
    assert ("$WORK_PROXY" in endpoint_json(rig)["cause"]) == is_in_variable


def ollama(rig, *replies, context):
    """Its context is known only once the model is loaded."""
    server, loaded = rig.serve(*replies, models=listing(owned_by="library")), []
    server.pages["/api/ps"] = lambda _: {"models": loaded}
    model = {"name": "mock-model", "context_length": context}
    server.posts["/api/generate"] = lambda _: loaded.append(model) or {"done": True}
    return server


def test_ollama_is_asked_to_load_so_that_the_first_prompt_fits(rig):
    server = ollama(rig, FIX, context=4096)
    rig.run()
    assert server.requests[0].body["max_tokens"] < 4096


def test_ollama_that_counts_only_uncached_tokens_raises_no_alarm(rig):
    def counting(reply, tokens):
        reply.usage, reply.fingerprint = (
            {"prompt_tokens": tokens, "completion_tokens": 9},
            "fp_ollama",
        )
        return reply

    rig.box.write(
        "calc.py",
        "".join(f"A{n} = {n}\n" for n in range(400)) + "def add(a, b):\n    return a - b\n",
    )
    rig.box.commit()
    edit = call("edit", path="calc.py", old="a - b", new="a + b")
    replies = (
        counting(call("read", path="other.py"), 3000),
        counting(edit, 1400),
        counting(Say(DONE), 300),
    )
    server = ollama(rig, *replies, context=32_768)
    rig.run()
    assert len(server.requests) == 3


def test_a_plans_tier_and_an_alias_name_an_endpoint(rig):
    server = rig.serve(FIX)
    entry = {"name": "desk", "tier": "mid", "base_url": server.base_url, "model": "m"}
    registry = {"endpoints": [entry | {"aliases": ["qwen"], "effort": "High"}]}
    rig.box.write(".anchor/endpoints.yaml", json.dumps(registry))
    assert rig.box.json("fit", "--endpoint", "qwen")["next"] == "bugs/fix.md"
    rig.box.cli("run", "fix", "--endpoint", "qwen")
    assert server.requests[0].body["reasoning_effort"] == "high"
    assert rig.box.json("fleet")["unserved_roles"] == []
