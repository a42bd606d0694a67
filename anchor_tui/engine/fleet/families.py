"""How each family of models wants to be asked. The facts, with their sources, are in a table."""

import csv
import functools
import json
import os
import re
from dataclasses import dataclass
from typing import Any

_TABLE = os.path.join(os.path.dirname(__file__), "families.csv")


@dataclass(frozen=True)
class Family:
    name: str
    uses_tools: bool | None
    sampling: dict[str, Any] | None  # empty if the server's defaults must stand; None if unknown
    sampling_without_thinking: dict[str, Any] | None
    thinking_switch: str  # the chat template's variable, if it has one
    template: dict[str, Any]  # what makes its chat template keep earlier reasoning
    most_output: int | None


@functools.cache
def family_of(model: str) -> Family | None:
    """Return the family of the first row whose pattern is in the model's name."""
    with open(_TABLE, encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            if re.search(row["pattern"], re.sub("[_ ]", "-", model), re.I):
                return Family(
                    name=row["name"],
                    uses_tools={"yes": True, "no": False}.get(row["tools"]),
                    sampling=_fields(row["sampling"]),
                    sampling_without_thinking=_fields(row["without_thinking"] or row["sampling"]),
                    thinking_switch=row["thinking_switch"],
                    template=_fields(row["template"]) or {},
                    most_output=int(row["most_output"]) if row["most_output"] else None,
                )
    return None


def _fields(cell: str) -> dict[str, Any] | None:
    """Read `name=value` pairs. `omit` has none, and an empty cell is unknown."""
    pairs = (word.split("=") for word in cell.split() if word != "omit")
    return {name: json.loads(value) for name, value in pairs} if cell else None
