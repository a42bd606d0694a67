"""Find what this machine has to serve a model with."""

from dataclasses import replace

from anchor_tui.engine.device.machine import Machine, Pool
from anchor_tui.engine.device.probes import amd, nvidia
from anchor_tui.engine.device.probes.host import MIB, Host, gib, host_note, number, system_memory

_ASK_METAL = (
    'ObjC.import("CoreGraphics"); ObjC.import("Metal");'
    ' ObjC.bindFunction("MTLCreateSystemDefaultDevice", ["id", []]);'
    " $.MTLCreateSystemDefaultDevice().recommendedMaxWorkingSetSize"
)


def _probe_apple(host: Host, memory: Pool, notes: list[str]) -> Machine | None:
    if host.platform != "darwin":
        return None
    # Use the CPU's brand, because under Rosetta the architecture reads as x86.
    chip = _sysctl(host, "machdep.cpu.brand_string")
    if not chip.startswith("Apple"):
        return None
    cap = min(_metal_cap(host, memory.total_mib, notes), memory.total_mib)
    if memory.free_mib < cap:
        notes.append(f"Metal allows {gib(cap)}, but other programs leave {gib(memory.free_mib)}.")
    pool = Pool(chip, memory.total_mib, min(cap, memory.free_mib))
    return Machine(chip, "metal", (pool,), unified=True)


def _metal_cap(host: Host, installed: int, notes: list[str]) -> int:
    if wired := number(_sysctl(host, "iogpu.wired_limit_mb")):
        return wired
    if recommended := number(host.ask("osascript", "-l", "JavaScript", "-e", _ASK_METAL)):
        return recommended // MIB
    assumed = installed * 2 // 3 if installed <= 32 * 1024 else installed * 3 // 4
    notes.append(f"Metal's limit could not be read; {gib(assumed)} is assumed.")
    return assumed


def _sysctl(host: Host, name: str) -> str:
    return host.ask("sysctl", "-n", name) or host.ask(host.path("/usr/sbin/sysctl"), "-n", name)


def probe_machine(host: Host | None = None) -> Machine:
    """Describe this machine: the first usable of NVIDIA, AMD and Apple, or else the CPU.

    A tool that fails or hangs becomes a note, never an error. This blocks, usually for under a
    second. A card's pool has the name that its vendor gives it.
    """
    host = host or Host()
    notes: list[str] = []
    memory = system_memory(host, notes)
    found = (look(host, memory, notes) for look in (nvidia.probe, amd.probe, _probe_apple))
    machine = next(filter(None, found), Machine(memory.name, "cpu", (memory,)))
    if note := host_note(host, memory):
        notes.append(note)
    return replace(machine, notes=tuple(notes))
