import asyncio
import dataclasses
import subprocess
import types

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet import dispatch, slots
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.messages import (
    ContextOverflow,
    Message,
    Outage,
    Rejected,
    Request,
    Unauthorized,
)
from anchor_tui.engine.fleet.registry import Endpoint, Registry
from anchor_tui.engine.fleet.roles import tiers_above, tiers_at_least, tiers_serving
from anchor_tui.engine.fleet.slots import Holder, holders, try_slot
from anchor_tui.engine.secrets import Secrets
from tests.support.projects import COMMAND, wait_until
from tests.support.server import Fail, Hang, ModelServer, Say, closed_url

ME = Holder("run-1", "/projects/a")
TOO_LONG = Fail(400, {"error": {"type": "exceed_context_size_error"}})


def ask(*tiers, prompt="Hello", notices=None, dispatcher=None):
    heard = (notices if notices is not None else []).append
    request = Request([Message("user", prompt)])
    return (dispatcher or Dispatcher(ME, Secrets())).ask(tiers, request, on_notice=heard)


@pytest.fixture
def clock(monkeypatch):
    """The dispatcher's own time, in which a pause passes at once."""
    clock = types.SimpleNamespace(now=1000.0)

    async def sleep(seconds):
        clock.now += seconds

    for module in (dispatch, slots):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(slots, "asyncio", types.SimpleNamespace(sleep=sleep))
    return clock


def test_six_processes_in_six_projects_never_pass_one_slot(tmp_path):
    with ModelServer([Say("answered", hold_after=0)]) as server:
        workers = []
        for number in range(6):
            (project := tmp_path / str(number)).mkdir()
            host = "localhost" if number % 2 else "127.0.0.1"
            (project / "r.yaml").write_text(server.registry().replace("127.0.0.1", host))
            command = [*COMMAND, "route", "work", "--send", "--registry", "r.yaml"]
            with open(project / "log", "w") as log:
                workers.append(subprocess.Popen(command, cwd=project, stdout=log, stderr=log))
        logs = list(tmp_path.glob("*/log"))
        wait_until(lambda: sum("waiting for a free" in log.read_text() for log in logs) == 5, 90)
        assert [holder.run for holder in holders(server.endpoint())] == ["route"]
        server.release()
        assert [worker.wait(90) for worker in workers] == [0] * 6
    assert (server.peak, len(server.requests)) == (1, 6)


def test_a_killed_holder_frees_its_slot(box):
    with ModelServer([Hang()]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(slots=2))
        endpoint = server.endpoint(slots=2)
        with subprocess.Popen([*COMMAND, "route", "work", "--send"], cwd=box.root) as worker:
            wait_until(lambda: server.active, 60)
            seen = holders(endpoint)
            worker.kill()
    assert seen == [Holder("route", str(box.root), worker.pid)]
    with try_slot(endpoint, ME), try_slot(endpoint, ME):
        assert holders(endpoint) == [ME, ME]


async def test_waiting_ends_with_a_free_slot_or_a_cancel():
    with ModelServer(["ok", Hang()]) as server:
        endpoint, notices = server.endpoint(), []
        with try_slot(endpoint, ME):
            assert try_slot(endpoint, ME) is None
            with try_slot(dataclasses.replace(endpoint, model="other"), ME):
                tasks = [asyncio.create_task(ask([endpoint], notices=notices)) for _ in range(2)]
            await asyncio.to_thread(wait_until, lambda: len(notices) == 2)
            tasks[0].cancel()
        assert (await tasks[1]).reply.text == "ok"
        assert [notice.kind for notice in notices] == ["waiting", "waiting", "sending"]
        hung = asyncio.create_task(ask([endpoint]))
        await asyncio.to_thread(wait_until, lambda: server.active)
        hung.cancel()
        await asyncio.wait([hung])
        assert holders(endpoint) == []


async def test_a_tier_takes_turns_and_the_next_serves_only_when_it_is_full():
    with ModelServer() as a, ModelServer() as b, ModelServer() as c:
        tiers = [a.endpoint("a"), b.endpoint("b")], [c.endpoint("c")]
        assert [(await ask(*tiers)).endpoint.name for _ in range(4)] == list("abab")
        with try_slot(tiers[0][0], ME), try_slot(tiers[0][1], ME):
            assert (await ask(*tiers)).endpoint.name == "c"


@pytest.mark.parametrize(
    "fault", [Fail(500), Fail(429), Fail(401), Fail(404), Hang(), Say("x" * 20, cut_after=1)]
)
async def test_failover_is_at_once_and_remembered(fault):
    with ModelServer([fault]) as bad, ModelServer() as good:
        tiers = [bad.endpoint("bad", timeout=0.3 if fault == Hang() else 60)], [good.endpoint()]
        notices, dispatcher = [], Dispatcher(ME, Secrets())
        for _ in range(2):
            answer = await ask(*tiers, notices=notices, dispatcher=dispatcher)
            assert (answer.endpoint.name, answer.reply.text) == ("mock", "ok")
    assert [notice.kind for notice in notices] == ["sending", "failover", "sending", "sending"]


