"""Run the project's `notify` command when something new needs a person.

The caller must check consent.
"""

import asyncio
import os
from collections.abc import Sequence

from anchor_tui.engine.commands.runner import run_command
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.needs import Need
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import secrets_of
from anchor_tui.engine.text import one_line

_SECONDS = 20
_MAX_CALLS = 10  # A branch switch can bring hundreds of plans at once.


async def notify(
    project: Project, command: str, arrived: Sequence[Need], registry: str | None = None
) -> None:
    """Run the command once for each item, described in variables. Raise at the first failure."""
    secrets = await asyncio.to_thread(secrets_of, project, registry)
    for need in arrived[:_MAX_CALLS]:
        plan = need.plan
        facts = {
            "KIND": need.kind,
            "SLUG": plan.slug,
            "TITLE": plan.label,
            "DETAIL": need.detail,
            "PATH": os.path.join(project.plans, plan.rel),
            "PRIVATE": "1" if plan.private else "",
            "COUNT": str(len(arrived)),
        }
        variables = {f"ANCHOR_NEED_{name}": secrets.hide(fact) for name, fact in facts.items()}
        variables = (
            secrets.environment_without_keys() | variables | {"ANCHOR_PROJECT": project.root}
        )
        result = await run_command(
            command, project.root, variables, None, time_limit=_SECONDS, secrets=secrets
        )
        if result.failure:
            said = one_line(result.output)[-200:]
            raise AnchorError(f"the notify command {result.failure}: {said}".removesuffix(": "))
