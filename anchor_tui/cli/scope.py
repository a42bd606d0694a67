"""`anchor-tui scope`: check that a checkout's changes stay inside a task's scope."""

import argparse
from dataclasses import asdict

from anchor_tui.cli import flags, output
from anchor_tui.engine.agent_api.scope_check import (
    ScopeCheck,
    check_scope,
    choose_scope,
    open_checkout,
)
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.git.changes import save_start
from anchor_tui.engine.scope import ROLES
from anchor_tui.engine.text import count

EXAMPLES = """
  anchor-tui scope --spec task.md
  anchor-tui scope --in-scope src/ "tests/**" --base origin/main --json
  anchor-tui scope --save /tmp/start; my-agent; anchor-tui scope --since /tmp/start --role critic"""


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    parser.add_argument(
        "--spec", type=flags.nonempty, metavar="FILE", help="a task spec or plan with the scope"
    )
    for flag, what in (("--in-scope", "scope"), ("--allowed-generated", "generated files")):
        text = f"in place of the spec's {what}"
        parser.add_argument(flag, nargs="*", action="extend", metavar="PATTERN", help=text)
    parser.add_argument("--role", choices=ROLES, help="also check what this role may write")
    start = parser.add_mutually_exclusive_group()
    for flag, value, text in (
        ("--base", "REV", "compare with where HEAD left REV (default: mainline or dev)"),
        ("--save", "FILE", "only record the checkout as it is now, before a task"),
        ("--since", "FILE", "compare with that record"),
    ):
        start.add_argument(flag, type=flags.nonempty, metavar=value, help=text)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    repo = open_checkout(args.project)
    if args.save:
        save_start(repo, args.save)
        if args.json:
            output.say_json({"saved": args.save})
        else:
            output.say(f"saved; after the task, run `anchor-tui scope --since {args.save}`")
        return Exit.DONE
    scope = choose_scope(args.spec, args.in_scope, args.allowed_generated)
    active = scope is not None or args.role is not None
    role = args.role or "orchestrator"
    result = check_scope(repo, scope, spec=args.spec, role=role, base=args.base, since=args.since)
    code = Exit.SCOPE_VIOLATION if result.offending else Exit.DONE
    code = Exit.ROLE_VIOLATION if result.role_offending else code
    if args.json:
        output.say_json({"ok": not code, "active": active, "role": args.role, **asdict(result)})
    elif active:
        _report(result, role)
    else:
        output.say("scope gate inactive: give --spec, --in-scope or --role")
    return code


def _report(result: ScopeCheck, role: str) -> None:
    since = f"since {result.base[:12]}"
    if result.role_offending:
        _list(f"ROLE VIOLATION: not for the {role} to write, {since}", result.role_offending)
    if result.offending:
        _list(f"SCOPE VIOLATION: changes outside the task's scope, {since}", result.offending)
    if result.suspected:
        title = "warning: git ignores these, and they are newer than the base (see --save):"
        _list(title, result.suspected, label="")
    if not result.offending and not result.role_offending:
        output.say(f"scope OK: {count(len(result.changed), 'changed path')} {since}")


def _list(title: str, paths: list[str], label: str = "\nOffending paths:") -> None:
    lines = (f"  - {path if path.isprintable() else ascii(path)}" for path in paths)
    output.warn("\n".join([title + label, *lines]))
