"""A machine that may serve a model: its memory, its bandwidth, and reading one from words."""

import functools
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Literal

from anchor_tui.engine.device.catalogue import table
from anchor_tui.engine.errors import AnchorError

Backend = Literal["cuda", "rocm", "metal", "cpu"]

MACHINE_EXAMPLES = "RTX 4090 · 2x RTX 3090 · L4 + L40S · M4 Max 64 · cuda 24 · cpu 32"
_BACKENDS: dict[str, Backend] = {
    "nvidia": "cuda", "cuda": "cuda", "amd": "rocm", "rocm": "rocm",
    "apple": "metal", "mac": "metal", "metal": "metal", "mlx": "metal", "cpu": "cpu",
}  # fmt: skip
_FILLER = {"geforce", "radeon", "tesla", "instinct", "rtx", "rx", "gb", "gib", "ram", "vram"}
# With one of these words, a name means a different card with a different bandwidth.
_VARIANTS = {"ti", "super", "laptop", "ada", "mig", "nvl"}
_CARD_SHARE = 0.95  # the driver and the display keep the rest


@dataclass(frozen=True)
class Pool:
    """Memory that a model can be loaded into: a card, a MIG slice, or unified or CPU memory.

    `free_mib` is what a server started now could use, after all limits and before any margin.
    `index` is an NVIDIA card's number, in the order of the PCI bus.
    """

    name: str
    total_mib: int
    free_mib: int
    index: str = field(default="", compare=False)


@dataclass(frozen=True)
class Machine:
    """A machine and its memory pools.

    There is at least one pool. Several pools are cards that one server can use together. `unified`
    means that the GPU shares the system's memory. `notes` tell the user what was assumed, limited,
    left out or unreadable.
    """

    name: str
    backend: Backend
    pools: tuple[Pool, ...]
    unified: bool = False
    notes: tuple[str, ...] = ()

    @property
    def shares_memory(self) -> bool:
        """Whether the model uses the same memory as other programs."""
        return self.unified or self.backend == "cpu"

    @classmethod
    def of_cards(cls, backend: Backend, cards: list[Pool]) -> "Machine":
        """Return a machine named after its cards, as in `2 × RTX 4090`."""
        counts = Counter(card.name for card in cards)
        name = " + ".join(f"{n} × {card}" if n > 1 else card for card, n in counts.items())
        return cls(name, backend, tuple(cards))


def bandwidth_of(machine: Machine) -> float | None:
    """Return the slowest card's memory bandwidth in GB/s, or None unless every card is known."""
    rows = [_card(pool.name) for pool in machine.pools]
    if machine.backend == "cpu" or not all(rows):
        return None
    return min(float(row["bandwidth_gb_s"]) for row in rows if row)


def vllm_lacks(card: Pool) -> list[str]:
    """Return the formats of weights that this card is too old for."""
    row = _card(card.name)
    return row["vllm_lacks"].split("|") if row else []


def known_machines() -> list[Machine]:
    """Return a machine for each known card and chip, in each memory size that it is sold in."""
    sizes = ((row, size) for row in table("cards") for size in row["memory_gb"].split("|"))
    return [_assumed(row, _BACKENDS[row["vendor"].lower()], float(size), 1) for row, size in sizes]


def machine_with(gib: float, backend: str, gpus: int = 1) -> Machine:
    """Return a machine of which only the total usable memory is known."""
    if not 0 < gib < 1e6 or gpus > 64:
        raise AnchorError("give the memory in GB, such as 24, and at most 64 cards")
    kind, each = _BACKENDS[backend], int(gib * 1024 / gpus)
    return Machine(f"{gib:g} GiB", kind, (Pool(kind, each, each),) * gpus, kind == "metal")


def typed_machine(text: str) -> Machine:
    """Read a machine such as `M4 Max 64`, `2x RTX 3090` or `RTX 4090 + RTX A6000`."""
    first, *others = map(_typed_part, re.split(r"(?i)(?<!max)\+", text))
    if any(part.shares_memory or part.backend != first.backend for part in others) or (
        others and first.shares_memory
    ):
        raise AnchorError("only one maker's separate cards can be added up; describe one machine")
    cards = [pool for part in (first, *others) for pool in part.pools]
    if first.backend == "cuda":
        cards = [replace(card, index=str(number)) for number, card in enumerate(cards)]
    return replace(Machine.of_cards(first.backend, cards), unified=first.unified, notes=first.notes)


def _typed_part(text: str) -> Machine:
    counted = re.fullmatch(r"(?is)\s*(?:([1-9]\d?)\s*[x×*]\s*)?(.*)", text)
    assert counted
    count, rest = int(counted[1] or 1), counted[2]
    row, words = _card(rest), _words(rest)
    named = set(_words(row["name"])) if row else set()
    numbers = [float(w) for w in words if w not in named and re.fullmatch(r"\d{1,4}(\.\d+)?", w)]
    backend = _BACKENDS[row["vendor"].lower()] if row else _backend_in(words)
    sizes = [size for size in numbers if 0 < size <= 2048][-1:]
    if row and not sizes:
        sizes = [float(size) for size in row["memory_gb"].split("|")]
        if len(sizes) > 1:
            offered = row["memory_gb"].replace("|", " or ")
            raise AnchorError(f"{row['name']} comes with {offered} GB; add its size to the name")
    if not backend or not sizes:
        close = [
            r["name"] for r in table("cards") if words and set(words) <= set(_words(r["name"]))
        ]
        hint = " or ".join(close[:4]) or MACHINE_EXAMPLES
        raise AnchorError(f"{text.strip()} is not a machine that we know; try {hint}")
    return _assumed(row, backend, sizes[0], count)


def _assumed(row: dict[str, str] | None, backend: Backend, gib: float, count: int) -> Machine:
    unified = backend == "metal" or bool(row and row["unified"] == "yes")
    shared = unified or backend == "cpu"
    if shared and count > 1:
        raise AnchorError("only separate cards can be counted; describe one machine")
    share = (0.75 if gib > 32 else 2 / 3) if shared else _CARD_SHARE
    name = row["name"] if row else f"{backend} {gib:g} GB"
    pools = [Pool(name, int(gib * 1024), int(gib * 1024 * share))] * count
    note = f"Not probed: {share:.0%} of its memory is taken to be free."
    return Machine(Machine.of_cards(backend, pools).name, backend, tuple(pools), unified, (note,))


def _backend_in(words: list[str]) -> Backend | None:
    return next((_BACKENDS[word] for word in words if word in _BACKENDS), None)


def _words(name: str) -> list[str]:
    spaced = re.sub(
        r"(?<=\d)(?=gi?b\b|g\b|ti\b|xtx?\b|max|pro)|(?<=rtx)|(?<=rx)", " ", name.lower()
    )
    words = re.findall(r"[a-z0-9]+(?:\.\d+)?", re.sub(r"sxm\d|hbm3\b", "sxm", spaced))
    return [word for word in words if word not in _FILLER]


@functools.cache
def _card(name: str) -> dict[str, str] | None:
    """Return the known card with the longest name whose words all appear in this name."""
    words = set(_words(name))

    def overlap(row: dict[str, str]) -> int:
        best = 0
        for alias in re.split(r"[/(]", row["name"]):
            own = set(_words(alias))
            if own <= words and not (words - own) & _VARIANTS:
                best = max(best, len(own))
        return best

    row = max(table("cards"), key=overlap)
    return row if overlap(row) else None
