"""What the operator has said and edited since a run began, as the run loop learns of it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from anchor_tui.engine.plans.body import PlanBody
from anchor_tui.engine.scope import Scope


@dataclass(frozen=True, slots=True)
class Steering:
    """Plain data, so that a node can ask for it."""

    messages: tuple[str, ...] = ()  # all of them so far, oldest first
    plan: PlanBody | None = None  # set if only its prose was edited
    has_new_work: bool = False  # its steps, checks or files were edited, so the loop must end
    scope: Scope | None = None  # the one that then applies


GetSteering = Callable[[], Awaitable[Steering]]


async def no_steering() -> Steering:
    return Steering()


class PlanOutdated(Exception):
    """Ends an attempt whose plan has since been given other steps, checks or files."""

    def __init__(self, scope: Scope | None) -> None:
        self.scope = scope


def messages_in_words(messages: Sequence[str]) -> str:
    return "\n\n".join(f"A message from the operator, to be followed:\n{m}" for m in messages)
