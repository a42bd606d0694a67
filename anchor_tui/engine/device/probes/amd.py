"""AMD cards and APUs, from `amd-smi`, else `rocm-smi`, else the kernel's files."""

import glob
import json
import os
import re
from dataclasses import dataclass
from typing import Any

from anchor_tui.engine.device.machine import Machine, Pool
from anchor_tui.engine.device.probes.host import MIB, Host, ToolFailed, number
from anchor_tui.engine.fleet.transport import at

_UNNAMED = "AMD GPU"
# No tool says which GPU is integrated, so guess from the small memory that the firmware reserves.
_APU_MIB = 2048
_APU_BESIDE_A_CARD_MIB = 4096


@dataclass(frozen=True)
class AmdCard:
    """An AMD GPU, with sizes in MiB. GTT is the system memory that the GPU may use."""

    name: str
    total: int | None
    used: int | None
    gtt_total: int | None
    gtt_used: int | None
    busy_percent: int | None = None


def probe(host: Host, memory: Pool, notes: list[str]) -> Machine | None:
    cards = [card for card in _visible(_cards(host, notes), notes) if card.total]
    if not cards:
        return None
    pools = [Pool(c.name, c.total or 0, max((c.total or 0) - (c.used or 0), 0)) for c in cards]
    if large := [pool for pool in pools if pool.total_mib > _APU_BESIDE_A_CARD_MIB]:
        small = (pool.name for pool in pools if pool not in large)
        notes += [f"{name} was left out: it looks like an integrated GPU." for name in small]
        return Machine.of_cards("rocm", large)
    card, own = max(zip(cards, pools, strict=True), key=lambda pair: pair[1].total_mib)
    if own.total_mib > _APU_MIB or not card.gtt_total:
        return Machine.of_cards("rocm", [own])
    total = own.total_mib + min(card.gtt_total, memory.total_mib)
    free = own.free_mib + min(card.gtt_total - (card.gtt_used or 0), memory.free_mib)
    return Machine(own.name, "rocm", (Pool(own.name, total, free),), unified=True)


def kernel_cards(host: Host) -> list[AmdCard]:
    pattern = "sys/class/drm/card*/device/mem_info_vram_total"
    folders = map(os.path.dirname, glob.glob(pattern, root_dir=host.root))

    def card(folder: str) -> AmdCard:
        files = ("vram_total", "vram_used", "gtt_total", "gtt_used")
        total, used, gtt, gtt_used = (_mib(host.read(f"{folder}/mem_info_{f}")) for f in files)
        busy = number(host.read(f"{folder}/gpu_busy_percent"))
        return AmdCard(_name(host.read(f"{folder}/product_name")), total, used, gtt, gtt_used, busy)

    return list(map(card, sorted(folders, key=lambda name: (len(name), name))))


def _cards(host: Host, notes: list[str]) -> list[AmdCard]:
    for read in (_from_amd_smi, _from_rocm_smi):
        try:
            cards = read(host)
            if any(card.total for card in cards):
                return cards
        except FileNotFoundError:
            continue
        except ToolFailed as error:
            notes.append(str(error))
    if cards := kernel_cards(host):
        notes.append("No ROCm tool answered: install ROCm, or use a server's Vulkan build.")
    return cards


def _from_amd_smi(host: Host) -> list[AmdCard]:
    usage = _entries(host.run("amd-smi", "metric", "--mem-usage", "--json"))
    static = _entries(host.ask("amd-smi", "static", "--asic", "--json"))
    names = {str(at(entry, "gpu")): at(entry, "asic", "market_name") for entry in static}

    def card(entry: object) -> AmdCard:
        keys = ("total_vram", "used_vram", "total_gtt", "used_gtt")
        total, used, gtt, gtt_used = (number(at(entry, "mem_usage", k, "value")) for k in keys)
        return AmdCard(_name(names.get(str(at(entry, "gpu")))), total, used, gtt, gtt_used)

    return list(map(card, usage))


def _from_rocm_smi(host: Host) -> list[AmdCard]:
    vram = _json(host.run("rocm-smi", "--showmeminfo", "vram", "--json"))
    gtt = _json(host.ask("rocm-smi", "--showmeminfo", "gtt", "--json"))
    names = _json(host.ask("rocm-smi", "--showproductname", "--json"))
    return [
        AmdCard(
            _name(at(names, key, "Card Series") or at(names, key, "Card series")),
            _mib(at(vram, key, "VRAM Total Memory (B)")),
            _mib(at(vram, key, "VRAM Total Used Memory (B)")),
            _mib(at(gtt, key, "GTT Total Memory (B)")),
            _mib(at(gtt, key, "GTT Total Used Memory (B)")),
        )
        for key in (vram if isinstance(vram, dict) else ())
        if key.startswith("card")
    ]


def _visible(cards: list[AmdCard], notes: list[str]) -> list[AmdCard]:
    """Return the visible cards.

    ROCm's variable applies first, and HIP's indexes the cards that remain.
    """
    hip = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    for variable in ("ROCR_VISIBLE_DEVICES", hip):
        if (wanted := os.environ.get(variable)) is None or not cards:
            continue
        if "GPU-" in wanted:
            notes.append(f"{variable} names cards by UUID, and was not applied.")
            continue
        places = dict.fromkeys(map(number, wanted.split(",")))
        chosen = [cards[place] for place in places if place is not None and place < len(cards)]
        if len(chosen) < len(cards):
            notes.append(f"{variable}={wanted} leaves {len(chosen)} of {len(cards)} cards.")
        cards = chosen
    return cards


def _json(output: str) -> Any:
    """Parse a tool's JSON, skipping the warnings that it prints before and after."""
    start = re.search(r"^[ \t]*+(?=\{|\[\s*+[{\]])", output, re.M)  # not at "[WARNING]"
    try:
        return json.JSONDecoder().raw_decode(output, start.end())[0] if start else None
    except (ValueError, RecursionError):
        return None


def _entries(output: str) -> list[Any]:
    data = _json(output)
    listed = at(data, "gpu_data") or data
    return listed if isinstance(listed, list) else []


def _name(given: object) -> str:
    return given if isinstance(given, str) and given not in ("", "N/A") else _UNNAMED


def _mib(size: object) -> int | None:
    return None if (figure := number(size)) is None else figure // MIB
