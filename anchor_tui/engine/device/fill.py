"""Choose the settings that the user left open, so that a model fills its machine."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from anchor_tui.engine.device.catalogue import Model, catalogue, table
from anchor_tui.engine.device.fit import LLAMA, Fit, ServerSettings, fit_model
from anchor_tui.engine.device.machine import Machine
from anchor_tui.engine.device.serve import StartedServer

SLOT_CONTEXT = 32768  # what a plan needs, for its prompt, its files and the model's turns
_AMPLE_CONTEXT = 131072  # beyond this, another slot is worth more
_SHORT_CONTEXT = 8192
_LEAST_CONTEXT = 2048
_CONTEXT_STEP = 1024
_MOST_SLOTS = 16
_LEAST_SPEED = 10  # tokens a second that larger weights must leave

# The share of the room that is spent. Checks and saved prompts need some of a shared memory, and
# the estimate is only known to be close for llama.cpp.
_OF_SHARED_MEMORY = 0.85
_OF_OTHER_SERVERS = 0.9


@dataclass(frozen=True)
class Choices:
    """What the user chose. None leaves a setting open; `base` gives all the other settings."""

    base: ServerSettings = field(default_factory=ServerSettings)
    quant: str | None = None
    context: int | None = None
    slots: int | None = None

    def __post_init__(self) -> None:
        self.settings(self.base.quant, SLOT_CONTEXT, 1)  # raises if they cannot go together

    def settings(self, quant: str, slot_context: int, slots: int) -> ServerSettings:
        """Return the chosen settings, with these values for the open ones."""
        slots = self.slots or slots
        context = self.context or slot_context * slots
        return replace(self.base, quant=self.quant or quant, context=context, slots=slots)


def fill(
    model: Model,
    choices: Choices,
    machine: Machine | None,
    gpus: int = 1,
    running: Sequence[StartedServer] = (),
) -> Fit:
    """Fit a model with `SLOT_CONTEXT` tokens a slot, then spend the memory that is left.

    If that does not fit, shorten the context. `gpus` is used only if no machine is given.
    """

    def fit(quant: str, slot_context: int, slots: int) -> Fit:
        return fit_model(model, choices.settings(quant, slot_context, slots), machine, gpus)

    # A server that runs holds the memory it was fitted to, so fitting it again would differ.
    for server in running:
        if server.model == model.name:
            same = fit(server.quant, server.slot_context, server.slots)
            if server.signature == same.signature(server.port):
                return replace(same, problem="", is_running=True)

    wanted = min(SLOT_CONTEXT, model.max_context)
    steps = [fit(quant, wanted, 1) for quant in _quant_steps(choices)]
    steps = [step for step in steps if step.offered] or steps
    if not machine or not steps[0].offered:
        return steps[0]
    if not steps[0].problem:
        return _spend(steps, fit, choices)
    quant, slots = steps[0].settings.quant, steps[0].settings.slots
    least = min(max(_SHORT_CONTEXT // slots, _LEAST_CONTEXT), wanted)
    shorter = range(least, wanted, _CONTEXT_STEP)
    return _largest(shorter, lambda n: fit(quant, n, slots)) or fit(quant, least, slots)


def rank(
    models: Iterable[Model],
    choices: Choices,
    machine: Machine,
    running: Sequence[StartedServer] = (),
) -> list[Fit]:
    """Fill the machine with each model, and return the best first.

    The given order holds, but slow models come after the others, then those with a short context,
    the near misses, and those that the server cannot run.
    """

    def place(fit: Fit) -> tuple[float, ...]:
        if fit.problem:
            return (1, not fit.offered, fit.estimate.total_mib)
        tokens = fit.settings.request_context
        return (0, tokens < SLOT_CONTEXT, tokens < _SHORT_CONTEXT, fit.slow)

    return sorted((fill(model, choices, machine, running=running) for model in models), key=place)


def caveat(fit: Fit, choices: Choices, is_best: bool = False) -> str:
    """Say why the fit is not what a user would expect, if so. `is_best`: it ranks first."""
    if fit.is_running:
        return "Its server already runs with these settings. To fit it afresh, stop it."
    tokens = fit.settings.request_context
    if fit.problem or tokens >= SLOT_CONTEXT:
        return ""
    if choices.context:
        cause = "the slots share the context that was set"
    elif tokens == fit.model.max_context:
        cause = "the model takes no more"
    else:
        cause = "no model fits with that many" if is_best else "no more fits"
    return f"Each slot has {tokens:,} tokens, under the {SLOT_CONTEXT:,} that plans need: {cause}."


def passed_over(ranked: Sequence[Fit]) -> Fit | None:
    """Return the best model that lost to the first only by its shorter context."""
    first = ranked[0]
    better = catalogue()[: catalogue().index(first.model)]
    usable = (f for f in ranked if not f.problem and f.settings.request_context >= _SHORT_CONTEXT)
    return next((fit for fit in usable if fit.model in better and not fit.slow), None)


def _quant_steps(choices: Choices) -> list[str]:
    if choices.quant:
        return [choices.quant]
    wanted = choices.base.server.format
    return [row["name"] for row in table("quants") if row["step"] and row["format"] == wanted]


def _spend(steps: list[Fit], fit: Callable[[str, int, int], Fit], choices: Choices) -> Fit:
    """Raise the quantisation, the context until it is ample, the slots, then the context again."""
    best = steps[0]
    for step in steps[1:]:
        if _is_within_budget(step) and (step.speed or _LEAST_SPEED) >= _LEAST_SPEED:
            best = step
    if choices.context:
        return best  # it is shared by the slots, so more of them would shorten each request
    quant, longest = best.settings.quant, best.model.max_context

    def lengthened(start: Fit, most: int) -> Fit:
        longer = [*range(start.settings.request_context, most, _CONTEXT_STEP), most]
        return _largest(longer, lambda n: fit(quant, n, start.settings.slots)) or start

    best = lengthened(best, min(_AMPLE_CONTEXT, longest))
    # On a CPU one request already uses every core.
    if not choices.slots and best.machine and best.machine.backend != "cpu":
        tokens = best.settings.request_context
        best = _largest(range(2, _MOST_SLOTS + 1), lambda n: fit(quant, tokens, n)) or best
    return lengthened(best, longest)


def _largest(values: Sequence[int], fit: Callable[[int], Fit]) -> Fit | None:
    """Return the fit for the largest of these rising values that is within budget."""
    within = bisect_left(values, True, key=lambda value: not _is_within_budget(fit(value)))
    return fit(values[within - 1]) if within else None


def _is_within_budget(fit: Fit) -> bool:
    share = 1.0 if fit.settings.server is LLAMA else _OF_OTHER_SERVERS
    if fit.machine and fit.machine.shares_memory:
        share = _OF_SHARED_MEMORY
    return not fit.problem and fit.estimate.total_mib <= (fit.room_mib or 0) * share
