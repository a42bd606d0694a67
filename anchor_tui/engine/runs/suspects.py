"""Changes that could make a check pass without the work being right."""

import re
from collections.abc import Collection, Iterable

from anchor_tui.engine.runs.prompting.sources import named_files

_TEST_FILE = re.compile(r"(?:^|[/_.-])(?:tests?|specs?|conftest)(?:[/_.-]|$)", re.I)


def suspect_files(changed: Collection[str], commands: Iterable[str]) -> tuple[str, ...]:
    """The tests, and the files that a check names."""
    named = set(named_files(" ".join(commands), changed))
    return tuple(path for path in changed if path in named or _TEST_FILE.search(path))
