"""Makes the pictures in this folder from the demo. Needs the Fira Code font."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

import resvg_py

from anchor_tui.engine.demo.build import open_demo
from screenshots.fleet import scripted_fleet
from tests.app.driver import LARGE, SMALL, Driver, running

HERE = Path(__file__).parent


async def shoot(app: Driver, name: str) -> None:
    app.app.clear_notifications()
    await app.pilot.pause(0.2)
    # The SVG asks a CDN for its font; the installed one is used instead.
    svg = re.sub(r"@font-face\s*{.*?}", "", app.app.export_screenshot(), flags=re.S)
    picture, without_text = (
        bytes(resvg_py.svg_to_bytes(svg_string=drawn, zoom=1))
        for drawn in (svg, re.sub(r"<text.*?</text>", "", svg, flags=re.S))
    )
    if picture == without_text:
        raise SystemExit("no text was drawn; install the Fira Code font")
    (HERE / f"{name}.png").write_bytes(picture)
    print(f"screenshots/{name}.png")


async def fleet_page(scratch: str) -> None:
    with scripted_fleet(f"{scratch}/myapp") as project:
        async with running(project, LARGE) as app:
            await app.press("4")
            await app.until(lambda: len(app.app.live.fleet.readings[0].history) > 12)
            await shoot(app, "fleet")


async def main(scratch: str) -> None:
    project, _ = await asyncio.to_thread(open_demo, f"{scratch}/teahouse", None, None)
    async with running(project, LARGE) as app:
        await app.press("j", "r")
        await app.see("try 2", "twentieth cup")
        await shoot(app, "board")
        await app.until(lambda: "running" not in app.rows[0])
        await app.press("2")
        await app.see("step-1-try-2", "today")
        await shoot(app, "runs")
        await app.press("1", "T")
        await shoot(app, "board-light")
        await app.press("T", "h", "h", "enter")
        await app.see("Done when")
        await shoot(app, "details")
        await app.press("escape", "5")
        await app.see("This one")
        await app.press("t")
        await app.see("Another machine")
        await app.answer("RTX 4090")
        await app.see("Estimate, in GiB")
        await shoot(app, "device")
        await app.press("3")
        await app.see("✓ Verified")
        await shoot(app, "review")
    async with running(project, SMALL) as app:
        await shoot(app, "board-80x24")
    await fleet_page(scratch)


with tempfile.TemporaryDirectory() as folder:
    os.environ.update(XDG_STATE_HOME=folder, XDG_CACHE_HOME=folder)
    os.environ.pop("NO_COLOR", None)
    asyncio.run(main(folder))
