"""One row of the doctor's table."""

from dataclasses import dataclass
from typing import Literal

# `unknown` is a check that could not be made.
Status = Literal["ok", "warn", "unknown", "fail"]
BEST_TO_WORST: tuple[Status, ...] = ("ok", "warn", "unknown", "fail")


@dataclass(frozen=True)
class Diagnosis:
    """The result of one check. Every row that is not `ok` has a `fix`."""

    area: str
    status: Status
    detail: str
    fix: str = ""
