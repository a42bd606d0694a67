"""`tune`: a rough task in, a task spec out."""

import argparse
import sys

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.files import read_standard_input, read_text
from anchor_tui.engine.project import locate_project
from anchor_tui.engine.text import did_you_mean

EXAMPLES = """
  anchor-tui tune "login loops after a password reset" --target desk
  anchor-tui tune -f notes.txt -o spec.md
"""


def configure(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("task", nargs="?", help="the rough task; - or nothing reads standard input")
    source.add_argument("-f", "--file", type=flags.nonempty, help="read the rough task from a file")
    parser.add_argument("-o", "--out", type=flags.nonempty, metavar="FILE", help="write it here")
    parser.add_argument("--target", metavar="ENDPOINT", help="whose context sets the Budget")
    flags.add_registry(parser)
    flags.add_project(parser)


def run(args: argparse.Namespace) -> int:
    if not (rough := _rough_task(args).strip()):
        raise AnchorError("the task is empty; give it as an argument, with -f or on standard input")
    import asyncio

    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.specs.tuner import preflight, tune

    project = locate_project(args.project)
    registry = load_registry(project, args.registry)
    named = {endpoint.name: endpoint for endpoint in registry.endpoints}
    if args.target and args.target not in named:
        hint = did_you_mean(args.target, list(named))
        output.warn(f"warning: no endpoint named {args.target}{hint}; the budget is unspecified")
    spec = asyncio.run(tune(project, registry, rough, named.get(args.target), output.say_notice))
    _deliver(spec, args.out)
    if not (checked := preflight(spec)).passed:
        output.warn(checked.text)
    return Exit.DONE


def _rough_task(args: argparse.Namespace) -> str:
    if args.file:
        return read_text(args.file)
    if args.task not in (None, "-"):
        return str(args.task)
    if sys.stdin.isatty():
        output.warn("Type the task, then Ctrl+D.")
    return read_standard_input().removesuffix("\n")


def _deliver(spec: str, path: str | None) -> None:
    if not path:
        output.say(spec.rstrip())
        return
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(spec)
    except OSError:
        output.say(spec.rstrip())  # Print it anyway, since a model spent time on it.
        raise
    output.warn(f"wrote {path}")
