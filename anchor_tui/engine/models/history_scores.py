"""The results of `bench --history`: a score for each endpoint or agent, and their files."""

import csv
import io
import os
from collections import defaultdict
from dataclasses import astuple, dataclass, fields

import msgspec

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.git.exclude import exclude_our_files, make_ignored_folder
from anchor_tui.engine.models.bench_files import as_text
from anchor_tui.engine.project import BENCH_RESULTS, Project

MOST_COMMITS = 200
_FILE = f"{BENCH_RESULTS}/history/latest.json"
_MOST_BYTES = 64 << 20


@dataclass(frozen=True)
class HistoryResult:
    """One past commit, tried by one endpoint or agent. A count is None if the server gave none."""

    endpoint: str
    model: str
    commit: str
    subject: str
    solved: bool  # the commit's real tests pass
    grade: str  # that the run gave its own work
    turns: int
    prompt_tokens: int | None
    cached_tokens: int | None
    completion_tokens: int | None
    seconds: float
    cause: str  # why it is not solved


@dataclass(frozen=True)
class HistoryScore:
    """An endpoint's totals over all the commits."""

    endpoint: str
    model: str
    solved: int
    total: int
    falsely_verified: int
    turns: int
    tokens: int | None
    cached_share: float | None  # of the prompts' tokens
    seconds: float


@dataclass(frozen=True)
class HistoryReport:
    time: float
    results: tuple[HistoryResult, ...]

    @property
    def scores(self) -> list[HistoryScore]:
        """The best first."""
        by_endpoint = defaultdict(list)
        for result in self.results:
            by_endpoint[result.endpoint].append(result)
        scores = map(_score, by_endpoint.values())
        return sorted(scores, key=lambda s: (-s.solved, s.falsely_verified, s.seconds))


def _score(results: list[HistoryResult]) -> HistoryScore:
    prompts = sum(result.prompt_tokens or 0 for result in results)
    cached = [result.cached_tokens for result in results if result.cached_tokens is not None]
    return HistoryScore(
        endpoint=results[0].endpoint,
        model=results[0].model,
        solved=sum(result.solved for result in results),
        total=len(results),
        falsely_verified=sum(r.grade == "verified" and not r.solved for r in results),
        turns=sum(result.turns for result in results),
        tokens=prompts + sum(result.completion_tokens or 0 for result in results) or None,
        cached_share=round(sum(cached) / prompts, 3) if cached and prompts else None,
        seconds=round(sum(result.seconds for result in results), 1),
    )


def save_history(project: Project, report: HistoryReport) -> None:
    exclude_our_files(project.root)
    make_ignored_folder(os.path.dirname(project.path(BENCH_RESULTS)))
    replace_file(project.path(_FILE), msgspec.json.encode(report))


def latest_history(project: Project) -> HistoryReport | None:
    try:
        return msgspec.json.decode(read_bytes(project.path(_FILE), _MOST_BYTES), type=HistoryReport)
    except (FileNotFoundError, UnreadableFile, msgspec.DecodeError):
        return None


def write_history_csv(path: str, report: HistoryReport) -> None:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(field.name for field in fields(HistoryResult))
    for result in report.results:
        writer.writerow(as_text(c) if isinstance(c, str) else c for c in astuple(result))
    with open(path, "w", encoding="utf-8", newline="") as file:
        file.write(table.getvalue())
