"""Which model deserves the work: its record in real runs, and its last benchmark."""

import time
from collections.abc import Sequence

from anchor_tui.engine.fleet.figures import UNKNOWN, figure, speed
from anchor_tui.engine.models.bench_results import BenchScore
from anchor_tui.engine.models.fitness import ModelFitness
from anchor_tui.keys.keymap import (
    key,
)
from anchor_tui.widgets.lines import Span
from anchor_tui.widgets.table import Column, Table
from anchor_tui.widgets.times import ago

_SECONDS = "{:,.1f} s"


class FitnessTable(Table):
    def __init__(self) -> None:
        columns = (
            Column("Model", most=22),
            Column("Tier", spare=2),
            Column("Tasks", right=True),
            Column("Claims true", right=True),
            Column("Passed", right=True),
            Column("Reply", right=True),
            Column("Tokens", right=True, spare=1),
        )
        super().__init__("Fitness in runs", columns)

    def show_models(self, models: Sequence[ModelFitness]) -> None:
        rows = {
            repr((one.model, one.tier)): _plain(
                one.model,
                one.tier,
                figure(one.n),
                figure(one.claim_accuracy, "{:.0%}"),
                figure(one.verify_pass_rate, "{:.0%}"),
                figure(one.median_seconds, _SECONDS),
                figure(one.mean_tokens),
            )
            for one in models
        }
        self.show_rows(rows, "No runs yet. Run a plan, and its model's record starts here.")


class BenchTable(Table):
    def __init__(self) -> None:
        columns = (
            Column("Endpoint", most=18),
            Column("Model", spare=2, most=20),
            Column("Passed", right=True),
            Column("Reply", right=True),
            Column("Tokens", right=True, spare=1),
            Column("tok/s", right=True),
            Column("When", least=12),
        )
        super().__init__("Benchmark", columns)

    def show_scores(self, scores: Sequence[BenchScore]) -> None:
        rows = {
            one.endpoint: [
                *_plain(
                    one.endpoint,
                    one.model,
                    f"{one.passed}/{one.total}",
                    figure(one.median_seconds, _SECONDS),
                    figure(one.tokens),
                    speed(one.tokens_per_second),
                ),
                _when(one),
            ]
            for one in scores
        }
        self.show_rows(rows, f"No benchmark yet. Press {key('bench')} to run one.")


def _when(score: BenchScore) -> Span:
    when = ago(time.time() - score.time)
    if score.errors:
        return f"{when}; {score.errors} failed: {score.first_error}", "bad"
    return when, "muted"


def _plain(*cells: str) -> list[Span]:
    return [(cell, "muted" if cell == UNKNOWN else "plain") for cell in cells]
