import asyncio
import dataclasses
import subprocess
import sys

import pytest

from anchor_tui.engine.fleet.health import Health, sweep
from tests.support.projects import wait_until
from tests.support.server import Fail, Hang, ModelServer, closed_url


@pytest.mark.parametrize(
    ("models", "status", "cause"),
    [
        (None, "up", ""),
        (Fail(200, {"object": "list", "data": None}), "up", ""),
        (Fail(503, {"error": {"message": "Loading model"}}), "loading", "loading the model"),
        (Fail(503), "down", "HTTP 503"),
        (Fail(401), "unauthorized", "needs $ANCHOR_API_KEY"),
        (Fail(302, "", {"Location": "/v1/models"}), "down", "HTTP 302; check base_url"),
        (Fail(200, "<html>"), "down", "no model list; check base_url"),
        (Fail(200, {"error": "Unexpected endpoint"}), "down", "no model list; check base_url"),
    ],
)
async def test_one_get_decides(models, status, cause):
    with ModelServer(models=models) as server:
        (health,) = await sweep([server.endpoint()], 20)
    assert (health.status, health.cause, health.latency > 0) == (status, cause, True)
    assert ([probe.path for probe in server.probes], server.requests) == (["/v1/models"], [])


async def test_servers_that_do_not_answer():
    with ModelServer(models=Hang()) as server:
        closed = dataclasses.replace(server.endpoint("closed"), base_url=closed_url())
        assert await sweep([closed], 20) == [Health("closed", "down", "connection refused")]
        assert await sweep([server.endpoint()], 0.1) == [
            Health("mock", "down", "no answer in 0.1 s")
        ]


async def test_all_are_asked_at_once():
    with ModelServer(models=Hang()) as server:
        names = [f"e{number}" for number in range(40)]
        task = asyncio.create_task(sweep(map(server.endpoint, names), 60))
        await asyncio.to_thread(wait_until, lambda: len(server.probes) == 40)
        server.release()
        assert [health.name for health in await task] == names


def test_the_sdk_is_not_loaded_until_a_chat():
    modules = "anchor_tui.engine.fleet.health, anchor_tui.engine.fleet.client"
    code = f"import sys, {modules}; print('openai' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
