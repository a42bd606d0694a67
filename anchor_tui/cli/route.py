"""`route`: which role and endpoint a task belongs to, and optionally their answer."""

import argparse

from anchor_tui.cli import flags, output
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.project import locate_project

EXAMPLES = """
  anchor-tui route "review the locking in store.py"
  anchor-tui route "write a commit message for: fix the login loop" --send
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", type=flags.nonempty, metavar="TASK", help="what is to be done")
    parser.add_argument("--send", action="store_true", help="send it, and print the reply")
    parser.add_argument(
        "--model-classify", action="store_true", help="ask the tuner when no keyword decides"
    )
    flags.add_registry(parser)
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    import asyncio

    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.models.route import route

    project = locate_project(args.project)
    registry = load_registry(project, args.registry)
    options = {"send": args.send, "ask_model": args.model_classify}
    routed = asyncio.run(
        route(project, registry, args.task, **options, on_notice=output.say_notice)
    )
    chosen, reply = routed.endpoint, routed.reply
    facts = {
        "role": routed.role,
        "endpoint": chosen.name,
        "model": chosen.model,
        "tier": chosen.tier,
    }
    output.warn(" ".join(f"{name}={fact}" for name, fact in facts.items()))
    if reply and not reply.text.strip():
        raise AnchorError(f"endpoint {chosen.name}: the reply held no answer")
    if args.json:
        output.say_json({**facts, "reply": reply.text.strip() if reply else None})
    elif reply:
        output.say(reply.text.strip())
    if reply and reply.is_cut:
        output.warn("warning: the reply was cut off at the token limit")
    return Exit.DONE
