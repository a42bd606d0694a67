"""After a deliberate change of looks: pytest tests/app/test_fleet_page.py --snapshot-update"""

import json
import time
from urllib.parse import urlsplit

import pytest

from anchor_tui.engine.device.load import GpuLoad, HostLoad
from anchor_tui.engine.fleet import examination
from anchor_tui.engine.fleet.health import Health
from anchor_tui.engine.fleet.overview import FleetOverview, FleetWatch
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.readings import EndpointReading, ServedModel, Traffic
from anchor_tui.engine.fleet.registry import Endpoint, Registry
from anchor_tui.engine.fleet.slots import Holder, holders
from anchor_tui.engine.models.bench_files import BenchReport, BenchResult, save_report
from anchor_tui.engine.project import LEDGER
from anchor_tui.widgets.lines import sparkline
from tests.app.driver import LARGE, SMALL, Driver, make_app, running
from tests.app.test_fleet_panel import registry
from tests.engine.fleet.test_probe import llama_pages
from tests.support.server import Fail, Hang, ModelServer, closed_url
from tests.support.shop import PYTEST

REGISTRY = ".anchor/endpoints.yaml"


async def fill(app, *values):
    await app.see("Base URL")
    for field, value in zip(app.app.screen.query("Input"), values, strict=False):
        field.value = value
    await app.press("enter")


async def test_add_then_remove_without_a_second_consent(box, monkeypatch):
    monkeypatch.setenv("ANCHOR_API_KEY", "secret")
    box.write(REGISTRY, before := "# mine\nendpoints: []\n")
    with ModelServer() as server:
        async with running(box.project, SMALL) as app:
            await app.press("4")
            await app.see("Press a to add one")
            await app.press("a")
            await fill(app, server.base_url, "[b]desk", "", "exectuor")
            await app.see("unknown tier `exectuor`")
            await fill(app, server.base_url, "[b]desk", "", "")
            await app.see("▌[b]desk", "● up")
            await app.press("d")
            await app.see("Remove [b]desk from")
            await app.press("y")
            await app.see("Press a to add one")
            await app.press("escape")
            await app.see("No endpoints. Press 4", "wizard")
    with open(box.project.path(REGISTRY)) as file:
        assert file.read() == before


async def test_a_server_is_found_added_changed_drained_and_switched_off(box, monkeypatch):
    models = Fail(200, {"data": [{"id": "org/Coder-7B"}, {"id": "chatter"}]})
    with ModelServer(models=models) as server:
        monkeypatch.setattr(examination, "USUAL_PORTS", [urlsplit(server.base_url).port])
        async with running(box.project, LARGE) as app:
            await app.press("4")
            await app.see("Press a to add one")
            assert not server.probes
            for shown, key in (("Endpoints", "s"), ("chatter", "enter"), ("Base URL", "enter")):
                await app.see(shown)
                await app.press(key)
            await app.see("Which model?")
            await app.press("enter")
            await app.see("▌coder-7b", "● up")
            await app.press("e")
            await fill(app, server.base_url, "desk", "chatter", "executor", "3")
            await app.see("▌desk", "0/3")
            for key, shown in (("D", "◑ draining"), ("o", "○ off"), ("o", "● up")):
                await app.press(key)
                await app.see(shown)
    (entry,) = box.json("fleet")["endpoints"]
    assert (entry["name"], entry["model"], entry["slots"]) == ("desk", "chatter", 3)


async def test_the_page_asks_what_home_does_not(box):
    with ModelServer() as server:
        server.pages = llama_pages()
        box.write(REGISTRY, server.registry())
        async with running(box.project) as app:
            assert "/slots" not in [probe.path for probe in server.probes]
            await app.press("4")
            await app.see("0 running, 0 waiting, cache ?", "serves smol, not mock-model")
            await app.press("1")
            await app.until(lambda: app.app.live.fleet.readings[0].traffic.running is None)


async def test_moving_through_more_endpoints_than_fit(box):
    url = closed_url()
    box.write(REGISTRY, registry(**{f"e{number}": url for number in range(12)}))
    async with running(box.project, SMALL) as app:
        await app.press("4", "G", "k")
        await app.see("▌e10", "11 of 12")
        await app.press("g")
        await app.pilot.click("EndpointTable", offset=(5, 3))
        await app.see("▌e1 ", "2 of 12")


async def test_agents_have_rows_and_count_as_executors(box):
    box.write(REGISTRY, registry(shed=closed_url()))
    box.write(
        ".anchor/tui.yaml",
        "agents: [{name: fixer, tier: mid, command: git}, {name: lost, tier: mid, command: nil}]",
    )
    async with running(box.project, SMALL) as app:
        await app.see("Allow endpoints?")
        await app.press("y")
        await app.see("▶ fixer")
        await app.press("4")
        await app.see("▶ installed", "✗ missing", "no live endpoint for")
        assert "executor" not in next(row for row in app.rows if "no live endpoint" in row)
        await app.press("G", "d")
        await app.see("nil is not on PATH", "This is an agent; edit .anchor/tui.yaml")


