"""The flags that the actions of `plan` share, and how each reports where the plan now is."""

import argparse

from anchor_tui.cli import flags, output
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.model import PRIORITIES, VALUES
from anchor_tui.engine.project import Project


def add_plan(
    parser: argparse.ArgumentParser, among: tuple[str, ...] = lanes.LANES, nargs: str | None = None
) -> argparse.ArgumentParser:
    """Add a plan argument, for which Tab offers the plans in the lanes `among`."""
    parser.add_argument("plan", nargs=nargs, metavar="PLAN", help="a slug, its start, or a path")
    parser.set_defaults(among=among)
    return parser


def add_agent_id(parser: argparse.ArgumentParser, default: str = "user@host") -> None:
    about = f"who you are (default: {default})"
    parser.add_argument("--agent-id", type=flags.nonempty, metavar="ID", help=about)


def add_step_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--goal", default="", help="the outcome, or a whole issue (default: the title)")
    add("--slug", help="the new file's name (default: from the title)")
    add("--touches", action="append", default=[], metavar="PATH", help="a file in scope")
    add("--verify", default="", metavar="COMMAND", help="the first step's check")


class _OrEmpty(tuple[str, ...]):
    """Choices that also take an empty value, without listing it in help and errors."""

    def __contains__(self, value: object) -> bool:
        return value == "" or super().__contains__(value)


def add_field_flags(parser: argparse.ArgumentParser, *, may_clear: bool = False) -> None:
    add = parser.add_argument
    for flag, case, choices, default in (
        ("--priority", str.upper, PRIORITIES, "P2"),
        ("--value", str.lower, VALUES, "medium"),
    ):
        about = f"{default} if empty" if may_clear else f"default: {default}"
        add(flag, type=case, choices=_OrEmpty(choices) if may_clear else choices, help=about)
    add("--preferred", metavar="MODELS", help="tiers or model names")
    about = "one to wait for" + ("; together they replace the list" if may_clear else "")
    add("--depends-on", action="append", metavar="PLAN", help=about)


def place(project: Project, rel: str) -> dict[str, str]:
    lane, name = lanes.split_rel(rel)
    return {"slug": lanes.slug_of(name), "rel": rel, "lane": lane, "path": f"{project.plans}/{rel}"}


def report(project: Project, rel: str, args: argparse.Namespace, **more: object) -> None:
    if args.json:
        output.say_json(place(project, rel) | more)
    else:
        output.say(place(project, rel)["path"])
