"""Record calls to models, and make those outside a run count like any other."""

import os
import time

from msgspec.structs import replace

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.messages import Reply
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.slots import Holder
from anchor_tui.engine.journal.budget import Budget, BudgetedSlots
from anchor_tui.engine.journal.events import Replied
from anchor_tui.engine.journal.retries import keep_calls
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import Secrets, secrets_of


def replied(role: str, label: str, endpoint: str, model: str, reply: Reply) -> Replied:
    return Replied(
        role=role,
        label=label,
        endpoint=endpoint,
        model=model,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        cached_tokens=reply.cached_tokens,
        cost=reply.cost,
        seconds=round(reply.seconds, 3),
        estimated=reply.estimated or None,
    )


def budgeted_slots(project: Project, job: str) -> BudgetedSlots:
    """`job` is the name of work outside a run, in lists of who holds a slot."""
    return BudgetedSlots(Holder(job, project.root), Budget(project, load_settings(project)))


def dispatcher_for(
    project: Project, job: str, role: str, secrets: Secrets | None = None, *, is_trial: bool = False
) -> Dispatcher:
    """Return a dispatcher for work outside a run. A trial is counted, but no budget stops it."""

    def record(endpoint: Endpoint, reply: Reply) -> None:
        if os.path.isdir(project.plans) or os.path.isdir(project.path(".anchor")):
            call = replied(role, job, endpoint.name, endpoint.model, reply)
            keep_calls(project, "", [replace(call, time=round(time.time(), 3))])

    slots = Holder(job, project.root) if is_trial else budgeted_slots(project, job)
    return Dispatcher(slots, secrets or secrets_of(project), record)
