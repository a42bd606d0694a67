"""Find the agent presets whose programs are on PATH, and add one to a project."""

from anchor_tui.engine.config import Agent, load_settings, read_agents
from anchor_tui.engine.fleet.agents import why_missing
from anchor_tui.engine.fleet.consent import consent_to_agent
from anchor_tui.engine.presets import named_presets
from anchor_tui.engine.project import Project
from anchor_tui.engine.settings_edit import append_agent


def installed_agents(project: Project) -> list[Agent]:
    agents = read_agents(list(named_presets()))
    return [agent for agent in agents if not why_missing(project.root, agent)]


def add_agent(project: Project, agent: Agent) -> None:
    """Name a preset in the settings, unless it is there, and record consent for it alone."""
    # Record consent first, or a health sweep between the two writes would ask for it.
    consent_to_agent(project, agent)
    if agent.name not in [known.name for known in load_settings(project).agents]:
        append_agent(project, agent.name)
