"""`bench`: the same tasks on every endpoint, with a score for each."""

import argparse
import contextlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import Exit, explain
from anchor_tui.engine.fleet.readings import figure
from anchor_tui.engine.models import bench_files
from anchor_tui.engine.models.bench_files import load_tasks
from anchor_tui.engine.project import Project, locate_project
from anchor_tui.engine.text import count
from anchor_tui.engine.tiers import REGISTRY_TIERS

if TYPE_CHECKING:
    from anchor_tui.engine.fleet.registry import Member

EXAMPLES = """
  anchor-tui bench
  anchor-tui bench tasks.jsonl --tier executor swarm -o results.csv
  anchor-tui bench --history 10
"""

_HEADER = ("endpoint", "tier", "pass", "median_s", "tokens", "tokens/s")
_HISTORY_HEADER = ("endpoint", "solved", "falsely_verified", "turns", "tokens", "cached", "seconds")
_DEFAULT_OUT = "benchmark_results.csv"


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--history",
        type=int,
        metavar="N",
        help="use N of this repository's past commits as the tasks, scored by their own tests",
    )
    source.add_argument(
        "tasks",
        nargs="?",
        metavar="FILE",
        type=flags.nonempty,
        help="a JSONL file (default: a small built-in set)",
    )
    parser.add_argument(
        "--tier", nargs="+", action="extend", default=[], help="only these registry tiers"
    )
    parser.set_defaults(tiers=REGISTRY_TIERS)
    parser.add_argument(
        "-o",
        "--out",
        type=flags.nonempty,
        metavar="FILE",
        help=f"the CSV to write (default: {_DEFAULT_OUT}, or none with --history)",
    )
    flags.add_registry(parser)
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.models.bench import bench_members, run_bench

    project = locate_project(args.project)
    if args.history is not None:
        return _run_history(project, args)
    tasks, args.out = load_tasks(args.tasks), args.out or _DEFAULT_OUT
    registry = load_registry(project, args.registry)
    endpoints = bench_members(registry, registry.endpoints, args.tier)
    bench_files.check_csv_path(args.out, [registry.path, args.tasks or ""])
    with _progress_bar(len(tasks) * len(endpoints)) as advance:
        report = asyncio.run(
            run_bench(project, endpoints, tasks, lambda p: advance(p.done, p.total))
        )
    try:
        bench_files.save_report(project, report)
    except OSError as error:
        output.warn(f"warning: the fleet screen will not show these results: {explain(error)}")
    bench_files.write_csv(args.out, report)
    for score in report.scores:
        if score.errors:
            errors = count(score.errors, "error")
            output.warn(f"[bench] {score.endpoint}: {errors}; the first: {score.first_error}")
    if args.json:
        scores, results = list(map(asdict, report.scores)), list(map(asdict, report.results))
        output.say_json({"out": args.out, "endpoints": scores, "results": results})
    else:
        output.say("\n".join([*_table(report.scores), "", f"wrote {args.out}"]))
    return Exit.DONE


def _run_history(project: Project, args: argparse.Namespace) -> int:
    import asyncio

    from anchor_tui.engine.config import load_settings
    from anchor_tui.engine.fleet.agents import load_optional_registry
    from anchor_tui.engine.models import history_scores
    from anchor_tui.engine.models.bench import bench_members
    from anchor_tui.engine.models.history import run_history

    agents = load_settings(project).agents
    registry = load_optional_registry(project, args.registry, agents)
    everyone: list[Member] = [*registry.endpoints, *agents]
    members = bench_members(registry, everyone, args.tier)
    if args.out:
        bench_files.check_csv_path(args.out, [registry.path])
    with _progress_bar(args.history * (1 + len(members))) as advance:
        report = asyncio.run(run_history(project, registry, members, args.history, advance))
    try:
        history_scores.save_history(project, report)
    except OSError as error:
        output.warn(f"warning: the fleet screen will not show these results: {explain(error)}")
    if args.out:
        history_scores.write_history_csv(args.out, report)
    if (found := report.scores[0].total) < args.history:
        output.warn(f"note: only {count(found, 'recent commit')} had tests that show the change")
    if args.json:
        scores, results = list(map(asdict, report.scores)), list(map(asdict, report.results))
        output.say_json({"out": args.out, "endpoints": scores, "results": results})
        return Exit.DONE
    rows = [
        (
            *(score.endpoint, f"{score.solved}/{score.total}", str(score.falsely_verified)),
            *(str(score.turns), figure(score.tokens), figure(score.cached_share, "{:.0%}")),
            figure(score.seconds),
        )
        for score in report.scores
    ]
    misses = [f"{r.endpoint} {r.commit[:7]}: {r.cause}" for r in report.results if not r.solved]
    output.say(
        "\n".join([*output.aligned([_HISTORY_HEADER, *rows]), *([""] * bool(misses)), *misses])
    )
    return Exit.DONE


def _table(scores: list[bench_files.BenchScore]) -> list[str]:
    rows = [
        (
            *(score.endpoint, score.tier, f"{score.passed}/{score.total}"),
            figure(score.median_seconds, "{:.1f}"),
            figure(score.tokens),
            figure(score.tokens_per_second),
        )
        for score in scores
    ]
    return output.aligned([_HEADER, *rows])


@contextlib.contextmanager
def _progress_bar(total: int) -> Iterator[Callable[[int, int], None]]:
    if not sys.stderr.isatty():
        yield lambda _done, _total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    parts = ("bench", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*parts, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, total: bar.update(task, completed=done, total=total)
