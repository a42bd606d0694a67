"""How busy this machine is now. A figure that cannot be read is None, never 0."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import psutil

from anchor_tui.engine.device.probes import amd, nvidia
from anchor_tui.engine.device.probes.host import MIB, Host, ToolFailed, number, system_memory
from anchor_tui.engine.fleet.readings import UNKNOWN, figure

_SHORTEST_SAMPLE = 0.1


@dataclass(frozen=True)
class GpuLoad:
    name: str
    percent: float | None = None
    memory_used_mib: int | None = None
    memory_total_mib: int | None = None


@dataclass(frozen=True)
class HostLoad:
    """The host's load.

    `cpu_percent` is 0 to 100 over all cores. In a container, memory is the container's.
    """

    cpu_percent: float | None
    memory_used_mib: int | None
    memory_total_mib: int | None
    gpus: tuple[GpuLoad, ...] = ()


def host_load(host: Host | None = None) -> HostLoad:
    """Measure the host's load. CPU use is the average since the previous call.

    This is cheap enough to call every two seconds, from any thread. It blocks: the first call
    samples for 0.1 s, and without NVML each call runs `nvidia-smi`. Every GPU is listed, whatever
    CUDA_VISIBLE_DEVICES says.
    """
    host = host or Host(seconds=2)
    gpus = [*(_from_nvml() or _from_nvidia_smi(host))]
    gpus += [GpuLoad(c.name, c.busy_percent, c.used, c.total) for c in amd.kernel_cards(host)]
    try:
        memory = system_memory(host, [])
        used = memory.total_mib - memory.free_mib
        return HostLoad(_cpu_meter().percent(), used, memory.total_mib, tuple(gpus))
    except OSError:  # a sandbox without /proc
        return HostLoad(None, None, None, tuple(gpus))


class _CpuMeter:
    """Measures CPU use across threads.

    `psutil.cpu_percent` keeps a sample for each thread, and gives 0 on a new one.
    """

    def __init__(self) -> None:
        self._last = self._sample()

    def percent(self) -> float | None:
        taken, busy, idle = self._last
        time.sleep(max(taken + _SHORTEST_SAMPLE - time.monotonic(), 0))
        _, now_busy, now_idle = self._last = self._sample()
        worked, rested = max(now_busy - busy, 0), max(now_idle - idle, 0)
        return round(100 * worked / (worked + rested), 1) if worked + rested else None

    @staticmethod
    def _sample() -> tuple[float, float, float]:
        spent = psutil.cpu_times()._asdict()
        idle = spent.pop("idle") + spent.pop("iowait", 0)
        # Linux includes a guest's time in the user time, so do not count it twice.
        busy = sum(seconds for kind, seconds in spent.items() if not kind.startswith("guest"))
        return time.monotonic(), busy, idle


_cpu_meter = cache(_CpuMeter)


@cache
def _nvml() -> Any:
    """Return NVML, initialised once, or None if the driver's library is missing."""
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return None
    return pynvml


def _from_nvml() -> list[GpuLoad]:
    if not (nvml := _nvml()):
        return []

    def ask(question: Callable[..., Any], *arguments: object) -> Any:
        try:
            return question(*arguments)
        except nvml.NVMLError:
            return None

    gpus = []
    for index in range(ask(nvml.nvmlDeviceGetCount) or 0):
        if (handle := ask(nvml.nvmlDeviceGetHandleByIndex, index)) is None:
            gpus.append(GpuLoad(f"GPU {index}"))
            continue
        name = ask(nvml.nvmlDeviceGetName, handle) or f"GPU {index}"
        rates = ask(nvml.nvmlDeviceGetUtilizationRates, handle)
        memory = ask(nvml.nvmlDeviceGetMemoryInfo, handle)
        used, total = (memory.used // MIB, memory.total // MIB) if memory else (None, None)
        gpus.append(_gpu(name, rates.gpu if rates else None, used, total))
    return gpus


def _from_nvidia_smi(host: Host) -> list[GpuLoad]:
    try:
        rows = nvidia.query(host, "name", "utilization.gpu", "memory.used", "memory.total")
    except FileNotFoundError:
        return []
    except ToolFailed:
        return [GpuLoad("NVIDIA GPU")]
    return [_gpu(name, *map(number, figures)) for name, *figures in rows]


def _gpu(name: str, percent: int | None, used: int | None, total: int | None) -> GpuLoad:
    # Some drivers give 0 of 0 for unified memory.
    return GpuLoad(name, percent, used, total) if total else GpuLoad(name, percent)


def host_meters(load: HostLoad) -> list[tuple[str, float | None, str]]:
    """Return the name, the share in use and a description for each resource of the host."""
    meters = [_busy("CPU", load.cpu_percent)]
    meters.append(_filled("RAM", load.memory_used_mib, load.memory_total_mib))
    for index, gpu in enumerate(load.gpus):
        name, share, words = _busy(f"GPU{index}", gpu.percent)
        meters.append((name, share, f"{words} {gpu.name}"))
        meters.append(_filled(f"VRAM{index}", gpu.memory_used_mib, gpu.memory_total_mib))
    return meters


def _busy(name: str, percent: float | None) -> tuple[str, float | None, str]:
    return name, None if percent is None else percent / 100, figure(percent, "{:.0f}%")


def _filled(name: str, used: int | None, total: int | None) -> tuple[str, float | None, str]:
    if used is None or not total:
        return name, None, UNKNOWN
    return name, used / total, f"{used / 1024:.1f}/{total / 1024:.1f} GiB"
