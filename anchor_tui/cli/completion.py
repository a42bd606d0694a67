"""`completion`: print the shell's completion hook, and answer its requests.

An argument's completions follow from its choices or its metavar, so no command has to list them.
"""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterable

import argcomplete
from argcomplete.completers import DirectoriesCompleter, FilesCompleter

from anchor_tui.cli import output
from anchor_tui.cli.main import SUMMARIES, build_parser
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.project import Project, locate_project

EXAMPLES = """
  anchor-tui completion bash > ~/.local/share/bash-completion/completions/anchor-tui
  anchor-tui completion zsh > ~/.anchor-tui.zsh    # source it in ~/.zshrc, after compinit
  anchor-tui completion fish > ~/.config/fish/completions/anchor-tui.fish
"""
MOST_OFFERED = 500


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="your shell")


def run(args: argparse.Namespace) -> int:
    # Switch off bash's default completion, so that Tab offers file names only where a file belongs.
    hook = argcomplete.shellcode(["anchor-tui"], use_defaults=False, shell=args.shell)
    output.say(hook.strip("\n"))
    return Exit.DONE


def answer_tab() -> None:
    """Write the completions to the descriptor that the hook opened, and exit."""
    typed = os.environ.get("COMP_LINE", "").split()
    root = build_parser("board") if typed[1:2] and typed[1][0] == "-" else argparse.ArgumentParser()
    commands = root.add_subparsers()
    for name, summary in SUMMARIES.items():
        commands.add_parser(name, help=summary)
        if name in typed:  # Importing every command would take several times as long.
            commands.choices[name] = build_parser(name)
    argcomplete.autocomplete(root, always_complete_options=False, default_completer=_Values())


class _Values(argcomplete.completers.BaseCompleter):
    def __call__(
        self,
        *,
        prefix: str,
        action: argparse.Action,
        parser: argparse.ArgumentParser,
        parsed_args: argparse.Namespace,
    ) -> list[str]:
        found: set[str] = set()
        for kind in str(action.metavar or action.dest).upper().split("|"):
            with contextlib.suppress(AnchorError, OSError):
                if kind in _PATHS:
                    found.update(_PATHS[kind](prefix=prefix))
                elif kind in _NAMES:
                    project = locate_project(getattr(parsed_args, "project", None))
                    found.update(_NAMES[kind](project, parsed_args))
        offered = sorted(name for name in found if name.startswith(prefix) and name.isprintable())
        # Keep the last match, so that the shell fills in only the prefix that all the matches
        # share.
        del offered[MOST_OFFERED - 1 : -1]
        return offered


def _plans(project: Project, args: argparse.Namespace) -> Iterable[str]:
    from anchor_tui.engine.files import list_names
    from anchor_tui.engine.plans import lanes
    from anchor_tui.engine.plans.scan import discarded_copies

    among = getattr(args, "among", lanes.LANES)
    for lane in [lanes.COMPLETED] if getattr(args, "revert", False) else among:
        if lane == lanes.DISCARDED:
            names = [copies[-1].name for copies in discarded_copies(project).values()]
        else:
            names = list_names(os.path.join(project.plans, lane))
        yield from map(lanes.slug_of, filter(lanes.is_plan_name, names))


def _runs(project: Project, _: argparse.Namespace) -> Iterable[str]:
    from anchor_tui.engine.journal.reader import latest_runs, run_ids

    return [*run_ids(project), *latest_runs(project)]


def _endpoints(project: Project, args: argparse.Namespace) -> Iterable[str]:
    from anchor_tui.engine.config import load_settings
    from anchor_tui.engine.fleet.agents import load_optional_registry

    agents = load_settings(project).agents
    endpoints = load_optional_registry(project, getattr(args, "registry", None), agents).endpoints
    return [*(endpoint.name for endpoint in endpoints), *(agent.name for agent in agents)]


def _tiers(_: Project, args: argparse.Namespace) -> Iterable[str]:
    from anchor_tui.engine.tiers import FIT_TIERS

    return getattr(args, "tiers", FIT_TIERS)


def _efforts(*_: object) -> Iterable[str]:
    from anchor_tui.engine.plans.fit import EFFORTS

    return EFFORTS


_PATHS: dict[str, Callable[..., Iterable[str]]] = {
    "FILE": FilesCompleter(),
    "PATH": FilesCompleter(),
    "DIR": DirectoriesCompleter(),
}
_NAMES: dict[str, Callable[[Project, argparse.Namespace], Iterable[str]]] = {
    "PLAN": _plans,
    "RUN": _runs,
    "ENDPOINT": _endpoints,
    "TIER": _tiers,
    "EFFORT": _efforts,
}
