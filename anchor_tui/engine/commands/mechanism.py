"""Choosing the mechanism that confines commands on this host, by trying each."""

import os
import sys

from anchor_tui.engine.commands.environment import system_policy, temporary_space
from anchor_tui.engine.commands.runner import CannotStart, run_command
from anchor_tui.engine.config import MECHANISMS, OFF, SETTINGS_FILE, SandboxSettings
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.secrets import Secrets

VARIABLE = "ANCHOR_TUI_SANDBOX"  # this host's choice, for projects whose settings name none
_TRIAL_SECONDS = 30
_working: set[str] = set()


class NoSandbox(AnchorError):
    pass


def wanted_mechanism(settings: SandboxSettings) -> str:
    return settings.mechanism or os.environ.get(VARIABLE, "")


async def choose_mechanism(settings: SandboxSettings) -> str:
    """Return the mechanism that was asked for, else the strongest that works, or `off`.

    Raise NoSandbox if none will do.
    """
    wanted = wanted_mechanism(settings)
    if wanted == OFF:
        return OFF
    if wanted not in ("", *MECHANISMS):
        raise NoSandbox(f"${VARIABLE} is not a mechanism\nset it to {', '.join(MECHANISMS)} or off")
    candidates = ["seatbelt"] if sys.platform == "darwin" else [wanted] if wanted else MECHANISMS
    causes = []
    for mechanism in candidates:
        if mechanism in _working or not (cause := await why_unusable(mechanism)):
            _working.add(mechanism)
            return mechanism
        causes.append(f"{mechanism}: {cause}")
    remedy = "leave the mechanism unset" if wanted else "allow user namespaces or Landlock"
    raise NoSandbox(
        f"commands cannot be confined on this host ({'; '.join(causes)})\n"
        f"{remedy}, or run them unconfined with `sandbox: off` in {SETTINGS_FILE}"
    )


async def why_unusable(mechanism: str) -> str:
    """Run a trial command under the mechanism. Return why it failed, or "" if it worked."""
    with temporary_space(system_policy(mechanism, SandboxSettings(), "/")) as policy:
        try:
            result = await run_command(
                ":", "/", {}, policy, time_limit=_TRIAL_SECONDS, secrets=Secrets()
            )
        except CannotStart as error:
            return str(error).partition(": ")[2]
    return result.failure and f"a trial {result.failure} {result.output}".strip()


def what_stays_open(mechanism: str) -> str:
    """Return the mechanism's gaps, worded to follow "cannot stop a command from"."""
    if mechanism == "namespaces":
        return "reading git's history, or filling the disk"
    if mechanism == "seatbelt":
        return "reading git's history, filling the disk, or reaching your servers on loopback"
    from anchor_tui.engine.commands.sandbox import landlock

    version = landlock.version()
    older = ("emptying your files, " if version < 3 else "") + (
        "killing your processes, " if version < 6 else ""
    )
    return (
        f"{older}changing your files' modes, opening your terminals or /dev/shm, racing"
        " the network guard, reading git's history, or filling the disk"
    )
