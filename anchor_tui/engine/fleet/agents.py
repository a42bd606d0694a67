"""Agent commands as members of the fleet: their place in its tiers, their slots, their keys."""

import os
import re
import shutil
from collections.abc import Sequence

from anchor_tui.engine.config import SETTINGS_FILE, Agent
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.readings import AgentReading
from anchor_tui.engine.fleet.registry import (
    PLACES,
    Member,
    NoRegistry,
    Registry,
    load_registry,
    named,
)
from anchor_tui.engine.fleet.slots import holders
from anchor_tui.engine.project import Project

# An agent may list these too, and they hold no key.
_EVERYDAY = re.compile(r"USER|LOGNAME|TERM|TZ|LANG|LC_\w+|PATH|(?i:(?:https?|no)_proxy)")


def load_optional_registry(project: Project, path: str | None, agents: Sequence[Agent]) -> Registry:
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


def find_member(registry: Registry, agents: Sequence[Agent], name: str) -> Member:
    """Return the endpoint or agent that `--endpoint` names."""
    members: tuple[Member, ...] = (*registry.endpoints, *agents)
    path = registry.path if registry.endpoints or not agents else SETTINGS_FILE
    return named(members, name, path)


def agent_secrets(agents: Sequence[Agent]) -> frozenset[str]:
    """A variable that an agent names counts as a key, unless it holds the path of a file."""
    listed = {name for agent in agents for name in agent.env if not _EVERYDAY.fullmatch(name)}
    return frozenset(name for name in listed if not os.path.exists(os.environ.get(name, "")))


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
    return tuple(
        AgentReading(agent, why_missing(project_root, agent), tuple(holders(agent)))
        for agent in agents
    )
