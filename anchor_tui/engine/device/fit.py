"""Which models a machine can hold, and in which order to offer them."""

from collections.abc import Iterable
from dataclasses import dataclass

from anchor_tui.engine.device.cards import bandwidth_of
from anchor_tui.engine.device.catalogue import MIB, Model, Weights
from anchor_tui.engine.device.estimate import Estimate, estimate, weights_for
from anchor_tui.engine.device.machine import Machine
from anchor_tui.engine.device.settings import VLLM, Settings

MARGIN_MIB = 1024  # for each card, as llama.cpp keeps
_EFFICIENCY = 0.55  # the share of the bandwidth that generation reaches, as llmfit assumes
_SLOW_TOKENS_PER_SECOND = 5
_SLOW_PARAMS_ON_A_CPU = 10e9


@dataclass(frozen=True)
class Fit:
    """`problem` is empty when it fits. `speed` is in tokens/s, for one request."""

    model: Model
    settings: Settings
    machine: Machine | None
    estimate: Estimate
    room_mib: float | None  # free memory, less the margin
    speed: float | None
    slow: bool
    problem: str

    @property
    def weights(self) -> Weights | None:
        return weights_for(self.model, self.settings)

    @property
    def quant(self) -> str:
        return (self.weights and self.weights.quant) or self.settings.served_quant.name

    @property
    def verdict(self) -> str:
        if self.problem or not self.speed:
            return self.problem or ("fits, slowly" if self.slow else "fits")
        return f"about {self.speed:,.0f} tok/s"


def gib(mib: float) -> str:
    return f"{mib / 1024:,.1f}"


def fit_model(model: Model, settings: Settings, machine: Machine | None, gpus: int = 1) -> Fit:
    """`gpus` counts only when there is no machine."""
    settings = settings.for_backend(machine.backend if machine else None)
    need = estimate(model, settings, len(machine.pools) if machine else gpus)
    room = _room(machine, settings) if machine else None
    speed = None
    if machine and (bandwidth := bandwidth_of(machine)):
        speed = bandwidth * 1e9 * _EFFICIENCY / (need.weights_mib * MIB * model.active_share)
    on_cpu = bool(machine and machine.backend == "cpu")
    heavy = on_cpu and model.params * model.active_share > _SLOW_PARAMS_ON_A_CPU
    problem = ""
    if room is not None and need.total_mib > room:
        problem = f"{gib(max(need.total_mib - room, 103))} GiB over"
    elif settings.request_context > model.max_context:
        problem = f"context over {model.max_context:,}"
    slow = speed < _SLOW_TOKENS_PER_SECOND if speed else heavy
    return Fit(model, settings, machine, need, room, speed, slow, problem)


def rank(models: Iterable[Model], settings: Settings, machine: Machine) -> list[Fit]:
    """Those that fit, in the order given but with the slow ones last; then the near misses."""
    fits = [fit_model(model, settings, machine) for model in models]
    return sorted(fits, key=lambda f: (2, f.estimate.total_mib) if f.problem else (f.slow, 0))


def _room(machine: Machine, settings: Settings) -> float:
    free = [max(pool.free_mib - MARGIN_MIB, 0) for pool in machine.pools]
    # vLLM gives every card an equal share; the others split by free memory.
    return min(free) * len(free) if settings.server is VLLM else sum(free)
