"""The user's own commands for a plan's worktree. A project can never supply one."""

import os

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.project import user_dir
from anchor_tui.engine.text import one_line
from anchor_tui.engine.validation import trimmed
from anchor_tui.engine.yamlfile import read_yaml

EXAMPLE = "test: pytest -q"
_MOST_COMMANDS, _LONGEST_NAME = 100, 40


def commands_file() -> str:
    return os.path.join(user_dir("CONFIG", ".config"), "commands.yaml")


def read_custom_commands() -> dict[str, str]:
    """Return each command's shell line by its name, in the file's order."""
    path = commands_file()
    given = read_yaml(path) if os.path.lexists(path) else None
    if given is None:
        return {}
    if not isinstance(given, dict):
        raise UnreadableFile(path, f"expected a name and a command on each line, as in `{EXAMPLE}`")
    if len(given) > _MOST_COMMANDS:
        raise UnreadableFile(path, f"more than the limit of {_MOST_COMMANDS} commands")
    commands = {}
    for typed, value in given.items():
        name, line = one_line(str(typed)), trimmed(value)
        if isinstance(typed, bool) or typed is None:
            raise UnreadableFile(path, "a name such as `on` or `no` must be in quotes")
        if not 0 < len(name) <= _LONGEST_NAME:
            raise UnreadableFile(path, f"a name must have 1 to {_LONGEST_NAME} characters")
        if not (isinstance(line, str) and line) or "\0" in line:
            problem = f"`{name}` must be one shell command, as in `{EXAMPLE}`"
            raise UnreadableFile(path, f"{problem}; quote one that starts with a symbol")
        commands[name] = line
    return commands
