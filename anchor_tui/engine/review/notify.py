"""Calls the project's `notify` command about new needs. The caller must have consent."""

import asyncio
import os
from collections.abc import Sequence

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.agents import agent_secrets
from anchor_tui.engine.fleet.quirks import DEFAULT_KEY_VARIABLE
from anchor_tui.engine.fleet.registry import load_registry, secret_variables
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.attention import Need
from anchor_tui.engine.runs.work.checks import run_check
from anchor_tui.engine.settings import load_settings
from anchor_tui.engine.text import one_line

_SECONDS = 20
_MAX_CALLS = 10  # A branch switch can bring hundreds of plans at once.


async def notify(
    project: Project, command: str, arrived: Sequence[Need], registry: str | None = None
) -> None:
    """One call for each need, which it learns from variables alone. Raises at the first failure."""
    secrets = await asyncio.to_thread(_key_variables, project, registry)
    for kind, plan, detail in arrived[:_MAX_CALLS]:
        facts = {
            "KIND": kind,
            "SLUG": plan.slug,
            "TITLE": plan.label,
            "DETAIL": detail,
            "PATH": os.path.join(project.plans, plan.rel),
            "PRIVATE": "1" * plan.private,
            "COUNT": str(len(arrived)),
        }
        variables = {f"ANCHOR_NEED_{name}": fact for name, fact in facts.items()}
        result = await run_check(
            command,
            project.root,
            time_limit=_SECONDS,
            secret_variables=secrets,
            on_output=lambda _: None,
            variables={**variables, "ANCHOR_PROJECT": project.root},
        )
        if result.failure:
            said = one_line(result.output)[-200:]
            raise AnchorError(f"the notify command {result.failure}: {said}".removesuffix(": "))


def _key_variables(project: Project, registry: str | None) -> frozenset[str]:
    of_agents = agent_secrets(load_settings(project).agents)
    try:
        return of_agents | secret_variables(load_registry(project, registry))
    except AnchorError:  # A project without a fleet has needs too.
        return of_agents | {DEFAULT_KEY_VARIABLE}