async def test_a_benchmark_stops_or_is_saved(box):
    with ModelServer([Hang(), "42"]) as server:
        box.write(REGISTRY, server.registry())
        async with running(box.project, SMALL) as app:
            await app.press("4", "b")
            await app.see("to each of: mock")
            await app.press("y")
            await app.see(" 0 of ", "x stop")
            await app.until(lambda: server.requests)
            await app.press("x")
            await app.see("Nothing was saved")
            assert holders(server.endpoint()) == []
            await app.press("b")
            await app.see("to each of: mock")
            await app.press("y")
            await app.see("just now")


async def test_the_fleet_is_ranked_on_past_commits(shop):
    shop.stock(PYTEST, {PYTEST.tests: PYTEST.passing}, test=PYTEST.command)
    server = shop.serve(Hang(), shop.reply({PYTEST.source: PYTEST.fixed}))
    shop.stock(PYTEST, {PYTEST.source: PYTEST.fixed}, test=PYTEST.command)
    async with running(shop.project, SMALL) as app:
        await app.see("Allow a wider sandbox?")
        await app.press("y", "4")
        await app.see("● up")
        await app.press("B")
        await app.see("by each of: mock")
        await app.press("1", "enter")
        await app.see("1 of 2")
        await app.until(lambda: server.requests)
        await app.press("x")
        await app.until(
            lambda: not server.active and not list(shop.box.pool.parent.glob("*-bench-*"))
        )
        await app.press("B")
        await app.see("by each of: mock")
        await app.press("1", "enter")
        await app.see("Past commits", "1/1")


def test_a_sparkline_tells_zero_from_little_from_unknown():
    assert sparkline([9, 0, 0.1, None, 100], 4) == "▁▂ █"


def reading(name, tier, health=("up", "", 0.004), **facts):
    quirks = Quirks(slots=8, max_context=32768)
    endpoint = Endpoint(name, tier, "http://127.0.0.1:8000/v1", "qwen3-32b", quirks)
    return EndpointReading(endpoint, Health(name, *health), **facts)


@pytest.fixture
def scene(box, monkeypatch):
    served = ServedModel(("qwen3-32b",), "qwen3-32b", "loaded", 16384)
    readings = (
        reading(
            "gpu-a",
            "executor",
            server="vLLM",
            served=served,
            traffic=Traffic(3, 1, 0.41, 212),
            holders=(Holder("20260921-120000-000000-export", "/src/myapp"),),
            history=(0, 40, 150, None, 230, 212),
        ),
        reading("mac", "swarm", server="Ollama", served=ServedModel(state="not loaded")),
        reading("gpu-c", "reasoner", ("down", "connection refused")),
    )

    async def look(self, **_):
        return FleetOverview(Registry("", tuple(r.endpoint for r in readings)), readings)

    async def namespaces(_):
        return "namespaces"

    load = HostLoad(37, 9000, 65536, (GpuLoad("RTX 4090", None, 20000, 24564),))
    monkeypatch.setattr(FleetWatch, "look", look)
    monkeypatch.setattr("anchor_tui.app.screens.fleet.host_load", lambda: load)
    monkeypatch.setattr("anchor_tui.engine.doctor.commands.choose_mechanism", namespaces)
    box.plan("features/redesign.md", title="Redesign", preferred_models="frontier")
    row = {"model": "qwen3-32b", "tier": "executor", "claimed": "success", "tokens": 2100}
    rows = (json.dumps({**row, "actual_verify_exit": code}) for code in (0, 0, 0, 0, 1))
    box.write(LEDGER, "\n".join(rows))
    result = BenchResult("gpu-a", "qwen3-32b", "executor", "a", True, True, 1.5, 90, "", 120)
    save_report(box.project, BenchReport(time.time() - 7300, (result,)))
    return box


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
@pytest.mark.parametrize(
    ("keys", "shown"),
    [
        pytest.param([], ["212 tok/s"], id="home"),
        pytest.param(["4"], ["GiB", "80%"], id="page"),
        pytest.param(["4", "a"], ["Key from"], id="add"),
    ],
)
def test_looks(scene, snap_compare, size, keys, shown):
    async def drive(pilot):
        app = Driver(pilot)
        await app.see("gpu-a")
        for key in keys:
            await app.press(key)
            await app.see(*(["GiB", "80%", "Sandbox"] if key == "4" else []))
        await app.see(*shown)

    assert snap_compare(make_app(scene.project), terminal_size=size, run_before=drive)
