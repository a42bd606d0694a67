"""Choose the role that suits a single task, outside any run, and send the task there."""

import re
from dataclasses import dataclass

from anchor_tui.engine.doctrine.library import system_prompt
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.dispatch import Dispatcher, OnNotice
from anchor_tui.engine.fleet.messages import Message, Reply, Request
from anchor_tui.engine.fleet.registry import STOCK_ROLES, Endpoint, Registry
from anchor_tui.engine.fleet.roles import tiers_serving
from anchor_tui.engine.fleet.slots import round_robin
from anchor_tui.engine.journal.calls import dispatcher_for
from anchor_tui.engine.project import Project

THINKING_ROLES = ("planner", "critic")

_KEYWORDS = {
    "planner": "architect|architecture|design decision|trade-?off|migration plan",
    "critic": "review|critique|audit|check this|check the|verify|race condition|deadlock"
    r"|heisenbug|off[\W_]*by[\W_]*one|prove|algorithm choice",
    "tuner": "rename|typo|format|boilerplate|summari[sz]e|classify|extract|commit message",
}
_QUESTION = (
    "Say who should do the task, in one word: planner (design), critic (review, hard bugs), "
    "tuner (trivial or mechanical) or executor (other coding)."
)


def role_by_keywords(task: str) -> str | None:
    words = " ".join(task.lower().split())
    matching = (role for role, keys in _KEYWORDS.items() if re.search(rf"\b(?:{keys})\b", words))
    return next(matching, None)


async def role_by_model(task: str, registry: Registry, dispatcher: Dispatcher) -> str | None:
    """Ask the tuner which role the task belongs to.

    Return None if there is no tuner or no usable answer.
    """
    request = Request([Message("system", _QUESTION), Message("user", task)], max_tokens=8)
    try:
        answer = await dispatcher.ask(registry.for_role("tuner"), request)
    except AnchorError:
        return None
    word = answer.reply.text.lower().strip(" \n.*`\"'")
    return word if word in STOCK_ROLES else None


@dataclass(frozen=True)
class Routed:
    role: str
    endpoint: Endpoint
    reply: Reply | None = None


async def route(
    project: Project,
    registry: Registry,
    task: str,
    *,
    send: bool,
    ask_model: bool,
    on_notice: OnNotice,
) -> Routed:
    """Choose a role and an endpoint for the task.

    If the task is sent, the endpoint is the one that answered.
    """
    role = role_by_keywords(task)
    if not role and ask_model:
        role = await role_by_model(task, registry, dispatcher_for(project, "route", "tuner"))
    role = role or "executor"
    tiers = tiers_serving(registry, role)
    if not send:
        return Routed(role, round_robin(tiers[0])[0])
    messages = [Message("system", system_prompt(project)), Message("user", task)]
    request = Request(messages, thinking=role in THINKING_ROLES)
    answer = await dispatcher_for(project, "route", role).ask(tiers, request, on_notice=on_notice)
    return Routed(role, answer.endpoint, answer.reply)
