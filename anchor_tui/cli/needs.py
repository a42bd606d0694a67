"""`needs`: what waits for a person."""

import argparse

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.plans.needs import Need, needs
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import open_project

EXAMPLES = """
  anchor-tui needs
  anchor-tui needs --json
"""

_NEXT = {
    "question": "plan decide SLUG ANSWER",
    "failed": "plan show SLUG, then plan retry SLUG",
    "stopped": "runs resume SLUG",
    "stale": "work --recover --slug SLUG",
    "review": "review SLUG",
    "blocked": "plan decide SLUG ANSWER, or plan unblock SLUG TITLE",
}


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    found = needs(take_snapshot(open_project(args.project)))
    if args.json:
        output.say_json({"count": len(found), "items": map(_as_json, found)})
        return Exit.DONE
    for kind in dict.fromkeys(need.word for need in found):
        output.say_heading(f"{kind} (anchor-tui {_NEXT[kind]})")
        output.say("\n".join(f"  {n.plan.slug}: {n.detail}" for n in found if n.word == kind))
    if not found:
        output.say("nothing needs you")
    return Exit.DONE


def _as_json(need: Need) -> dict[str, str]:
    plan = need.plan
    return {
        "kind": need.kind,
        "slug": plan.slug,
        "rel": plan.rel,
        "title": plan.label,
        "detail": need.detail,
    }
