"""A benchmark's files: its tasks, its results and scores, and their CSV."""

import csv
import io
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import can_write_file, list_names, make_folder, read_text, replace_file
from anchor_tui.engine.git.exclude import exclude_our_files, make_ignored_folder
from anchor_tui.engine.models.fitness import median
from anchor_tui.engine.project import BENCH_RESULTS, Project
from anchor_tui.engine.text import one_line
from anchor_tui.engine.validation import refuse_misspelt_keys

_DEFAULT_TASKS = os.path.join(os.path.dirname(__file__), "bench_tasks.jsonl")
_MAX_BYTES = 32 << 20
_BETWEEN_TASKS = re.compile(r"(?:[\s,\[\]\ufeff]+|(?:#|//|```).*)*")
_TRUTH = {"true": True, "1": True, "false": False, "0": False, "none": False}

_COLUMNS = ("endpoint", "model", "tier", "task", "pass", "footer_ok", "seconds", "chars", "error")
_NEWEST = 20
_MAX_BENCH_RESULTS_BYTES = 64 << 20


@dataclass(frozen=True)
class BenchTask:
    id: str
    prompt: str
    check: re.Pattern[str] | None = None
    thinking: bool = False


def load_tasks(path: str | None = None) -> tuple[BenchTask, ...]:
    """Load a file's tasks, or the default set. Raise for the first fault, giving its line."""
    path = path or _DEFAULT_TASKS
    try:
        text = read_text(path, _MAX_BYTES)
    except FileNotFoundError:
        raise UnreadableFile(path, "no such file; name none to use the default tasks") from None
    tasks: dict[str, BenchTask] = {}
    for start, given in _objects(path, text):
        try:
            task = _task(given)
            if tasks.setdefault(task.id, task) is not task:
                raise ValueError(f"the id {task.id} is used twice; rename one")
        except ValueError as error:
            line = text.count("\n", 0, start) + 1
            raise UnreadableFile(path, f"line {line}: {error}") from None
    if not tasks:
        raise UnreadableFile(path, 'no tasks; add a line such as {"id": "a", "prompt": "Say hi"}')
    return tuple(tasks.values())


def _objects(path: str, text: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value and its offset, from JSON lines, indented JSON or an array."""
    decoder, end = json.JSONDecoder(), 0
    while (gap := _BETWEEN_TASKS.match(text, end)) and (start := gap.end()) < len(text):
        try:
            given, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            first = text.count("\n", 0, start) + 1
            place = f"line {first}" + (f" to {error.lineno}" if error.lineno > first else "")
            hint = "; write each backslash twice" if "escape" in error.msg else ""
            cause = error.msg.removesuffix(" at")
            raise UnreadableFile(path, f"{place}: not JSON ({cause}){hint}") from None
        except (RecursionError, ValueError):
            raise UnreadableFile(path, "a value is too large or too deeply nested") from None
        yield start, given


def _task(given: object) -> BenchTask:
    if not isinstance(given, dict):
        raise ValueError("expected an object with `id` and `prompt`")
    # Other keys may be the user's notes, but a misspelt `check` would pass every reply.
    refuse_misspelt_keys(given.keys() - {"roles"}, ("id", "prompt", "check", "thinking"))
    name, prompt = given.get("id"), given.get("prompt")
    if type(name) not in (str, int, float) or not (name := one_line(_whole(str(name)))):
        raise ValueError("`id` is missing or empty")
    if not isinstance(prompt, str) or not prompt.strip():
        raise ValueError("`prompt` is missing, empty or not text")
    if (thinking := _TRUTH.get(str(given.get("thinking")).lower())) is None:
        raise ValueError("`thinking` must be true or false")
    return BenchTask(name, _whole(prompt), _check(given.get("check")), thinking)


def _check(pattern: object) -> re.Pattern[str] | None:
    if pattern in (None, ""):
        return None
    if not isinstance(pattern, str):
        raise ValueError("`check` must be a regular expression in quotes")
    if "\b" in pattern:
        raise ValueError(r"in JSON, \b is a backspace; write \\b in `check`")
    try:
        return re.compile(pattern, re.S)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"`check` is not a regular expression: {error}") from None


def _whole(text: str) -> str:
    """Replace lone surrogates, which JSON can carry but no request or file accepts."""
    return text.encode(errors="replace").decode()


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
    """A finished benchmark. `results` are ordered by endpoint as in the registry, then by task."""

    time: float
    results: tuple[BenchResult, ...]

    @property
    def scores(self) -> list[BenchScore]:
        by_endpoint = defaultdict(list)
        for result in self.results:
            by_endpoint[result.endpoint].append(result)
        return [_score(rows, self.time) for rows in by_endpoint.values()]


def latest_scores(project: Project) -> list[BenchScore]:
    """Return each endpoint's newest score in the last 20 saved benchmarks.

    Bad files are skipped.
    """
    latest: dict[str, BenchScore] = {}
    names = sorted(
        name for name in list_names(project.path(BENCH_RESULTS)) if name.endswith(".json")
    )
    for name in reversed(names[-_NEWEST:]):
        try:
            saved = json.loads(
                read_text(project.path(BENCH_RESULTS, name), _MAX_BENCH_RESULTS_BYTES)
            )
            results = tuple(BenchResult(**row) for row in saved["results"])
            for score in BenchReport(float(saved["time"]), results).scores:
                latest.setdefault(score.endpoint, score)
        except (FileNotFoundError, UnreadableFile, ValueError, KeyError, TypeError):
            continue
    return list(latest.values())


def save_report(project: Project, report: BenchReport) -> None:
    exclude_our_files(project.root)
    make_ignored_folder(os.path.dirname(project.path(BENCH_RESULTS)))
    name = f"{datetime.fromtimestamp(report.time, UTC):%Y%m%d-%H%M%S-%f}.json"
    replace_file(project.path(BENCH_RESULTS, name), json.dumps(asdict(report)).encode())


def check_csv_path(path: str, inputs: list[str]) -> None:
    """Refuse, before any work, a path that cannot be written or would overwrite an input."""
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
        names = map(as_text, (row.endpoint, row.model, row.tier, row.task))
        figures = (row.passed, row.footer_ok, f"{row.seconds:.1f}", row.chars)
        writer.writerow([*names, *figures, as_text(row.error)[:200]])
    # Write in place, without a rename: the path may be a link, a pipe or /dev/null.
    with open(path, "wb") as file:
        file.write(table.getvalue().encode(errors="replace"))


def as_text(cell: str) -> str:
    """Prefix an apostrophe wherever a spreadsheet could see a formula.

    In many locales a semicolon starts a cell too.
    """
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
