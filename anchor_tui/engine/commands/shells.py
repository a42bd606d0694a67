"""Start the user's shell so that a worktree's Python environment stays first on PATH.

A start-up file often puts its own Python in front, as pyenv and conda do, so ours is activated
again after it.
"""

import os
import shlex

from anchor_tui.engine.files import replace_file

_BASH = """\
[ -f ~/.bashrc ] && . ~/.bashrc
{activate}
"""
# This file is read first, so it leaves the activation to the first prompt.
_ZSH = """\
{restore}
[ -f "${{ZDOTDIR:-$HOME}}/.zshenv" ] && . "${{ZDOTDIR:-$HOME}}/.zshenv"
_anchor_activate() {{
  {activate}
  precmd_functions=(${{precmd_functions:#_anchor_activate}})
}}
precmd_functions+=(_anchor_activate)
"""


def shell_command(variables: dict[str, str], folder: str) -> list[str]:
    """Return the command for $SHELL. Any start-up file that it needs is written in `folder`."""
    shell = variables.get("SHELL") or "/bin/sh"
    if "VIRTUAL_ENV" not in variables:
        return [shell]
    prefix = shlex.quote(variables["VIRTUAL_ENV"])
    activate = f'export VIRTUAL_ENV={prefix} PATH={prefix}/bin:"$PATH"'
    match os.path.basename(shell):
        case "bash":
            file = os.path.join(folder, "bashrc")
            replace_file(file, os.fsencode(_BASH.format(activate=activate)))
            return [shell, "--rcfile", file]
        case "zsh":
            own = variables.get("ZDOTDIR")
            restore = f"ZDOTDIR={shlex.quote(own)}" if own else "unset ZDOTDIR"
            text = _ZSH.format(restore=restore, activate=activate)
            replace_file(os.path.join(folder, ".zshenv"), os.fsencode(text))
            return ["env", f"ZDOTDIR={folder}", shell]
        case "fish":
            return [shell, "-C", f"set -gx VIRTUAL_ENV {prefix}; set -gx PATH {prefix}/bin $PATH"]
    return [shell]
