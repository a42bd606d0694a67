"""Runs one shell command: under a policy, within limits, with bounded output and secrets masked."""

import asyncio
import codecs
import contextlib
import marshal
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import anchor_tui
from anchor_tui.engine.commands import reaper
from anchor_tui.engine.commands.sandbox.policy import Policy
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import DiskFull, is_out_of_space
from anchor_tui.engine.secrets import Secrets
from anchor_tui.engine.text import head_and_tail, literal

MOST_PROCESSES = 2048
_TAIL_CHARACTERS = 4000
_STREAMED_CHARACTERS = 64_000
_WHOLE_CHARACTERS = 8 << 20
_LONGEST_LINE = 2000
_MOST_REPORT_BYTES = 64_000
_POLL_SECONDS = 0.25
_MARK = "ANCHOR_CHECK_ID"
_REAPER = (
    *(sys.executable, "-I", "-S", "-c"),
    f"import sys; sys.path.append(sys.argv[1]); import {reaper.__name__} as r; r.main()",
    os.path.dirname(anchor_tui.__path__[0]),
)


class CannotStart(AnchorError):
    """The command could not be started. It is never retried with less confinement."""


@dataclass(frozen=True, slots=True)
class CommandResult:
    command: str
    exit_code: int | None  # None if it was stopped at a limit
    long_output: str  # the end of it
    seconds: float
    exceeded: str = ""  # "memory" or "processes"
    reports: tuple[str, ...] = ()  # the sandbox's
    # For reading a test runner's report. Secrets are not masked in it, so never show or store it.
    whole_output: str = field(default="", repr=False)
    start_of_output: str = ""  # if `long_output` lacks it

    @property
    def is_cut(self) -> bool:
        """Whether even `whole_output` lacks the start."""
        return len(self.whole_output) >= _WHOLE_CHARACTERS

    @property
    def output(self) -> str:
        """The end of the output, cut to the length that a model or a note is given."""
        return self.long_output[-_TAIL_CHARACTERS:]

    def plain_output(self, folder: str, secrets: Secrets, most: int) -> str:
        """Return the output's start and end for a model, without colours or redrawn lines."""
        text = "\n".join(filter(None, [self.start_of_output, self.long_output]))
        lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
        # A model that sees the worktree's own path will write it into its edits. Masking comes
        # again, since a colour may have split a secret.
        plain = secrets.hide(literal("\n".join(lines))).replace(f"{folder}/", "")
        return head_and_tail(plain.rstrip(), most)

    @property
    def failure(self) -> str:
        """What went wrong, or "" if the command passed."""
        if self.exceeded:
            return f"was stopped at the sandbox's limit of {self.exceeded}"
        if self.exit_code is None:
            return f"timed out after {self.seconds:.0f} s"
        return f"failed with exit code {self.exit_code}" if self.exit_code else ""


async def run_command(
    command: str,
    folder: str,
    variables: Mapping[str, str],
    policy: Policy | None,
    *,
    time_limit: float,
    secrets: Secrets,
    on_output: Callable[[str], None] = lambda _: None,
    activity_file: str = "",
    translate: Callable[[str], str] | None = None,
) -> CommandResult:
    """Run it, unconfined if there is no policy. Nothing that it started is left on return.

    `activity_file` is a file to touch once it is over, even if the run has died. `translate`
    is given each whole line of output, and what it returns takes that line's place.
    """
    mark, began = os.urandom(8).hex(), time.monotonic()
    variables = {**variables, _MARK: mark, "PWD": folder}
    order = (command, folder, variables, activity_file, vars(policy) if policy else {})
    transport, listener = await asyncio.get_running_loop().subprocess_exec(
        lambda: _Listener(secrets, on_output, translate),
        *_REAPER,
        cwd="/",
        # The command's variables may name its own libraries, which the reaper must not load.
        env={name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ},
        start_new_session=True,
    )
    stdin = transport.get_pipe_transport(0)
    assert isinstance(stdin, asyncio.WriteTransport)
    try:
        stdin.write(marshal.dumps(order))
        exceeded = await _wait(listener.exited, transport.get_pid(), began + time_limit, policy)
        exit_code = None if exceeded else transport.get_returncode()
        seconds = time.monotonic() - began
    finally:
        stdin.close()
        await asyncio.wait([listener.exited], timeout=5)
        # The reaper may have missed some: only Linux passes orphans to it, and an unconfined
        # command can kill it. Find those by the variable that they inherited.
        if sys.platform != "linux" or transport.get_returncode() not in range(256):
            _end_marked(mark)
        await asyncio.wait([listener.exited, *listener.drained.values()], timeout=2)
        transport.close()
        listener.end_last_line()
    output, whole_output = listener.finish()
    reports = os.fsdecode(listener.reports).splitlines()
    if exit_code != 0 and is_out_of_space(folder, output):
        raise DiskFull(folder)  # not the fault of the work that is being checked
    for kind, _, cause in (report.partition(" ") for report in reports):
        if kind == reaper.FAILED:
            raise CannotStart(f"cannot start a command in {folder}: {cause}")
    return CommandResult(
        command, exit_code, output, seconds, exceeded, tuple(reports), whole_output, listener.start
    )


