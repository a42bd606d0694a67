"""The app's terminal: handing it to an editor, and noticing when it is disconnected."""

import asyncio
import os
import shlex
import signal
import threading
import time

from textual.app import App

from anchor_tui.engine.errors import AnchorError, explain


async def edit_file(app: App[None], path: str) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    failure = None
    # Painting must stop first: a suspended app that keeps writing fills its queue and hangs.
    with app.batch_update(), app.suspend():
        # An exception that left `suspend` would leave the app suspended.
        try:
            process = await asyncio.create_subprocess_exec(*shlex.split(editor), path)
            await process.wait()
        except (OSError, ValueError) as error:
            failure = explain(error)
    app.refresh(layout=True)
    if failure:
        raise AnchorError(f"cannot start the editor ({failure}); set $EDITOR")


def exit_when_hung_up() -> None:
    """Exit when the terminal is gone.

    A dropped SSH connection does not always send SIGHUP, and Textual would loop on the dead
    terminal.
    """

    def watch() -> None:
        while os.isatty(0):
            time.sleep(0.5)
        os._exit(128 + signal.SIGHUP)

    threading.Thread(target=watch, daemon=True).start()
