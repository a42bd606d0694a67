"""Agent commands as members of the fleet: what they run, their state and their API keys."""

import os
import re
import shutil
from collections.abc import Sequence
from typing import NamedTuple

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
from anchor_tui.engine.secrets import is_secret_name

NEEDS_SANDBOX = "it has no safe way to run unattended without the sandbox"

# An agent's `env` may list these variables, which are not secrets.
_EVERYDAY = re.compile(r"USER|LOGNAME|TERM|TZ|LANG|LC_\w+|PATH|(?i:(?:https?|no)_proxy)")


def load_optional_registry(project: Project, path: str | None, agents: Sequence[Agent]) -> Registry:
    """Load the registry of endpoints, which may be missing if the project has agents."""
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
    """Return the values of the variables that agents list, except those that are paths of files."""
    listed = {name for agent in agents for name in agent.env if not _EVERYDAY.fullmatch(name)}
    listed.update(name for agent in agents for name in agent.preset_env if is_secret_name(name))
    return frozenset(name for name in listed if not os.path.exists(os.environ.get(name, "")))


class Invocation(NamedTuple):
    words: tuple[str, ...]
    variables: dict[str, str]


def invocation(agent: Agent, *, is_confined: bool) -> Invocation | None:
    """Return what is run for an agent, or None if it may not run without our sandbox."""
    if not (launch := agent.launch):
        return Invocation((*agent.command, *agent.args), {})
    if not (options := launch.confined if is_confined else launch.unconfined):
        return None
    words = (*agent.command, *options.arguments.split(), *agent.args)
    return Invocation(words, launch.always.variables | options.variables)


def program(project_root: str, agent: Agent) -> str:
    """Return the agent's program.

    A relative path is taken from the main checkout, which no step can edit.
    """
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
    """Return each agent's state, judging by files alone. No command is run."""
    return tuple(
        AgentReading(agent, why_missing(project_root, agent), tuple(holders(agent)))
        for agent in agents
    )
