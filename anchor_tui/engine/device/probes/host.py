"""Read this machine's files and run its tools, and find the system memory that we may use."""

import contextlib
import os
import posixpath
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from anchor_tui.engine.device.machine import Pool
from anchor_tui.engine.project import folders_upward

MIB = 1 << 20

_V2 = ("/sys/fs/cgroup", "memory.max", "memory.current", "")
_V1 = ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")


_ASK_MEMORY = "(Get-CimInstance Win32_ComputerSystem).TotalPhysicalMemory"


class ToolFailed(Exception):
    """The tool is installed, but gave no answer."""


@dataclass(frozen=True)
class Host:
    """The machine being probed.

    `root` holds /proc and /sys, and `seconds` is each tool's time limit.
    """

    root: str = "/"
    platform: str = sys.platform
    seconds: float = 10

    def path(self, path: str) -> str:
        return os.path.join(self.root, path.lstrip("/"))

    def read(self, path: str) -> str:
        """Return a kernel file's text, or "" if it cannot be read.

        Our `read_text` cannot be used, because these files report no size.
        """
        try:
            with open(self.path(path), encoding="utf-8", errors="replace") as file:
                return file.read().strip()
        except OSError:
            return ""

    def run(self, tool: str, *arguments: str) -> str:
        """Run a tool and return its output.

        Raise FileNotFoundError if it is absent, and ToolFailed if it fails.
        """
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
        """Run a tool for an optional detail. Return "" if it is absent or fails."""
        try:
            return self.run(tool, *arguments).strip()
        except (FileNotFoundError, ToolFailed):
            return ""


def _abandon(process: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    # Do not wait for it: a process that is stuck in a GPU driver cannot be killed.
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.communicate(timeout=0.2)


def number(value: object) -> int | None:
    """Parse a number.

    Return None for what tools print instead of one: `[N/A]`, `max` or nothing.
    """
    digits = str(value).strip().removesuffix(" MiB")
    return int(digits) if digits.isdecimal() and len(digits) <= 20 else None


def gib(mib: int) -> str:
    return f"{mib / 1024:.1f} GiB"


def system_memory(host: Host, notes: list[str]) -> Pool:
    installed, free = _installed_and_available(host)
    total = installed
    for limit, used in _cgroup_limits(host):
        total, free = min(total, limit), min(free, max(limit - used, 0))
    if total < installed:
        notes.append(f"A cgroup limits memory to {gib(total // MIB)} of {gib(installed // MIB)}.")
    return Pool(_processor(host), total // MIB, free // MIB)


def _installed_and_available(host: Host) -> tuple[int, int]:
    listed = dict(re.findall(r"^(MemTotal|MemAvailable): *(\d+)", host.read("/proc/meminfo"), re.M))
    if len(listed) == 2:
        return int(listed["MemTotal"]) * 1024, int(listed["MemAvailable"]) * 1024
    memory = psutil.virtual_memory()
    return memory.total, memory.available


def _processor(host: Host) -> str:
    named = re.search(r"^model name\s*: *(.+)", host.read("/proc/cpuinfo"), re.M)
    return named[1] if named else "CPU"


def _cgroup_limits(host: Host) -> Iterator[tuple[int, int]]:
    """Return the limit and the unreclaimable use, in bytes, of our cgroup and each parent."""
    for controllers, group in re.findall(r"^\d+:(.*?):(/.*)", host.read("/proc/self/cgroup"), re.M):
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, limit_file, use_file, prefix = _V1 if controllers else _V2
        for folder in folders_upward(posixpath.normpath(group)):
            if (limit := number(host.read(f"{mount}{folder}/{limit_file}"))) is None:
                continue
            used = number(host.read(f"{mount}{folder}/{use_file}")) or 0
            # Subtract cached files, such as a model that was just downloaded, since they can be
            # reclaimed.
            statistics = host.read(f"{mount}{folder}/memory.stat")
            cached = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", statistics, re.M)
            yield limit, max(used - sum(map(int, cached)), 0)


def host_note(host: Host, memory: Pool) -> str | None:
    """Return a note on the memory of a virtual machine's host.

    A server here can use only the guest's.
    """
    is_named = os.environ.get("WSL_DISTRO_NAME") or os.environ.get("WSL_INTEROP")
    if not is_named and "microsoft" not in host.read("/proc/version").lower():
        return None
    size = number(host.ask("powershell.exe", "-NoProfile", "-Command", _ASK_MEMORY))
    whole = f"the Windows host's {gib(size // MIB)}" if size else "a host that could not be asked"
    return f"WSL has {gib(memory.total_mib)} of {whole}; `memory=` in .wslconfig sets its share."
