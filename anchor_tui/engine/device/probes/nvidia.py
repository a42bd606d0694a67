"""NVIDIA cards and MIG slices, read through `nvidia-smi` alone."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from xml.etree import ElementTree

from anchor_tui.engine.device.machine import Machine, Pool
from anchor_tui.engine.device.probes.host import Host, ToolFailed, number

_WSL_TOOL = "/usr/lib/wsl/lib/nvidia-smi"  # not on PATH over SSH
_UNIFIED = re.compile(r"\b(?:GB10|Thor|Orin|nvgpu)\b", re.I)
_SLICE = re.compile(r"^\s+MIG (\S+)\s+Device\s+(\d+): \(UUID: (\S+)\)", re.M)
# A profile's name rounds its memory up.
_MIB_PER_PROFILE_GB = 900


@dataclass(frozen=True)
class _Device:
    index: str
    uuid: str
    name: str
    total: int | None
    free: int | None
    slices: "tuple[_Device, ...]" = ()


def query(host: Host, *fields: str) -> list[list[str]]:
    """Return a row of values for each card. Any value may be text such as `[N/A]`."""
    out = host.run(_tool(host), f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    rows = ([cell.strip() for cell in line.split(",")] for line in out.splitlines())
    return [row for row in rows if len(row) == len(fields)]


def probe(host: Host, memory: Pool, notes: list[str]) -> Machine | None:
    try:
        rows = query(host, "index", "uuid", "name", "memory.total", "memory.free")
    except FileNotFoundError:
        return None
    except ToolFailed as error:
        notes.append(f"NVIDIA cards were left out: {error}")
        return None
    if not rows:
        notes.append("nvidia-smi listed no card.")
    cards = [_Device(i, uuid, name, number(mib), number(free)) for i, uuid, name, mib, free in rows]
    visible = _visible(_with_slices(host, cards), notes)
    if slices := [piece for card in visible for piece in card.slices]:
        visible = [_one_slice(slices, notes)]
    pools = []
    for card in visible:
        if card.total:
            pools.append(Pool(card.name, card.total, _free(card, card.total, notes), card.index))
        elif _UNIFIED.search(card.name):
            return Machine(card.name, "cuda", (replace(memory, name=card.name),), unified=True)
        else:
            notes.append(f"{card.name} was left out: nvidia-smi gives no figure for its memory.")
    return Machine.of_cards("cuda", pools) if pools else None


def _tool(host: Host) -> str:
    in_wsl = host.path(_WSL_TOOL)
    return in_wsl if os.path.exists(in_wsl) and not shutil.which("nvidia-smi") else "nvidia-smi"


def _free(card: _Device, total: int, notes: list[str]) -> int:
    if card.free is None:
        notes.append(f"The free memory of {card.name} is unknown; all of it is assumed.")
    return total if card.free is None else card.free


def _with_slices(host: Host, cards: list[_Device]) -> list[_Device]:
    blocks = re.findall(r"^GPU (\d+):(.*(?:\n[ \t].*)*)", host.ask(_tool(host), "-L"), re.M)
    listed = {index: _SLICE.findall(block) for index, block in blocks}
    if not any(listed.values()):
        return cards
    try:
        report = ElementTree.fromstring(host.ask(_tool(host), "-q", "-x"))
    except ElementTree.ParseError:
        report = ElementTree.Element("none")
    return [
        replace(card, slices=tuple(_slice(report, card, *s) for s in listed.get(card.index, ())))
        for card in cards
    ]


def _slice(
    report: ElementTree.Element, card: _Device, profile: str, index: str, uuid: str
) -> _Device:
    usage = f"gpu[uuid={card.uuid!r}]/mig_devices/mig_device[index='{index}']/fb_memory_usage"
    total, free = (number(report.findtext(f"{usage}/{tag}")) for tag in ("total", "free"))
    if not total and (size := re.search(r"\b(\d{1,4})gb", profile)):
        total = int(size[1]) * _MIB_PER_PROFILE_GB
    return _Device(index, uuid, f"{card.name} MIG {profile}", total, free)


def _one_slice(slices: list[_Device], notes: list[str]) -> _Device:
    if len(slices) > 1:
        roomiest = max(slices, key=lambda piece: piece.free or piece.total or 0)
        notes.append(
            f"A server uses one MIG slice, the first of {len(slices)} here."
            f" CUDA_VISIBLE_DEVICES={roomiest.uuid} picks the one with most room."
        )
    return slices[0]


def _visible(cards: list[_Device], notes: list[str]) -> list[_Device]:
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES")
    if wanted is None:
        return cards
    sliced = [replace(card, slices=(piece,)) for card in cards for piece in card.slices]
    chosen: list[_Device] = []
    for word in map(str.strip, wanted.split(",")):
        named = [c for c in cards if word == c.index or (word[4:] and c.uuid.startswith(word))]
        named = named or [c for c in sliced if word[4:] and c.slices[0].uuid.startswith(word)]
        if len(named) != 1 or named[0] in chosen:
            break  # like CUDA, stop at the first entry that names no device
        chosen += named
    if len(chosen) < len(cards):
        notes.append(f"CUDA_VISIBLE_DEVICES={wanted} leaves {len(chosen)} of {len(cards)} cards.")
    is_mixed = len({card.name for card in cards}) > 1
    if is_mixed and wanted[:1].isdigit() and os.environ.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        notes.append("Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or CUDA may number these cards otherwise.")
    return chosen
