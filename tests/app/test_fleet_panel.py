import json

from tests.app.driver import running
from tests.support.server import ModelServer, closed_url


def registry(**urls):
    entries = [
        {"name": n, "tier": "executor", "base_url": u, "model": "m"} for n, u in urls.items()
    ]
    return json.dumps({"endpoints": entries})


async def test_each_endpoint_is_up_or_down(box):
    with ModelServer() as server:
        box.write(".anchor/endpoints.yaml", registry(desk=server.base_url, shed=closed_url()))
        async with running(box.project) as app:
            await app.see("● desk executor 0/1", "○ shed down since", "connection refused")


async def test_a_broken_registry_is_named_and_the_board_still_works(box):
    box.plan("bugs/a.md")
    box.write(".anchor/endpoints.yaml", registry(a=closed_url()).replace("executor", "exectuor"))
    async with running(box.project) as app:
        await app.see(".anchor/endpoints.yaml", "exectuor")
        await app.press("c")
        await app.on("in-progress/a.md")


async def test_no_key_is_sent_until_the_user_agrees_once(box, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "secret")
    box.plan("bugs/a.md")
    with ModelServer() as server:
        box.write(".anchor/endpoints.yaml", server.registry(api_key_env="TEAM_KEY"))
        async with running(box.project) as app:
            await app.see("Send the key in $TEAM_KEY")
            await app.press("escape")
            await app.see("Not contacted yet")
            await app.press("r")
            await app.see("Send the key in $TEAM_KEY")
            await app.press("n")
            assert (server.probes, box.lane("bugs")) == ([], ["a.md"])
            await app.from_palette("Allow endpoints and")
            await app.see("Send the key in $TEAM_KEY")
            await app.press("y")
            await app.see("● mock executor")
        async with running(box.project) as app:
            await app.see("● mock executor")
