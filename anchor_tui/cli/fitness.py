"""`fitness`: each model's claims, set against what the checks found."""

import argparse
from dataclasses import asdict

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.fleet.readings import figure
from anchor_tui.engine.models.fitness import FitnessReport, fitness_report
from anchor_tui.engine.project import LEDGER, locate_project
from anchor_tui.engine.text import count

EXAMPLES = """
  anchor-tui fitness
  anchor-tui fitness --ledger ../other-project/var/fleet-metrics/outcomes.jsonl --json
"""

_HEADER = (
    "model",
    "tier",
    "n",
    "claim-acc",
    "verify-pass",
    "unparseable",
    "tokens",
    "reply_s",
    "grades",
)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--ledger", type=flags.nonempty, metavar="FILE", help=f"the ledger (default: {LEDGER})"
    )
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    report = fitness_report(args.ledger or locate_project(args.project).path(LEDGER))
    if report.skipped_lines:
        output.warn(
            f"warning: {report.ledger}: skipped {count(report.skipped_lines, 'line')};"
            " each must be one JSON object, in UTF-8"
        )
    if args.json:
        output.say_json(asdict(report))
    else:
        output.say(f"ledger: {report.ledger}  records: {report.total_records}")
        output.say(_table(report) if report.models else "No outcomes read; runs record them.")
    return Exit.DONE


def _table(report: FitnessReport) -> str:
    rows = [
        (
            *(one.model, one.tier, str(one.n)),
            _rate(one.claim_accuracy, one.claim_positive),
            _rate(one.verify_pass_rate, one.verify_known),
            _rate(one.unparseable_rate, one.n),
            figure(one.mean_tokens),
            figure(one.median_seconds, "{:.1f}"),
            "/".join(map(str, one.grades.values())),
        )
        for one in report.models
    ]
    legend = (
        "claim-acc: claims of success that the check bore out."
        f" A rate needs n of {report.min_n_for_rate} or more."
        "\ngrades: the plans that it finished as verified / checks pass / unchecked."
    )
    return "\n".join([*output.aligned([_HEADER, *rows]), "", legend])


def _rate(rate: float | None, rows: int) -> str:
    return f"{figure(rate, '{:.1%}')} (n={rows})"
