"""`anchor-tui review`: the queue, one plan's evidence, and a person's decision on it."""

import argparse

from anchor_tui.cli import flags
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.lanes import REVIEW

EXAMPLES = """
  anchor-tui review
  anchor-tui review fix-login --diff
  anchor-tui review fix-login --check
  anchor-tui review fix-login --approve
  anchor-tui review fix-login --needs-work "Keep the old redirect"
  anchor-tui review --promote --push"""

_ACTIONS = (
    "approve",
    "needs_work",
    "defer",
    "critic",
    "retry",
    "synthesise",
    "pr",
    "rebase",
    "diff",
    "check",
)
# Flags that apply only together with one of the listed flags.
_NEEDS = {
    "commit": ("approve", "pr"),
    "yes": ("approve", "promote", "push", "pr"),
    "registry": ("critic",),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "plan",
        nargs="?",
        type=flags.nonempty,
        metavar="PLAN",
        help="a slug or a path (default: list the queue)",
    )
    parser.set_defaults(among=(REVIEW,))
    add = parser.add_mutually_exclusive_group().add_argument
    add("--diff", action="store_true", help="show the diff after the evidence")
    add("--check", action="store_true", help="run its checks and grade it, without approving it")
    add("--approve", action="store_true", help="merge it, if its checks pass on the merge")
    add("--needs-work", type=flags.nonempty, metavar="NOTES", help="send it back with notes")
    add("--defer", type=flags.nonempty, metavar="REASON", help="park it in blocked/")
    add("--critic", action="store_true", help="ask the critic now")
    add("--retry", action="store_true", help="after a failed landing, have it attempted again")
    add("--synthesise", action="store_true", help="or draft a plan that combines both sides")
    add("--pr", action="store_true", help="push it and open a pull request, with gh or glab")
    add("--rebase", action="store_true", help="move only its own commits onto the trunk")
    add("--promote", action="store_true", help="merge integration into mainline")
    add = parser.add_argument
    add(
        "--commit",
        type=flags.nonempty,
        metavar="SHA",
        help="what you reviewed (default: as delivered)",
    )
    add("--yes", action="store_true", help="go ahead where a confirmation is needed")
    add("--push", action="store_true", help="push the trunk, after any landing")
    flags.add_registry(parser)
    flags.add_project(parser)
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    _check_flags(args)
    # Import late, so that help and Tab completion do not load the code that merges.
    from anchor_tui.cli.review_actions import act

    return act(args)


def _check_flags(args: argparse.Namespace) -> None:
    if args.promote and args.plan:
        raise AnchorError("--promote merges the whole integration branch: leave out the slug")
    if args.push and args.plan and not args.approve:
        raise AnchorError("--push goes with --approve or --promote, or alone to push the trunk")
    for name in _ACTIONS:
        if getattr(args, name) and not args.plan:
            flag = name.replace("_", "-")
            raise AnchorError(f"name the plan: anchor-tui review PLAN --{flag}")
    for name, others in _NEEDS.items():
        if getattr(args, name) and not any(getattr(args, other) for other in others):
            raise AnchorError(f"--{name} goes with --{' or --'.join(others)}")
