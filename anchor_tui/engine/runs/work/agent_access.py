"""What an agent may reach beyond a check: the network, its program, its task and its login."""

import glob
import os
import shutil

from anchor_tui.engine.agent_settings import Agent
from anchor_tui.engine.commands.access import Access
from anchor_tui.engine.commands.environment import is_narrow, program_paths, user_path
from anchor_tui.engine.fleet.agents import program
from anchor_tui.engine.project import is_within

# By program, patterns under the home folder. An agent writes these when it renews its login.
_LOGINS = {
    "aider": (".aider", ".aider.*"),
    "claude": (".claude", ".claude.json"),
    "codex": (".codex",),
    "gemini": (".gemini",),
    "mini": (".config/mini-swe-agent",),
    "opencode": (".config/opencode", ".local/share/opencode", ".cache/opencode"),
}
_VARIABLES = {
    "PYTHONUNBUFFERED": "1",  # or a Python agent's output would reach the run pane only at its end
    # An agent may commit, to a git folder of its own, and git then needs a name.
    "GIT_CONFIG_COUNT": "2",
    "GIT_CONFIG_KEY_0": "user.name",
    "GIT_CONFIG_VALUE_0": "anchor-tui",
    "GIT_CONFIG_KEY_1": "user.email",
    "GIT_CONFIG_VALUE_1": "anchor-tui@localhost",
}


def agent_access(agent: Agent, project_root: str, task_file: str, git_dir: str) -> Access:
    """The user has consented to the agent's command, and so to the files that it names."""
    words = [word for word in agent.command[1:] if "=" not in word]
    programs = [program(project_root, agent)]
    if os.path.basename(programs[0]) == "env" and words:
        programs += filter(None, [shutil.which(words[0])])
    named = [word.rpartition("=")[2] for word in agent.command[1:]]
    named += [os.environ.get(name, "") for name in agent.env]
    read = [path for each in programs for path in program_paths(each)]
    read += [path for path in named if is_narrow(path) and os.path.isfile(path)]
    # A script in the project may import its neighbours.
    folder = os.path.dirname(os.path.normpath(programs[0]))
    read += [folder] if is_within(folder, project_root) and folder != project_root else []
    patterns = [p for each in programs for p in _LOGINS.get(os.path.basename(each), ())]
    logins = [path for pattern in patterns for path in glob.glob(user_path(pattern))]
    return Access(
        network=True,
        read=[*read, task_file],
        write=[*logins, git_dir],
        passed=agent.env,
        variables=_VARIABLES,
        is_agent=True,
    )