async def _wait(
    exited: asyncio.Future[None], pid: int, deadline: float, policy: Policy | None
) -> str:
    """Wait until the command ends, times out or exceeds a resource limit.

    Return that limit, if any.
    """
    while (left := deadline - time.monotonic()) > 0:
        await asyncio.wait([exited], timeout=min(left, _POLL_SECONDS) if policy else left)
        if exited.done():
            break
        if policy and (cap := await asyncio.to_thread(_exceeded_cap, pid, policy.memory)):
            return cap
    return ""


def _exceeded_cap(pid: int, most_bytes: int) -> str:
    import psutil

    def total(size: Callable[[psutil.Process], int]) -> int:
        sizes = []
        for process in processes:
            with contextlib.suppress(psutil.Error):
                sizes.append(size(process))
        return sum(sizes)

    def own_share(process: psutil.Process) -> int:
        usage = process.memory_full_info()
        return int(getattr(usage, "pss", usage.uss))

    try:
        processes = psutil.Process(pid).children(recursive=True)
    except psutil.Error:
        return ""
    if len(processes) > MOST_PROCESSES:
        return "processes"
    # The quick figure counts shared pages once for each process, so confirm it with the exact one.
    is_over = total(lambda p: p.memory_info().rss) > most_bytes and total(own_share) > most_bytes
    return "memory" if is_over else ""


def _end_marked(mark: str) -> None:
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(_MARK) == mark:
                process.kill()


class _WholeOutput:
    """Keeps the last few megabytes of the output, with long lines cut short."""

    def __init__(self) -> None:
        self._pieces: deque[str] = deque()
        self._size, self._unfinished = 0, ""

    def add(self, text: str) -> None:
        *lines, last = (self._unfinished + text).split("\n")
        self._unfinished = last[:_LONGEST_LINE]
        if piece := "".join(f"{line[:_LONGEST_LINE]}\n" for line in lines):
            self._pieces.append(piece)
            self._size += len(piece)
            while self._size - len(self._pieces[0]) >= _WHOLE_CHARACTERS:
                self._size -= len(self._pieces.popleft())

    @property
    def text(self) -> str:
        return "".join([*self._pieces, self._unfinished])


class _Listener(asyncio.SubprocessProtocol):
    """Passes on the first part of the output in whole lines, and keeps the last."""

    def __init__(
        self,
        secrets: Secrets,
        on_output: Callable[[str], None],
        translate: Callable[[str], str] | None,
    ) -> None:
        loop = asyncio.get_running_loop()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.drained: dict[int, asyncio.Future[None]] = {fd: loop.create_future() for fd in (1, 2)}
        self.reports = b""
        self._secrets, self._on_output = secrets, on_output
        self._translate, self._line = translate, bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._head = self._tail = self._unsent = ""
        self._whole = _WholeOutput()
        self._room = _STREAMED_CHARACTERS

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        assert isinstance(data, bytes)
        if fd == 2:
            self.reports = (self.reports + data)[:_MOST_REPORT_BYTES]
            return
        if not self._translate:
            self._add(self._decoder.decode(data))
            return
        ended, newline, rest = data.rpartition(b"\n")
        if newline:
            lines, self._line = (self._line + ended).split(b"\n"), bytearray()
            self._add("".join(self._translate(self._decoder.decode(n + b"\n")) for n in lines))
        self._line += rest
        if len(self._line) > _WHOLE_CHARACTERS:
            self.end_last_line()
        self._on_output("")  # a sign of life, even if there is nothing to show

    def end_last_line(self) -> None:
        if self._translate and self._line:
            line, self._line = self._line, bytearray()
            self._add(self._translate(self._decoder.decode(line)))

    def _add(self, text: str) -> None:
        self._tail = (self._tail + text)[-_STREAMED_CHARACTERS - _TAIL_CHARACTERS :]
        self._whole.add(text)
        self._head += text[: _STREAMED_CHARACTERS - len(self._head)]
        if self._room > 0:
            lines, newline, self._unsent = (self._unsent + text[: self._room]).rpartition("\n")
            self._room -= len(text)
            if newline:
                self._on_output(self._secrets.hide(lines + newline))
        else:
            self._on_output("")  # still a sign of life

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in self.drained:
            self.drained[fd].set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    @property
    def start(self) -> str:
        """The first part of the output, if it was too long for its end to reach back so far."""
        return self._secrets.hide(self._head)[: 2 * _TAIL_CHARACTERS] if self._room < 0 else ""

    def finish(self) -> tuple[str, str]:
        """Return the end of the output with secrets masked, and all that was kept of it."""
        tail = self._secrets.hide(self._tail)[-_STREAMED_CHARACTERS:]
        if self._room < 0:
            self._on_output(f"[… too much output to keep; it ends:]\n{tail[-_TAIL_CHARACTERS:]}")
        elif self._unsent:
            self._on_output(self._secrets.hide(self._unsent))
        return tail, self._whole.text
