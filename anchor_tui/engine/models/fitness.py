"""Each model's fitness: what it claimed in the ledger, compared with what the checks found."""

import contextlib
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import ujson

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import list_names
from anchor_tui.engine.journal.events import Replied
from anchor_tui.engine.journal.reader import JournalReader
from anchor_tui.engine.project import LEDGER, Project
from anchor_tui.engine.verification.model import GRADE_WORDS

MIN_N_FOR_RATE = 5
_RECENT_RUNS = 50


@dataclass(frozen=True)
class ModelFitness:
    """One model's figures.

    The fields are the JSON keys. A rate is 0 to 1, or None if there are too few rows.
    """

    model: str
    tier: str
    n: int
    unparseable: int
    unparseable_rate: float | None
    verify_known: int
    verify_pass: int
    verify_pass_rate: float | None
    claim_positive: int
    claim_positive_and_verify_pass: int
    claim_accuracy: float | None
    claimed_success: int
    claimed_should_work: int
    claimed_blocked: int
    claimed_unparseable: int
    mean_tokens: int | None  # for a task, prompts and replies together
    median_seconds: float | None  # for an executor's reply, in the newest runs
    grades: dict[str, int]  # the number of plans that it finished at each grade


@dataclass(frozen=True)
class FitnessReport:
    """Every model's fitness, the most used first.

    `skipped_lines` counts lines that could not be read.
    """

    ledger: str
    min_n_for_rate: int
    models: tuple[ModelFitness, ...]
    total_records: int
    skipped_lines: int


@dataclass(slots=True)
class _Tally:
    claims: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))
    grades: Counter[str] = field(default_factory=Counter)
    checked: int = 0
    passed: int = 0
    positive: int = 0
    upheld: int = 0
    tokens: int = 0
    with_tokens: int = 0

    def add(self, row: dict[str, Any]) -> None:
        claim, code = str(row.get("claimed") or "unparseable"), row.get("actual_verify_exit")
        self.claims[claim] += 1
        if code is not None and code == code:  # a data frame writes null back as NaN
            passed = code is not False and code in (0, "0")
            self.checked += 1
            self.passed += passed
            if claim in ("success", "should-work"):
                self.positive += 1
                self.upheld += passed and row.get("role_verdict") != "fail"
        if grade := row.get("grade"):
            self.grades[str(grade)] += 1
        tokens = row.get("tokens")
        if isinstance(tokens, str) and tokens.isdecimal():
            tokens = float(tokens)
        if isinstance(tokens, (int, float)) and 0 < tokens < 1e12:
            self.tokens += int(tokens)
            self.with_tokens += 1


def fitness_report(ledger_path: str) -> FitnessReport:
    """Build the report from a ledger. A missing ledger gives no models."""
    tallies: defaultdict[tuple[str, str], _Tally] = defaultdict(_Tally)
    skipped = _tally(ledger_path, tallies)
    latencies = _latencies(ledger_path)
    models = [_fitness(*key, tally, latencies.get(key[0])) for key, tally in tallies.items()]
    models.sort(key=lambda one: (-one.n, one.model, one.tier))
    total = sum(one.n for one in models)
    return FitnessReport(ledger_path, MIN_N_FOR_RATE, tuple(models), total, skipped)


def median(values: list[float]) -> float | None:
    """Return the median. Like Anchor, take the upper of two middle values."""
    return sorted(values)[len(values) // 2] if values else None


def _tally(path: str, tallies: defaultdict[tuple[str, str], _Tally]) -> int:
    """Add each line to the totals as it is read, and return the number of bad lines."""
    skipped = 0
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            for line in file:
                try:
                    row = ujson.loads(line)
                    key = str(row.get("model") or "unknown"), str(row.get("tier") or "unknown")
                except (ValueError, AttributeError):
                    skipped += not line.isspace()
                else:
                    tallies[key].add(row)
    except FileNotFoundError:
        return 0
    except OSError as error:
        raise UnreadableFile(path, str(error.strerror)) from None
    return skipped


def _latencies(ledger_path: str) -> dict[str, float | None]:
    """Return reply times by model, from the journals of the ledger's project."""
    path, seconds = os.path.abspath(ledger_path), defaultdict(list)
    if not path.endswith(f"/{LEDGER}"):
        return {}
    project = Project(path.removesuffix(LEDGER))
    for run in sorted(list_names(project.runs))[-_RECENT_RUNS:]:
        with contextlib.suppress(OSError):
            for event in JournalReader(project, run).read():
                if isinstance(event, Replied) and event.role == "executor" and event.seconds:
                    seconds[event.model].append(event.seconds)
    return {model: median(values) for model, values in seconds.items()}


def _fitness(model: str, tier: str, tally: _Tally, seconds: float | None) -> ModelFitness:
    claims = Counter(tally.claims)
    return ModelFitness(
        model=model,
        tier=tier,
        n=claims.total(),
        unparseable=claims["unparseable"],
        unparseable_rate=_rate(claims["unparseable"], claims.total()),
        verify_known=tally.checked,
        verify_pass=tally.passed,
        verify_pass_rate=_rate(tally.passed, tally.checked),
        claim_positive=tally.positive,
        claim_positive_and_verify_pass=tally.upheld,
        claim_accuracy=_rate(tally.upheld, tally.positive),
        claimed_success=claims["success"],
        claimed_should_work=claims["should-work"],
        claimed_blocked=claims["blocked"],
        claimed_unparseable=claims["unparseable"],
        mean_tokens=round(tally.tokens / tally.with_tokens) if tally.with_tokens else None,
        median_seconds=seconds,
        grades={grade: tally.grades[grade] for grade in GRADE_WORDS},
    )


def _rate(part: int, whole: int) -> float | None:
    return part / whole if whole >= MIN_N_FOR_RATE else None
