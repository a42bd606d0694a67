"""Which sandbox mechanisms this machine has, and commands run as on a machine with fewer."""

import asyncio
import os
import sys

import pytest

from anchor_tui.engine.commands.mechanism import why_unusable

_POSSIBLE = ("seatbelt",) if sys.platform == "darwin" else ("namespaces", "landlock")
WORKING = [name for name in _POSSIBLE if not asyncio.run(why_unusable(name))]
# Set the variable to run every test under one mechanism.
MECHANISM = os.environ.get("ANCHOR_TUI_SANDBOX", "" if WORKING else "off")
LINUX_MECHANISMS = [
    pytest.param(name, marks=pytest.mark.skipif(name not in WORKING, reason=f"no {name} here"))
    for name in ("namespaces", "landlock")
]
needs_sandbox = pytest.mark.skipif(not WORKING, reason="nothing can confine commands here")
_IS_FULL_ROOT = os.getuid() == 0 and "namespaces" in WORKING
as_root = pytest.mark.skipif(not _IS_FULL_ROOT, reason="needs root, with namespaces")


def on_host(*restrictions):
    """The start of a command line. See `other_host` for the restrictions."""
    return [sys.executable, __file__.replace("sandbox.py", "other_host.py"), *restrictions, "--"]
