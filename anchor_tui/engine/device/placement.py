"""How vLLM spreads a model over a machine's cards."""

from typing import NamedTuple

from anchor_tui.engine.device.catalogue import Shape
from anchor_tui.engine.device.machine import Machine, Pool

_WIDEST_TENSOR_SPLIT = 8


class Split(NamedTuple):
    """Each layer is divided among `tensor` cards, and the layers among `pipeline` such groups."""

    tensor: int = 1
    pipeline: int = 1


def split_over(shape: Shape, cards: int) -> Split:
    """Return the widest tensor split that vLLM accepts, with a pipeline for the other cards.

    It must divide the heads, and divide the KV heads or be a multiple of them. A power of two also
    divides the widths that the shape does not hold, such as the feed-forward layers'.
    """

    def divides(n: int) -> bool:
        kv_heads = (shape.kv_heads, shape.sliding_kv_heads)
        shares_kv = all(heads % n == 0 or n % heads == 0 for heads in kv_heads)
        return cards % n == 0 and shape.heads % n == 0 and shares_kv

    tensor = 1
    while tensor < _WIDEST_TENSOR_SPLIT and divides(tensor * 2):
        tensor *= 2
    return Split(tensor, cards // tensor)


def cards_to_use(machine: Machine, reserved_mib: float) -> tuple[Pool, ...]:
    """Return the cards that hold the most between them, each less `reserved_mib`.

    Every card gets an equal part of the model, so a small or busy one can cost more than it adds.
    Only cards that a command can name are left out.
    """
    if not all(pool.index for pool in machine.pools):
        return machine.pools

    def at_least(smallest: Pool) -> tuple[Pool, ...]:
        return tuple(pool for pool in machine.pools if pool.free_mib >= smallest.free_mib)

    def holds(smallest: Pool) -> float:
        return (smallest.free_mib - reserved_mib) * len(at_least(smallest))

    most = max(machine.pools, key=holds)
    return at_least(most) if holds(most) > 0 else machine.pools
