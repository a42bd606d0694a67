"""`doctor`: one table of everything that a project needs in order to run."""

import argparse
from collections import Counter
from dataclasses import asdict

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.project import locate_project

EXAMPLES = """
  anchor-tui doctor
  anchor-tui doctor --deep
  anchor-tui doctor --project ../other-project --json
  anchor-tui doctor --report > report.json
"""

_WORDS = {"ok": "ok", "warn": "warning", "unknown": "could not check", "fail": "FAILED"}


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    flags.add_registry(parser)
    flags.add_json(parser)
    parser.add_argument(
        "--deep", action="store_true", help="also run `setup`, `verify` and `test`, confined"
    )
    parser.add_argument(
        "--report", action="store_true", help="print a bug report without keys, names or plan text"
    )


def run(args: argparse.Namespace) -> int:
    from anchor_tui.engine.doctor.checks import examine, worst

    project = locate_project(args.project)
    checks = examine(project, args.registry, deep=args.deep)
    if args.report:
        from anchor_tui.engine.doctor.report import bug_report

        output.say_json(bug_report(project, args.registry, checks))
        return Exit.DONE
    status = worst(checks)
    if args.json:
        rows = list(map(asdict, checks))
        output.say_json({"project_root": project.root, "status": status, "checks": rows})
    else:
        table = []
        for check in checks:
            table.append([check.area, _WORDS[check.status], check.detail])
            if check.fix:
                table.append(["", "", f"fix: {check.fix}"])
        found: Counter[str] = Counter(check.status for check in checks)
        summary = ", ".join(f"{word}: {found[key]}" for key, word in _WORDS.items() if found[key])
        output.say("\n".join([*output.aligned(table), "", summary]))
    return Exit.NOT_PASSED if status == "fail" else Exit.DONE