@pytest.mark.parametrize("busy", [Fail(429), Fail(503, {"error": "Loading model"})])
async def test_a_busy_minute_is_ridden_out(clock, busy):
    with ModelServer(lambda _: busy if clock.now < 1060 else "ok") as server:
        assert (await ask([server.endpoint()])).reply.text == "ok"
    assert clock.now < 1071 and 8 < len(server.requests) < 20


async def test_retry_after_is_honoured_unless_it_is_past_the_limit(clock):
    replies = [
        Fail(429, headers={"Retry-After": 40}),
        "ok",
        Fail(429, headers={"Retry-After": 999}),
    ]
    with ModelServer(replies) as server:
        await ask([server.endpoint()])
        assert 1040 <= clock.now < 1041
        with pytest.raises(Outage, match="429"):
            await ask([server.endpoint()])
    assert len(server.requests) == 3


async def test_lasting_faults_end_within_seconds_and_all_are_named(clock):
    with ModelServer([Fail(500)]) as server:
        dead = Endpoint("dead", "executor", closed_url(), "m")
        with pytest.raises(Outage, match=r"mock: HTTP 500.*dead: connection refused"):
            await ask([server.endpoint()], [dead])
    assert clock.now < 1006 and len(server.requests) in (4, 5)


@pytest.mark.parametrize(
    ("reply", "kind"),
    [(Fail(401), Unauthorized), (Fail(400), Rejected), (TOO_LONG, ContextOverflow)],
)
async def test_a_refusal_is_not_retried(reply, kind):
    with ModelServer([reply]) as server, pytest.raises(kind):
        await ask([server.endpoint()])
    assert len(server.requests) == 1


async def test_a_long_prompt_goes_only_where_it_may_fit():
    with ModelServer([TOO_LONG]) as small, ModelServer(["ok", Fail(500)]) as large:
        sizes = [("tiny", 50), ("first", 200), ("twin", 200)]
        tiers = [[small.endpoint(name, max_context=size)] for name, size in sizes]
        tiers.append([large.endpoint("large", max_context=900, retry_seconds=0)])
        assert (await ask(*tiers, prompt="x" * 400)).endpoint.name == "large"
        with pytest.raises(ContextOverflow, match="max_context of 900"):
            await ask(*tiers, prompt="x" * 4000)
        with pytest.raises(Outage):
            await ask(*tiers, prompt="x" * 2000)
    assert (len(small.requests), len(large.requests)) == (1, 2)


@pytest.mark.parametrize(
    ("context", "prompt", "is_cut"),
    [
        (3000, "word " * 2900, True),
        (3100, "word " * 2900, False),
        (None, "word " * 2900, False),
        (5996, "unpronounceable " * 1500, True),  # cut to half, as newer releases do
        (5996, "word " * 2900, False),
    ],
    ids=["filled", "roomy", "unknown", "halved", "half by chance"],
)
async def test_a_prompt_that_ollama_cut_to_its_context(context, prompt, is_cut):
    body = {"system_fingerprint": "fp_ollama", "usage": {"prompt_tokens": 3000}}
    with ModelServer([Fail(200, {**body, "choices": [{"message": {"content": "a"}}]})]) as server:
        loaded = [("other", 3000), ("Mock-Model:latest", context)]
        server.pages["/api/ps"] = {"models": [{"name": n, "context_length": c} for n, c in loaded]}
        (result,) = await asyncio.gather(
            ask([server.endpoint()], prompt=prompt), return_exceptions=True
        )
    assert type(result) is (ContextOverflow if is_cut else dispatch.Dispatched)


def test_the_ladder_holds_only_the_roles_tiers_by_strength():
    tiers = ("executor", "frontier", "executor-heavy", "swarm")
    registry = Registry("r.yaml", tuple(Endpoint(tier, tier, "", "") for tier in tiers))

    def names(rungs):
        return [rung[0].name for rung in rungs]

    assert names(tiers_above(registry.for_role("executor"), "swarm")) == [
        "executor",
        "executor-heavy",
    ]
    assert names(tiers_above(registry.for_role("executor"), "executor-heavy")) == []
    assert names(tiers_at_least(registry.for_role("executor"), "small")) == [
        "swarm",
        "executor",
        "executor-heavy",
    ]
    assert names(tiers_at_least(registry.for_role("executor"), "mid")) == [
        "executor",
        "executor-heavy",
    ]
    assert names(tiers_at_least(registry.for_role("executor"), "reasoner")) == []
    with pytest.raises(AnchorError, match=r"(?s)tier frontier.*`planner: \[executor\]`"):
        only = Registry("r.yaml", registry.endpoints[:1], {"planner": ("frontier",)})
        tiers_serving(only, "planner")
