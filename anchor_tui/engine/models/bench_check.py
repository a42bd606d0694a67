"""Match a task's pattern in a separate process, the only way to stop a regex that backtracks."""

import json
import re
import signal
import subprocess
import sys

from anchor_tui.engine.errors import AnchorError

CHECK_SECONDS = 2.0
# The timer counts processor time, so a busy machine fails no check. Its signal ends the process.
_SEARCH = """
import json, re, signal, sys
pattern, flags, text, seconds = json.load(sys.stdin)
signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
print(re.search(pattern, text, flags) is not None)
"""


def matches(check: re.Pattern[str], text: str) -> bool:
    """Return whether the pattern matches.

    This blocks, and raises AnchorError if the search times out.
    """
    job = json.dumps([check.pattern, check.flags, text, CHECK_SECONDS]).encode()
    command = [sys.executable, "-I", "-S", "-c", _SEARCH]
    search = subprocess.run(command, input=job, capture_output=True, check=False)
    if search.returncode == -signal.SIGVTALRM:
        raise AnchorError(
            f"`check` passed the limit of {CHECK_SECONDS:g} s; avoid nested repeats such as (a+)+"
        )
    if search.returncode:
        raise AnchorError(f"`check` could not be run (exit {search.returncode})")
    return search.stdout.strip() == b"True"
