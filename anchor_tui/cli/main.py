"""The `anchor-tui` command: pick a module, parse its flags and turn failures into exit codes.

A command's module has `configure(parser)`, `run(args)` and an `EXAMPLES` string.
"""

import gc
import importlib
import itertools
import os
import sys

from anchor_tui import __version__
from anchor_tui.cli import output
from anchor_tui.cli.flags import Parser, suggest
from anchor_tui.engine.errors import AnchorError, Exit, explain
from anchor_tui.engine.project import require_home

COMMANDS = {
    "Start": {
        "demo": "make a small project and open it",
        "init": "set up .plans/ here, or adopt an existing project",
        "doctor": "check git, the tree, the fleet, the sandbox, disk and timers",
        "board": "open the app, or print the board (the default command)",
        "status": "say what was delivered, what failed, what runs and what waits",
        "completion": "print Tab completion for bash, zsh or fish",
    },
    "Plans": {
        "plan": "write, move, question, answer, discard and deliver plans",
        "needs": "list what needs you: questions, failures, stale leases, reviews",
        "check": "name every problem in the .plans/ tree",
        "fit": "say which ready plans suit a model",
        "next": "show or claim the next plan",
        "flow": "say what can happen to a plan next; check and draw flows",
    },
    "Work": {
        "work": "claim, run, park or return a plan as a worker",
        "run": "turn a plan into verified commits",
        "up": "keep the whole fleet busy; see, pause or stop the supervisor",
        "runs": "list, follow, stop and resume runs; their usage",
        "watch": "start workers or the supervisor from systemd or cron",
        "scope": "check that changes stay inside a task's scope",
        "worktree": "manage an agent's own git worktree",
        "mcp": "serve plans, prompts and the fleet to an outside agent",
    },
    "Review": {
        "review": "see the evidence for delivered work; approve it or send it back",
        "merges": "list the branches that are not merged yet",
    },
    "Fleet": {
        "fleet": "show how each endpoint is doing; add or change one",
        "device": "fit a model to a machine, serve it and register it",
        "fitness": "set each model's claims against what the checks found",
        "bench": "run the same tasks on every endpoint, and score them",
        "route": "say which role and endpoint suit a task, or send it there",
        "tune": "turn a rough task into a task spec",
    },
}
SUMMARIES = {name: summary for group in COMMANDS.values() for name, summary in group.items()}

SCRIPTS = {
    "plan_board": "board",
    "plan_fit": "fit",
    "plan_select": "next",
    "work_once": "work",
    "orchestrate": "run",
    "check_plans": "check",
    "scope_gate": "scope",
    "worktree_for_agent": "worktree",
    "router": "route",
    "prompt_tuner": "tune",
    "benchmark": "bench",
    "fitness_report": "fitness",
    "fit_device": "device",
    "fleet_watch": "watch",
    "pending_merges": "merges",
}


def main(argv: list[str] | None = None) -> int:
    # Loading a board creates many objects and no cycles. Garbage collection would double the time.
    gc.set_threshold(100_000)
    output.prepare_streams()
    try:
        try:
            return _run(sys.argv[1:] if argv is None else argv)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes both streams again as it exits, and would complain.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        output.warn(f"error: cannot write the output: {explain(error)}")
        return int(Exit.ERROR)


def _run(argv: list[str]) -> int:
    try:
        return int(_dispatch(argv))
    except BrokenPipeError:
        raise
    except Exception as error:
        if os.environ.get("ANCHOR_TUI_TRACEBACK"):
            sys.excepthook(type(error), error, error.__traceback__)
        output.warn(f"error: {explain(error)}")
        if "--json" in itertools.takewhile(lambda word: word != "--", argv):
            output.say_error_as_json(explain(error))
        return int(error.exit_code if isinstance(error, AnchorError) else Exit.ERROR)


def build_parser(name: str) -> Parser:
    module = importlib.import_module(f"anchor_tui.cli.{name}")
    parser = Parser(prog=f"anchor-tui {name}", description=SUMMARIES[name])
    parser.set_defaults(command=module.run)
    module.configure(parser)
    return parser


def split_command(argv: list[str]) -> tuple[str, list[str]]:
    """Split the command from its arguments.

    As with git, the project and --json may come before it.
    """
    at = 0
    while at < len(argv) and argv[at].partition("=")[0] in ("--project", "--root", "--json"):
        at += 2 if argv[at] in ("--project", "--root") else 1
    if at >= len(argv) or argv[at].startswith("-"):
        return "board", argv
    if argv[at] not in SUMMARIES:
        raise no_such_command(argv[at])
    return argv[at], argv[:at] + argv[at + 1 :]


def _dispatch(argv: list[str]) -> int:
    if "_ARGCOMPLETE" in os.environ:
        from anchor_tui.cli.completion import answer_tab

        answer_tab()
    match argv:
        case ["help" | "-h" | "--help", topic, *rest] if topic != "help" and topic[:1] != "-":
            argv = [topic, *rest, "--help"]
        case ["help" | "-h" | "--help", *_]:
            output.say(_overview())
            return Exit.DONE
        case ["version" | "-V" | "--version", *_]:
            output.say(f"anchor-tui {__version__}")
            return Exit.DONE
    name, arguments = split_command(argv)
    args = build_parser(name).parse_args(arguments)
    require_home()
    code: int = args.command(args)
    return code


def _overview() -> str:
    lines = ["usage: anchor-tui [COMMAND] [FLAGS]", "", "Markdown plans in, verified commits out."]
    for group, commands in COMMANDS.items():
        lines += ["", f"{group}:", *(f"  {name:<12}{text}" for name, text in commands.items())]
    return "\n".join([*lines, "", "`anchor-tui help COMMAND [ACTION]` gives flags and examples."])


def no_such_command(word: str) -> AnchorError:
    if ours := SCRIPTS.get(word.rpartition("/")[2].removesuffix(".py").replace("-", "_")):
        return AnchorError(f"Anchor's {word} is `anchor-tui {ours}` here, with the same flags")
    owners = [f"`{name} {word}`" for name in SUMMARIES if word in build_parser(name).actions]
    hint = f" (did you mean {' or '.join(owners)}?)" if owners else suggest(word, SUMMARIES)
    return AnchorError(f"no command named {word!r}{hint}; see `anchor-tui --help`")
