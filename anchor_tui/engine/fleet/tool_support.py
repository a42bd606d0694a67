"""Whether an endpoint is offered tools: by its quirk, by what it did before, or by its family."""

import contextlib
import csv
import functools
import json
import os
import re
import time
from dataclasses import dataclass

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.fleet.slots import state_folder

_FAMILIES = os.path.join(os.path.dirname(__file__), "families.csv")
_REMEMBERED_SECONDS = 86_400  # The server may since have been started with other flags.


@dataclass(frozen=True)
class Family:
    uses_tools: bool
    template: dict[str, bool]  # what makes its chat template keep earlier reasoning


@functools.cache
def family_of(model: str) -> Family | None:
    with open(_FAMILIES, encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if re.search(row["pattern"], model.replace("_", "-"), re.I):
                name, _, value = row["template"].partition("=")
                return Family(row["tools"] == "yes", {name: json.loads(value)} if name else {})
    return None


class ToolSupport:
    """What one run knows. What it learns is also saved for the user's other runs."""

    def __init__(self) -> None:
        self._known: dict[str, bool | None] = {}

    def of(self, endpoint: Endpoint) -> bool | None:
        """Return whether the endpoint uses tools, or None if nothing says."""
        if endpoint.name not in self._known:
            family = family_of(endpoint.model)
            answers = (endpoint.quirks.tools, _recall(endpoint), family and family.uses_tools)
            self._known[endpoint.name] = next((a for a in answers if isinstance(a, bool)), None)
        return self._known[endpoint.name]

    def learn(self, endpoint: Endpoint, *, uses_tools: bool) -> None:
        if self.of(endpoint) is not uses_tools:
            self._known[endpoint.name] = uses_tools
            with contextlib.suppress(OSError):
                replace_file(_file(endpoint), b"yes" if uses_tools else b"no")


def _recall(endpoint: Endpoint) -> bool | None:
    with contextlib.suppress(OSError, UnreadableFile):
        if abs(time.time() - os.stat(_file(endpoint)).st_mtime) < _REMEMBERED_SECONDS:
            return read_bytes(_file(endpoint)) == b"yes"
    return None


def _file(endpoint: Endpoint) -> str:
    return f"{state_folder(endpoint)}.tools"
