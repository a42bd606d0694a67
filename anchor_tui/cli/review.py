"""`anchor-tui review`: the queue, one plan's evidence, and a person's decision on it."""

import argparse

from anchor_tui.cli import flags
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans.lanes import REVIEW

EXAMPLES = """
  anchor-tui review
  anchor-tui review fix-login --diff
  anchor-tui review fix-login --check
  anchor-tui review fix-login --approve --squash --message "Keep the redirect after a login"
  anchor-tui review fix-login add-logout --approve
  anchor-tui review fix-login --revert
  anchor-tui review fix-login --needs-work --comment app/login.py:41 "Keep the old redirect"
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
    "probe",
    "revert",
    "resolve",
)
# Flags that apply only together with one of the listed flags.
_NEEDS = {
    "commit": ("approve", "pr"),
    "stack": ("approve",),
    "comment": ("needs_work",),
    "yes": ("approve", "promote", "push", "pr", "revert"),
    "registry": ("critic",),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "plans",
        nargs="*",
        type=flags.nonempty,
        metavar="PLAN",
        help="a slug or a path; several with --approve (default: list the queue)",
    )
    parser.set_defaults(among=(REVIEW,))
    add = parser.add_mutually_exclusive_group().add_argument
    add("--diff", action="store_true", help="show the diff after the evidence")
    add("--check", action="store_true", help="run its checks and grade it, without approving it")
    add("--approve", action="store_true", help="merge it, if its checks pass on the merge")
    add(
        "--needs-work",
        nargs="?",
        const="",
        metavar="NOTES",
        help="send it back with notes, and with any comments",
    )
    add("--defer", type=flags.nonempty, metavar="REASON", help="park it in blocked/")
    add(
        "--probe",
        nargs="?",
        const=0,
        type=flags.seconds,
        metavar="SECONDS",
        help="undo each hunk in turn, and list those that no check notices (default: for 300 s)",
    )
    add("--critic", action="store_true", help="ask the critic now")
    add("--retry", action="store_true", help="after a failed landing, have it attempted again")
    add("--synthesise", action="store_true", help="or draft a plan that combines both sides")
    add("--resolve", action="store_true", help="or merge by hand: run it to start, and to finish")
    add("--pr", action="store_true", help="push it and open a pull request, with gh or glab")
    add("--rebase", action="store_true", help="move only its own commits onto the trunk")
    add("--revert", action="store_true", help="take its landing back, and return it to review")
    add("--promote", action="store_true", help="merge integration into mainline")
    add = parser.add_argument
    add(
        "--commit",
        type=flags.nonempty,
        metavar="SHA",
        help="what you reviewed (default: as delivered)",
    )
    add(
        "--comment",
        nargs=2,
        action="append",
        metavar=("FILE:LINE", "TEXT"),
        help="a comment on a line, on FILE:FIRST-LAST or on a FILE; may be repeated",
    )
    add("--stack", action="store_true", help="approve its prerequisites and dependents too")
    add("--message", metavar="TEXT", help="the commit's message; without an action, for later")
    add(
        "--squash",
        action=argparse.BooleanOptionalAction,
        help="land it as one commit (default: the setting `squash`); without an action, for later",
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
    def has(name: str) -> bool:
        return getattr(args, name) is not None and getattr(args, name) is not False

    action = next(filter(has, _ACTIONS), None)
    if args.promote and args.plans:
        raise AnchorError("--promote merges the whole integration branch: leave out the slug")
    if args.push and args.plans and action not in ("approve", "revert"):
        raise AnchorError(
            "--push goes with --approve, --revert or --promote, or alone to push the trunk"
        )
    if action and not args.plans:
        raise AnchorError(f"name the plan: anchor-tui review PLAN --{action.replace('_', '-')}")
    if args.plans[1:] and not args.approve:
        raise AnchorError("only --approve takes several plans")
    if (args.plans[1:] or args.stack) and (args.commit or args.message is not None):
        raise AnchorError("--commit and --message are for one plan")
    if args.message is not None and not (args.plans and action in (None, "approve", "revert")):
        raise AnchorError("--message goes with a plan, and --approve, --revert or no action")
    if args.squash is not None and not (args.plans and action in (None, "approve")):
        raise AnchorError("--squash goes with a plan, and --approve or no action")
    for name, others in _NEEDS.items():
        if getattr(args, name) and not any(map(has, others)):
            raise AnchorError(f"--{name} goes with --{' or --'.join(others).replace('_', '-')}")
