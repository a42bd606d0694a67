"""What a benchmark found: its rows, each endpoint's score, the CSV, and the saved copies."""

import csv
import io
import json
import os
import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from datetime import UTC, datetime

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import can_write_file, make_folder, read_text, replace_file
from anchor_tui.engine.git.exclude import exclude_our_files, make_ignored_folder
from anchor_tui.engine.models.fitness import median
from anchor_tui.engine.plans.folder import list_names
from anchor_tui.engine.project import Project

SAVED = "var/fleet-metrics/bench"  # under the project's root
_COLUMNS = ("endpoint", "model", "tier", "task", "pass", "footer_ok", "seconds", "chars", "error")
_NEWEST = 20
_MAX_SAVED_BYTES = 64 << 20


@dataclass(frozen=True)
class BenchResult:
    """One task on one endpoint. `seconds` leaves out any wait for a slot."""

    endpoint: str
    model: str
    tier: str
    task: str
    passed: bool
    footer_ok: bool
    seconds: float
    chars: int
    error: str = ""
    tokens: int | None = None  # of the reply


@dataclass(frozen=True)
class BenchScore:
    """One endpoint in one benchmark. Times and tokens count only the tasks that it answered."""

    endpoint: str
    model: str
    tier: str
    passed: int
    total: int
    median_seconds: float | None
    tokens: int | None
    tokens_per_second: float | None
    errors: int
    first_error: str
    time: float  # when the benchmark started, in Unix seconds


@dataclass(frozen=True)
class BenchReport:
    """`results` are in the registry's order, then the tasks'."""

    time: float
    results: tuple[BenchResult, ...]

    @property
    def scores(self) -> list[BenchScore]:
        by_endpoint = defaultdict(list)
        for result in self.results:
            by_endpoint[result.endpoint].append(result)
        return [_score(rows, self.time) for rows in by_endpoint.values()]


def latest_scores(project: Project) -> list[BenchScore]:
    """Each endpoint's newest score in the last 20 saved benchmarks. Bad files are skipped."""
    latest: dict[str, BenchScore] = {}
    names = sorted(name for name in list_names(project.path(SAVED)) if name.endswith(".json"))
    for name in reversed(names[-_NEWEST:]):
        try:
            saved = json.loads(read_text(project.path(SAVED, name), _MAX_SAVED_BYTES))
            results = tuple(BenchResult(**row) for row in saved["results"])
            for score in BenchReport(float(saved["time"]), results).scores:
                latest.setdefault(score.endpoint, score)
        except (FileNotFoundError, UnreadableFile, ValueError, KeyError, TypeError):
            continue
    return list(latest.values())


def save_report(project: Project, report: BenchReport) -> None:
    exclude_our_files(project.root)
    make_ignored_folder(os.path.dirname(project.path(SAVED)))
    name = f"{datetime.fromtimestamp(report.time, UTC):%Y%m%d-%H%M%S-%f}.json"
    replace_file(project.path(SAVED, name), json.dumps(asdict(report)).encode())


def check_csv_path(path: str, inputs: list[str]) -> None:
    """Refuse now a path that would fail, or destroy an input, once the work is done."""
    exists = os.path.exists(path)
    if os.path.isdir(path) or path.endswith("/"):
        raise UnreadableFile(path, "a folder; name a file for the results")
    if exists and any(os.path.exists(one) and os.path.samefile(one, path) for one in inputs):
        raise UnreadableFile(path, "the benchmark reads this file; name another for the results")
    if not can_write_file(path):
        raise UnreadableFile(path, "not writable; name another file for the results")
    make_folder(os.path.dirname(os.path.abspath(path)))


def write_csv(path: str, report: BenchReport) -> None:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(_COLUMNS)
    for row in report.results:
        names = map(_as_text, (row.endpoint, row.model, row.tier, row.task))
        figures = (row.passed, row.footer_ok, f"{row.seconds:.1f}", row.chars)
        writer.writerow([*names, *figures, _as_text(row.error)[:200]])
    # Not replaced by a rename: the path may be a link, a pipe or /dev/null.
    with open(path, "wb") as file:
        file.write(table.getvalue().encode(errors="replace"))


def _as_text(cell: str) -> str:
    """An apostrophe stops a formula. In many locales, a semicolon starts a cell too."""
    return re.sub(r"(^|;)(?=[\s\"]*[=+\-@＝＋－＠])", r"\1'", cell)


def _score(rows: list[BenchResult], time: float) -> BenchScore:
    errors = [row.error for row in rows if row.error]
    answered = [row for row in rows if not row.error]
    tokens = sum(row.tokens or 0 for row in answered)
    seconds = sum(row.seconds for row in answered if row.tokens)
    return BenchScore(
        endpoint=rows[0].endpoint,
        model=rows[0].model,
        tier=rows[0].tier,
        passed=sum(row.passed for row in rows),
        total=len(rows),
        median_seconds=median([row.seconds for row in answered]),
        tokens=tokens or None,
        tokens_per_second=round(tokens / seconds, 1) if seconds else None,
        errors=len(errors),
        first_error=errors[0] if errors else "",
        time=time,
    )
