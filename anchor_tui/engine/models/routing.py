"""Sends a single task, outside any run, to the role that suits it."""

from dataclasses import dataclass

from anchor_tui.engine.doctrine.library import system_prompt
from anchor_tui.engine.fleet.dispatch import OnNotice, dispatcher_for
from anchor_tui.engine.fleet.ladder import serving
from anchor_tui.engine.fleet.messages import Message, Reply, Request
from anchor_tui.engine.fleet.registry import Endpoint, Registry
from anchor_tui.engine.fleet.router import THINKING_ROLES, role_by_keywords, role_by_model
from anchor_tui.engine.fleet.slots import in_turn
from anchor_tui.engine.project import Project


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
    """If sent, the endpoint is the one that answered; otherwise the one whose turn it is."""
    dispatcher = dispatcher_for(project, "route")
    role = role_by_keywords(task)
    if not role and ask_model:
        role = await role_by_model(task, registry, dispatcher)
    role = role or "executor"
    tiers = serving(registry, role)
    if not send:
        return Routed(role, in_turn(tiers[0])[0])
    messages = [Message("system", system_prompt(project)), Message("user", task)]
    request = Request(messages, thinking=role in THINKING_ROLES)
    answer = await dispatcher.ask(tiers, request, on_notice=on_notice)
    return Routed(role, answer.endpoint, answer.reply)
