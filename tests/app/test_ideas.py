import asyncio

from tests.app.driver import running
from tests.support.projects import plan_text, wait_until
from tests.support.server import Hang, ModelServer, Say


async def test_the_planner_writes_a_draft_after_consent_while_keys_work(box, monkeypatch):
    monkeypatch.setenv("TEAM_KEY", "secret")
    with ModelServer([Say(plan_text("Plan: Calm login"), hold_after=1)]) as server:
        box.write(
            ".anchor/endpoints.yaml", server.registry(tier="frontier", api_key_env="TEAM_KEY")
        )
        async with running(box.project) as app:
            await app.see("Send the key")
            await app.press("escape", "N")
            await app.see("Send the key")
            assert server.probes + server.requests == []
            await app.press("y")
            await app.see("Draft from an idea")
            await app.answer("login loops")
            await app.until(lambda: server.active)
            await app.press("P")
            await app.see("Blocked")
            server.release()
            await app.on("drafts/login-loops.local.md")
            await app.see("Calm login", "Draft written")


async def test_quitting_keeps_the_idea(box):
    with ModelServer([Hang()]) as server:
        box.write(".anchor/endpoints.yaml", server.registry(tier="frontier"))
        async with running(box.project) as app:
            await app.press("N")
            await app.see("Draft from an idea")
            await app.answer("login loops")
            await app.until(lambda: server.active)
            await app.press("q")
        await asyncio.to_thread(wait_until, lambda: box.lane("drafts") == ["login-loops.local.md"])


async def test_a_fleet_without_a_planner_is_named_before_the_idea_is_typed(box):
    with ModelServer() as server:
        box.write(".anchor/endpoints.yaml", server.registry(roles={"planner": ["frontier"]}))
        async with running(box.project) as app:
            await app.press("N")
            await app.see("wants tier frontier")
            assert "Draft from an idea" not in app.text
