"""The event log: one CSV file in `.plans/logs/` for each move."""

import contextlib
import csv
import io
import os
from datetime import UTC, datetime
from typing import NamedTuple

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import create_file, read_text
from anchor_tui.engine.plans.lanes import COMPLETED, REVIEW, is_private, key_of, slug_of
from anchor_tui.engine.project import LOGS, Project

_LABELS = {f"entered-{COMPLETED}": "Completed", f"entered-{REVIEW}": "Sent for review"}


class MoveEvent(NamedTuple):
    time: float
    slug: str
    key: str
    name: str
    source: str
    target: str

    @property
    def label(self) -> str:
        return _LABELS.get(self.name) or self.name.replace("-", " ").replace("_", " ").title()


def log_move(project: Project, name: str, source: str, target: str) -> None:
    """Log a move. If that fails the move still stands, and counts as one made by hand."""
    now = datetime.now(UTC)
    row = io.StringIO()
    cells = [now.isoformat(), slug_of(name), f"entered-{target}", source, target]
    csv.writer(row, lineterminator="\n").writerow(cells)
    suffix = ".local.csv" if is_private(name) else ".csv"
    path = os.path.join(project.plans, LOGS, f"{now:%Y%m%dT%H%M%S}-{os.urandom(4).hex()}{suffix}")
    with contextlib.suppress(OSError):
        create_file(path, row.getvalue().encode(errors="replace"))


def read_event(path: str, _name: str, _is_link: bool) -> tuple[object, ...] | None:
    try:
        line = read_text(path).lstrip().partition("\n")[0]
        cells = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True), [])]
        stamp, slug, name, source, target = [*cells, "", "", ""][:5]
        when = datetime.fromisoformat(stamp)
        time = (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()
    except (UnreadableFile, ValueError, csv.Error):
        return None
    if not (slug and name):
        return None
    event = MoveEvent(
        time=time,
        slug=slug,
        key=key_of(slug),
        name=name.lower(),
        source=source.lower(),
        target=target.lower(),
    )
    return tuple(event)
