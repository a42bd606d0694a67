"""What the probes read from: this machine's files and its vendors' tools."""

import contextlib
import os
import signal
import subprocess
import sys
from dataclasses import dataclass

MIB = 1 << 20


class ToolFailed(Exception):
    """The tool is installed, but gave no answer."""


@dataclass(frozen=True)
class Host:
    """`root` is where /proc and /sys are found, and `seconds` is each tool's time limit."""

    root: str = "/"
    platform: str = sys.platform
    seconds: float = 10

    def path(self, path: str) -> str:
        return os.path.join(self.root, path.lstrip("/"))

    def read(self, path: str) -> str:
        """Empty if it cannot be read. The kernel's files have no size, so `read_text` won't do."""
        try:
            with open(self.path(path), encoding="utf-8", errors="replace") as file:
                return file.read().strip()
        except OSError:
            return ""

    def run(self, tool: str, *arguments: str) -> str:
        """The tool's output. Raises FileNotFoundError if it is absent, else ToolFailed."""
        try:
            process = subprocess.Popen(
                [tool, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        except FileNotFoundError:
            raise
        except OSError as error:
            raise ToolFailed(f"{tool} could not be started: {error.strerror}") from None
        try:
            out, errors = process.communicate(timeout=self.seconds)
        except subprocess.TimeoutExpired:
            _abandon(process)
            raise ToolFailed(f"{tool} gave no answer in {self.seconds:g} s") from None
        if process.returncode:
            said = (errors.strip() or out.strip()).partition("\n")[0][:200]
            raise ToolFailed(f"{tool} failed: {said or f'exit {process.returncode}'}")
        return out

    def ask(self, tool: str, *arguments: str) -> str:
        """For a detail that can be done without: empty if the tool is absent or fails."""
        try:
            return self.run(tool, *arguments).strip()
        except (FileNotFoundError, ToolFailed):
            return ""


def _abandon(process: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    # A process stuck in a GPU's driver does not die, so it is not waited for.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=0.2)


def number(value: object) -> int | None:
    """None for what tools print in a figure's place: `[N/A]`, `max`, nothing."""
    digits = str(value).strip().removesuffix(" MiB")
    return int(digits) if digits.isdecimal() and len(digits) <= 20 else None


def gib(mib: int) -> str:
    return f"{mib / 1024:.1f} GiB"
