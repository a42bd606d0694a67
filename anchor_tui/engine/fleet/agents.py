"""Agent commands as members of the fleet: their place in its tiers, their slots, their keys."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace

from anchor_tui.engine.agent_settings import Agent
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.readings import AgentReading
from anchor_tui.engine.fleet.registry import (
    PLACES,
    STOCK_ROLES,
    Endpoint,
    NoRegistry,
    Registry,
    load_registry,
)
from anchor_tui.engine.project import Project
from anchor_tui.engine.settings import SETTINGS_FILE
from anchor_tui.engine.tiers import REGISTRY_TIERS

# An agent may list these too, and they hold no key.
_EVERYDAY = re.compile(r"USER|LOGNAME|TERM|TZ|LANG|LC_\w+|PATH|(?i:(?:https?|no)_proxy)")


def as_endpoint(agent: Agent) -> Endpoint:
    """Stands for the agent in tiers and slot locks. It has no address to contact."""
    key = shlex.join([agent.name, *agent.command]).encode(errors="backslashreplace").hex()
    url = f"agent://localhost/{key}"
    return Endpoint(agent.name, agent.tier, url, agent.name, Quirks(slots=agent.slots))


def registry_beside(project: Project, path: str | None, agents: Sequence[Agent]) -> Registry:
    """The endpoints alone. A project with agents may have none."""
    try:
        registry = load_registry(project, path)
    except NoRegistry:
        if path or not agents:
            raise
        return Registry(project.path(PLACES[0]), ())
    if both := {agent.name for agent in agents} & {e.name for e in registry.endpoints}:
        raise AnchorError(
            f"{min(both)} is an agent in {SETTINGS_FILE} and an endpoint in {registry.path};"
            " rename one"
        )
    return registry


def find_member(registry: Registry, agents: Sequence[Agent], name: str) -> Endpoint:
    """The endpoint or agent that `--endpoint` names."""
    path = registry.path if registry.endpoints or not agents else SETTINGS_FILE
    return Registry(path, (*registry.endpoints, *map(as_endpoint, agents))).endpoint(name)


def executors(registry: Registry, agents: Sequence[Agent]) -> Registry:
    """A registry of all who execute. An agent does, even if the role does not list its tier."""
    if not agents:
        return registry
    listed = registry.roles.get("executor", STOCK_ROLES["executor"])
    members = (*map(as_endpoint, agents), *(e for e in registry.endpoints if e.tier in listed))
    tiers = tuple(dict.fromkeys([*listed, *REGISTRY_TIERS]))
    return replace(registry, endpoints=members, roles={"executor": tiers})


def agent_secrets(agents: Sequence[Agent]) -> frozenset[str]:
    """A variable that an agent names counts as a key, unless it holds the path of a file."""
    named = {name for agent in agents for name in agent.env if not _EVERYDAY.fullmatch(name)}
    return frozenset(name for name in named if not os.path.exists(os.environ.get(name, "")))


def program(project_root: str, agent: Agent) -> str:
    """A relative path is the main checkout's file, which no step can have rewritten."""
    name = os.path.expanduser(agent.command[0])
    return os.path.join(project_root, name) if "/" in name else shutil.which(name) or name


def why_missing(project_root: str, agent: Agent) -> str:
    path = program(project_root, agent)
    if shutil.which(path):
        return ""
    if "/" not in path:
        return f"{path} is not on PATH"
    return f"{path} {'is not executable' if os.path.exists(path) else 'does not exist'}"


def read_agents(project_root: str, agents: Sequence[Agent]) -> tuple[AgentReading, ...]:
    """Looks at files only: no command is run."""
    from anchor_tui.engine.fleet.slots import holders

    return tuple(
        AgentReading(agent, why_missing(project_root, agent), tuple(holders(as_endpoint(agent))))
        for agent in agents
    )
