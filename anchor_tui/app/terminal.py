"""The app's terminal: handing it to another program, and noticing when it is disconnected."""

import asyncio
import contextlib
import os
import shlex
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from textual.app import App

from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.text import literal

Role = Literal["editor", "shell", "command", "pager"]

# These editors take `FILE:LINE`, after these flags. Others take `+LINE FILE`, as vi does.
_FLAGS_BEFORE_PLACE = {
    **dict.fromkeys(("code", "code-insiders", "codium", "cursor", "windsurf"), ("--goto",)),
    **dict.fromkeys(("subl", "sublime_text", "hx", "helix", "zed", "zeditor"), ()),
}
_GLANCE_SECONDS = 1  # A pager that ends sooner did not wait for a key.


def editor_command() -> list[str]:
    try:
        words = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "")
    except ValueError as error:
        raise AnchorError(f"cannot start the editor ({error}); set $EDITOR") from None
    return words or ["vi"]


def editor_at(path: str, line: int) -> list[str]:
    """Return the command that opens a file at a line."""
    command, path = editor_command(), os.path.join(".", path)  # A name may begin with `-` or `+`.
    flags = _FLAGS_BEFORE_PLACE.get(os.path.splitext(os.path.basename(command[0]))[0])
    return command + ([f"+{line}", path] if flags is None else [*flags, f"{path}:{line}"])


async def edit_file(app: App[None], path: str) -> None:
    await run_in_terminal(app, [*editor_command(), path])


async def run_in_terminal(
    app: App[None],
    command: Sequence[str],
    folder: str | None = None,
    variables: Mapping[str, str] | None = None,
    heading: str = "",
    *,
    role: Role = "editor",
) -> None:
    """Give the terminal to a program. A command's output stays until Enter is pressed."""
    failure = None
    # Painting must stop first: a suspended app that keeps writing fills its queue and hangs.
    with app.batch_update(), app.suspend(), _ignoring_interrupts():
        # An exception that left `suspend` would leave the app suspended.
        try:
            if heading:
                os.write(1, f"\n{literal(heading)}\n".encode(errors="replace"))
            began = time.monotonic()
            process = await asyncio.create_subprocess_exec(*command, cwd=folder, env=variables)
            code = await process.wait()
            did_not_wait = role == "pager" and time.monotonic() - began < _GLANCE_SECONDS
            if role == "command" or did_not_wait:
                ending = "Done" if code == 0 else f"Exit code {code}" if code > 0 else "Stopped"
                os.write(1, f"\n{ending}. Press Enter to return.".encode())
                await (await asyncio.create_subprocess_exec("/bin/sh", "-c", "read _")).wait()
        except OSError as error:
            failure = explain(error)
    app.refresh(layout=True)
    if failure:
        advice = "" if role == "command" else f"; set ${role.upper()}"
        raise AnchorError(f"cannot start the {role} ({failure}){advice}")


@contextlib.contextmanager
def _ignoring_interrupts() -> Iterator[None]:
    """Let Ctrl+C and Ctrl+\\ end the program, and not the app. SIG_IGN would be inherited."""
    before = {n: signal.signal(n, lambda *_: None) for n in (signal.SIGINT, signal.SIGQUIT)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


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
