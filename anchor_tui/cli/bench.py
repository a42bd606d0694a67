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
from anchor_tui.engine.project import locate_project
from anchor_tui.engine.text import count
from anchor_tui.engine.tiers import REGISTRY_TIERS

if TYPE_CHECKING:
    from anchor_tui.engine.models.bench import BenchProgress

EXAMPLES = """
  anchor-tui bench
  anchor-tui bench tasks.jsonl --tier executor swarm -o results.csv
"""

_HEADER = ("endpoint", "tier", "pass", "median_s", "tokens", "tokens/s")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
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
        default="benchmark_results.csv",
        metavar="FILE",
        help="the CSV to write (default: %(default)s)",
    )
    flags.add_registry(parser)
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.models.bench import bench_endpoints, run_bench

    project = locate_project(args.project)
    tasks = load_tasks(args.tasks)
    registry = load_registry(project, args.registry)
    endpoints = bench_endpoints(registry, args.tier)
    bench_files.check_csv_path(args.out, [registry.path, args.tasks or ""])
    with _progress_bar(len(tasks) * len(endpoints)) as advance:
        report = asyncio.run(run_bench(project, endpoints, tasks, advance))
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
def _progress_bar(total: int) -> "Iterator[Callable[[BenchProgress], None]]":
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    parts = ("bench", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*parts, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda progress: bar.update(task, completed=progress.done)
