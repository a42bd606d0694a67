"""Running a check: a time limit, bounded output, no keys, and nothing left running."""

import asyncio
import codecs
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from anchor_tui.engine.git.checkout import Checkout
from anchor_tui.engine.git.command import environment_without_repository
from anchor_tui.engine.git.controls import controls_guarded
from anchor_tui.engine.git.room import DiskFull, is_out_of_space
from anchor_tui.engine.runs.gates import Violation, list_paths
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.runs.record.keys import Keys

_TAIL_CHARACTERS = 4000
_STREAMED_CHARACTERS = 64_000
_MARK = "ANCHOR_CHECK_ID"
_KEEPER = (sys.executable, "-I", "-S", os.path.join(os.path.dirname(__file__), "keeper.py"))


@dataclass(frozen=True, slots=True)
class CheckResult:
    command: str
    exit_code: int | None  # None if it ran out of time
    output: str  # the end of it
    seconds: float

    @property
    def failure(self) -> str:
        """What went wrong, or nothing if it passed."""
        if self.exit_code is None:
            return f"timed out after {self.seconds:.0f} s"
        return f"failed with exit code {self.exit_code}" if self.exit_code else ""


async def run_guarded_check(
    command: str,
    checkout: Checkout,
    journal: Journal,
    *,
    time_limit: float,
    secret_variables: Collection[str],
    environment: Mapping[str, str] | None = None,
    what: str = "a check",
) -> CheckResult:
    """Run a check on a model's code. Raises Violation if git's hooks or settings changed."""

    def note(paths: list[str]) -> None:
        journal.record("note", text=f"a check wrote files that git ignores: {list_paths(paths)}")

    checkout.on_strays = note
    checkout.wait_until_settled()
    with controls_guarded(checkout.common_dir, journal.keep) as changed:
        result = await run_check(
            command,
            checkout.root,
            time_limit=time_limit,
            secret_variables=secret_variables,
            on_output=lambda text: journal.stream("output", text),
            sign_of_life=checkout.sign_of_life,
            environment=environment,
        )
    if changed:
        raise Violation(f"changed during {what}, and put back", changed)
    return result


async def run_check(
    command: str,
    folder: str,
    *,
    time_limit: float,
    secret_variables: Collection[str],
    on_output: Callable[[str], None],
    variables: Mapping[str, str] | None = None,
    sign_of_life: str = "",
    environment: Mapping[str, str] | None = None,  # in place of the run's own
) -> CheckResult:
    """`sign_of_life` is a file to touch once the check is over, even if the run has died."""
    keys = Keys(secret_variables)
    mark = os.urandom(8).hex()
    env = {
        **(environment or _environment(secret_variables, keys)),
        **(variables or {}),
        _MARK: mark,
        "PWD": folder,
    }
    began = time.monotonic()
    transport, listener = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Listener(keys, on_output),
        *(*_KEEPER, command, sign_of_life),
        cwd=folder,
        env=env,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        await asyncio.wait([listener.exited], timeout=time_limit)
        exit_code, seconds = transport.get_returncode(), time.monotonic() - began
    finally:
        lifeline = transport.get_pipe_transport(0)
        assert lifeline
        lifeline.close()
        await asyncio.wait([listener.exited], timeout=5)
        # Only Linux hands orphans to the keeper, and a check can kill the keeper too.
        if sys.platform != "linux" or transport.get_returncode() not in range(256):
            _end_marked(mark)
        await asyncio.wait([listener.exited, listener.drained], timeout=2)
        transport.close()
    output = listener.finish()
    if exit_code != 0 and is_out_of_space(folder, output):
        raise DiskFull(folder)  # which is no fault of the work
    return CheckResult(command, exit_code, output, seconds)


def _environment(names: Collection[str], keys: Keys) -> dict[str, str]:
    env = {
        name: value
        for name, value in environment_without_repository().items()
        if name not in names and not keys.found_in(value)
    }
    # Python trusts a cached module whose source has the same size and second, as a quick edit has.
    env.pop("PYTHONPYCACHEPREFIX", None)
    return {**env, "PYTHONDONTWRITEBYTECODE": "1"}


def _end_marked(mark: str) -> None:
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(_MARK) == mark:
                process.kill()


class _Listener(asyncio.SubprocessProtocol):
    """Passes on the first part of the output in whole lines, and keeps the last."""

    def __init__(self, keys: Keys, on_output: Callable[[str], None]) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.drained: asyncio.Future[None] = loop.create_future()
        self._keys, self._on_output = keys, on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._tail = self._unsent = ""
        self._room = _STREAMED_CHARACTERS

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        text = self._decoder.decode(data)
        self._tail = (self._tail + text)[-2 * _TAIL_CHARACTERS :]
        if self._room > 0:
            lines, newline, self._unsent = (self._unsent + text[: self._room]).rpartition("\n")
            self._room -= len(text)
            if newline:
                self._on_output(self._keys.hide(lines + newline))
        else:
            self._on_output("")  # still a sign of life

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.drained.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def finish(self) -> str:
        tail = self._keys.hide(self._tail)[-_TAIL_CHARACTERS:]
        if self._room < 0:
            self._on_output(f"[… too much output to keep; it ends:]\n{tail}")
        elif self._unsent:
            self._on_output(self._keys.hide(self._unsent))
        return tail
