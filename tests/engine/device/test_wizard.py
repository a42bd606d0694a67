"""After a deliberate change of looks: run this file with `pytest --snapshot-update`."""

import pytest

from anchor_tui.app.screens import device_wizard
from anchor_tui.engine.device import serve
from anchor_tui.engine.device.machine import Machine, Pool
from anchor_tui.engine.fleet.registry import load_registry
from tests.app.driver import LARGE, SMALL, Driver, make_app, running
from tests.engine.device.weights import write_gguf


@pytest.fixture(autouse=True)
def this_machine(monkeypatch):
    machine = Machine("Desk CPU", "cpu", (Pool("Desk CPU", 32768, 24000),))
    monkeypatch.setattr(device_wizard, "probe_machine", lambda: machine)


async def ask(app, key, title, answer):
    await app.press(key)
    await app.see(title)
    await app.answer(str(answer))


async def to_models(app, machine="RTX 4090"):
    await app.press("5")
    await app.see("This one: Desk CPU")
    await (ask(app, "t", "Another machine", machine) if machine else app.press("enter"))
    await app.see("Estimate, in GiB")


async def to_serve(app, file, port):
    await to_models(app, None)
    await ask(app, "o", "Open a model", file)
    await app.see(f"▌{file.stem}")
    await app.press("enter")
    await app.see("Serve it")
    await ask(app, "p", "server listens on", port)
    await app.until(lambda: app.app.get_screen_stack("device")[0].wizard.recipe.port == port)


async def test_a_local_file_becomes_an_endpoint_and_its_server_outlives_the_app(box, port):
    file = write_gguf(box.root / "smol[b].gguf")
    async with running(box.project, SMALL) as app:
        await to_serve(app, file, port)
        await app.press("r")
        await app.see("● ready", "loading [/]", "1 server running")
        await app.press("enter", "w")
        await app.see("it answered", "Context      8,192         8,192")
    assert load_registry(box.project).endpoint("smol-b-local").base_url.endswith(f":{port}/v1")
    async with running(box.project, SMALL) as app:
        await to_serve(app, file, port)
        await app.see("● ready")
        await app.press("x")
        await app.see("Stop the server?")
        await app.press("y")
        await app.see("Stopped smol-b-local", "✗ ended")
    assert not serve.running_servers()


async def test_a_failed_start_and_a_failed_test_say_why(box, port):
    async with running(box.project) as app:
        await to_serve(app, write_gguf(box.root / "broken.gguf"), port)
        await app.press("r")
        await app.see("✗ ended", "failed to load the model")
        await app.press("enter", "w")
        await app.see("connection refused")
        await app.press("escape", "escape")
        await ask(app, "s", "Requests at once", 2)
        await app.see("slots 2")
        await app.press("enter")
        await app.see("-np 2", f"--port {port}")
        await app.press("enter", "w")
        await app.see("Replace it?")
        await app.press("y")
        await app.see("written to")
    assert [e.quirks.slots for e in load_registry(box.project).endpoints] == [2]


async def test_the_estimate_follows_each_setting(box):
    async with running(box.project) as app:
        await to_models(app)
        await app.see("▌Qwen3.8-27B", "context 43,008", "quant Q5_K_M")
        await app.press("minus")
        await app.see("context 21,504", "under the 32,768")
        await ask(app, "c", "Tokens across", "auto")
        await app.see("context 43,008")
        await app.press("plus")
        await app.see("cache 5.4", "quant Q4_K_M")
        await ask(app, "c", "Tokens across", "256k")
        await app.see("cache 16.1", "▌Qwen3.8-27B")
        await app.press("enter")
        await app.see("does not fit")
        await app.press("n", "z")
        await app.see("Quantisation for")
        await app.press(*"jj", "enter")
        await app.see("quant Q8_0", "weights 27.5")
        await app.press("b")
        await app.see("Server for")
        await app.press("j", "enter")
        await app.see("by ollama")
        await ask(app, "s", "Requests at once", 4)
        await app.see("not offered", "qwen35 models one slot")
        await app.press("enter")
        await app.see("Qwen3.8-27B is not offered")
        await ask(app, "s", "Requests at once", "many")
        await app.see("many is not a whole number")
        await ask(app, "o", "Open a model", "/no/such.gguf")
        await app.see("no model or file named")
        await app.press("r")
        await app.see("belongs to the Serve step")


async def test_another_machine_gets_a_command_to_copy_and_no_start(box, port):
    async with running(box.project) as app:
        await to_models(app)
        await app.press("enter")
        await app.see("ssh -N -L 8080")
        await app.press("r", "y")
        await app.see("not the machine that was chosen", "Copied")
        assert app.app.clipboard.startswith("llama-server -hf unsloth/Qwen3.8-27B-GGUF:Q5_K_M")
    assert not serve.running_servers()


async def test_an_address_reaches_the_command_and_the_stanza_and_goes_with_its_machine(box):
    async with running(box.project) as app:
        await to_models(app)
        await app.press("enter")
        await app.see("Serve it")
        await ask(app, "a", "gpu-box", "0.0.0.0")
        await app.see("no single machine")
        await ask(app, "a", "gpu-box", "192.0.2.7:9000")
        await app.see("--host 192.0.2.7", "--port 9000", "Set ANCHOR_192_0_2_7_KEY")
        await app.press("enter")
        await app.see("http://192.0.2.7:9000/v1", "qwen3.8-27b-192.0.2.7", "api_key_env")
        await app.press("escape", "escape", "escape")
        await ask(app, "t", "Another machine", "H200")
        await app.see("Estimate, in GiB")
        await app.press("enter")
        await app.see("--host 127.0.0.1")


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
@pytest.mark.parametrize(
    ("step", "keys"),
    [
        ("Which machine", ["escape"]),
        ("Which model", []),
        ("Serve it", ["enter"]),
        ("Register it", ["enter"] * 2),
    ],
    ids=["machine", "model", "serve", "register"],
)
def test_looks(box, snap_compare, size, step, keys):
    async def drive(pilot):
        app = Driver(pilot)
        await to_models(app)
        for key in keys:
            await app.press(key)
            await app.until(lambda: "Which model" not in app.text)
        await app.see(step)

    assert snap_compare(make_app(box.project), terminal_size=size, run_before=drive)
