"""Makes the pictures here, from the demo and scripted servers. Needs the Fira Code font."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

import resvg_py

from anchor_tui.engine.demo.build import open_demo
from screenshots.busy import busy_project
from screenshots.fleet import scripted_fleet
from tests.app.driver import LARGE, SMALL, Driver, running

HERE = Path(__file__).parent


async def shoot(app: Driver, name: str) -> None:
    app.app.clear_notifications()
    await app.pilot.pause(0.5)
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


async def busy_pages(scratch: str) -> None:
    with busy_project(f"{scratch}/shop") as project:
        async with running(project, (180, 48)) as app:
            await app.until(lambda: app.app.live.progress.passed == 3, seconds=180)
            await app.until(lambda: app.text.count("thinking") == 4, seconds=180)
            await asyncio.sleep(15)  # for the logs to fill
            app.app.go_to_plan(app.app.live.board.find("refunds"))
            await shoot(app, "board")
            await app.press("T")
            await shoot(app, "board-light")
            await app.press("T")
            await app.pilot.resize_terminal(*SMALL)
            await shoot(app, "board-80x24")
            await app.pilot.resize_terminal(*LARGE)
            await app.press("exclamation_mark")
            await app.see("AssertionError")
            await shoot(app, "inbox")
            await app.press("escape", "h", "e")
            await app.see("Ctrl+S")
            await shoot(app, "form")


async def main(scratch: str) -> None:
    await busy_pages(scratch)
    project, _ = await asyncio.to_thread(open_demo, f"{scratch}/teahouse", None, None)
    async with running(project, LARGE) as app:
        await app.press("j", "r")
        await app.see("try 2", "twentieth cup")
        await app.until(lambda: "running" not in app.rows[0])
        await app.press("2")
        await app.see("step-1-try-2", "today")
        await shoot(app, "runs")
        await app.press("1", "h", "h", "enter")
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
        await app.see("Queue, by care", "nothing stands out")
        await app.press("j", "j")
        await app.see("✓ Verified")
        await shoot(app, "review")
    await fleet_page(scratch)


with tempfile.TemporaryDirectory() as folder:
    os.environ.update(XDG_STATE_HOME=folder, XDG_CACHE_HOME=folder)
    os.environ.pop("NO_COLOR", None)
    asyncio.run(main(folder))
