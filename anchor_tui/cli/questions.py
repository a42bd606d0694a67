"""Questions that a command asks when a person is there to answer."""

import sys

from anchor_tui.cli import output
from anchor_tui.engine.project import Project


def is_at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask_for_trunk(project: Project) -> None:
    """Ask, once for each project, whether to use an integration branch that only `origin` has."""
    if not is_at_terminal():
        return
    from anchor_tui.engine.git.trunk import TRUNK_QUESTION, choose_trunk, trunk_choices

    choices, answer = trunk_choices(project), ""
    while choices and answer not in choices:
        usual = next(iter(choices))
        lines = (f"  {name}: {about}" for name, about in choices.items())
        output.warn("\n".join([TRUNK_QUESTION, *lines, f"Type its name, or Enter for {usual}:"]))
        if not (line := sys.stdin.readline()):
            return
        answer = line.strip() or usual
    if answer:
        choose_trunk(project, answer)
