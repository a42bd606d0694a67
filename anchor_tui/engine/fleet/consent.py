"""The user's consent to what a project's registry, agents, sandbox and `notify` ask for.

A cloned repository can name any host and any variable, so consent is kept outside the project.
"""

import hashlib
import os
import shlex
from collections.abc import Iterator, Sequence

from anchor_tui.engine.config import Agent, Settings
from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_text, replace_file
from anchor_tui.engine.fleet.agents import Invocation, invocation
from anchor_tui.engine.fleet.registry import Endpoint, Registry, is_loopback, origin
from anchor_tui.engine.project import Project, user_dir


def consent_needed(project: Project, registry: Registry | None, settings: Settings) -> list[str]:
    """Return a line for each thing that the project asks for, unless all are agreed to."""
    endpoints = registry.endpoints if registry else ()
    theirs = (e for e in endpoints if registry and e.name in registry.project_defined)
    asked = [line for endpoint in theirs for line in _asked_by(endpoint)]
    asked += (line for agent in settings.agents if registry for line in asked_by_agent(agent))
    asked += settings.sandbox.requests(project.root)
    return [] if set(asked) <= set(_agreed(project)) else list(dict.fromkeys(asked))


def may_contact(project: Project, registry: Registry, endpoint: Endpoint) -> bool:
    is_users_own = endpoint.name not in registry.project_defined
    return is_users_own or set(_asked_by(endpoint)) <= set(_agreed(project))


def give_consent(project: Project, lines: Sequence[str]) -> None:
    """Record consent to the lines from `consent_needed`, and withdraw all other consent."""
    _save(project, list(lines))


def consent_to_endpoint(project: Project, endpoint: Endpoint) -> None:
    """Record consent to an endpoint that the user typed in, leaving other consent unchanged."""
    _save(project, [*_agreed(project), *_asked_by(endpoint)])


def consent_to_agent(project: Project, agent: Agent) -> None:
    """Record consent to an agent that the user chose, leaving other consent unchanged."""
    _save(project, [*_agreed(project), *asked_by_agent(agent)])


def consent_to_change(project: Project, old: Endpoint, new: Endpoint) -> None:
    """Carry consent over to an endpoint that the user has edited, if it had any."""
    if set(_asked_by(old)) <= set(_agreed(project)):
        consent_to_endpoint(project, new)


def is_notify_allowed(project: Project, command: str) -> bool:
    return os.path.exists(_notify_record(project, command))


def allow_notify(project: Project, command: str) -> None:
    replace_file(_notify_record(project, command), b"", 0o600)


def _notify_record(project: Project, command: str) -> str:
    digest = hashlib.sha256(command.encode(errors="backslashreplace")).hexdigest()
    return f"{_record(project)}.notify-{digest}"


def asked_by_agent(agent: Agent) -> Iterator[str]:
    """Show both of a preset's commands, since the host can turn the sandbox off at any time."""
    given = ", ".join(f"${name}" for name in dict.fromkeys([*agent.env, *agent.preset_env]))
    inside, outside = (invocation(agent, is_confined=mode) for mode in (True, False))
    if inside:
        yield f"Run the agent {agent.name}{given and f' with {given}'}: {_shown(inside)}"
    if outside and outside != inside:
        yield f"With no sandbox, run {agent.name} as: {_shown(outside)}"
    if agent.launch and agent.preset:
        yield f"Let {agent.name} write {', '.join(f'~/{path}' for path in agent.preset.login)}"


def _shown(run: Invocation) -> str:
    words = [*(f"{name}={value}" for name, value in run.variables.items()), *run.words]
    # Escape it, so that it stays on one line and has no invisible characters.
    return " ".join(shlex.quote(word) if word.isprintable() else ascii(word) for word in words)


def _asked_by(endpoint: Endpoint) -> Iterator[str]:
    server = origin(endpoint.base_url)
    if not is_loopback(server):
        yield f"Contact {server}"
    if endpoint.quirks.proxy:
        yield f"Reach {server} through the proxy {endpoint.quirks.proxy}"
    if endpoint.quirks.api_key_env or os.environ.get(endpoint.key_variable):
        yield f"Send the key in ${endpoint.key_variable} to {server}"


def _agreed(project: Project) -> list[str]:
    try:
        return read_text(_record(project)).splitlines()
    except (FileNotFoundError, UnreadableFile):
        return []


def _save(project: Project, lines: list[str]) -> None:
    replace_file(_record(project), "\n".join(dict.fromkeys(lines)).encode(), 0o600)


def _record(project: Project) -> str:
    name = hashlib.sha256(os.fsencode(project.root)).hexdigest()
    return os.path.join(user_dir("STATE", ".local/state"), "consent", name)
