"""Starting and steering the supervisor from the app."""

import asyncio

from anchor_tui.app.base import BaseApp
from anchor_tui.app.screens.dialogs import Choose
from anchor_tui.engine.supervisor import control

_ABOUT = {
    "start": "run every ready plan, even after the app has quit",
    "pause": "start no more runs",
    "resume": "start runs again",
    "stop": "end the supervisor; runs under way go on",
}


async def control_supervisor(app: BaseApp) -> None:
    project = app.live.project
    status = await asyncio.to_thread(control.read_supervisor_status, project)
    offered = {"off": ["start"], "paused": ["resume", "stop"]}.get(status.state, ["pause", "stop"])
    choices = {name: _ABOUT[name] for name in offered}
    choice = await app.push_screen_wait(
        Choose(f"Supervisor: {status.state}", choices, status.reason)
    )
    if choice == "pause":
        await asyncio.to_thread(control.pause, project)
    elif choice == "stop":
        await asyncio.to_thread(control.stop, project)
    elif choice and await app.have_consent() and await app.have_trunk():
        if choice == "start":
            options = control.UpOptions(registry=app.live.registry)
            await asyncio.to_thread(control.start_detached, project, options)
        await asyncio.to_thread(control.resume, project)
    app.live.look_at_runs()
