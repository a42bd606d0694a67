"""What to say to a first word that is no command."""

from anchor_tui.cli.main import SUMMARIES, build_parser
from anchor_tui.cli.parser import suggest
from anchor_tui.engine.errors import AnchorError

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


def no_such_command(word: str) -> AnchorError:
    if ours := SCRIPTS.get(word.rpartition("/")[2].removesuffix(".py").replace("-", "_")):
        return AnchorError(f"Anchor's {word} is `anchor-tui {ours}` here, with the same flags")
    owners = [f"`{name} {word}`" for name in SUMMARIES if word in build_parser(name).actions]
    hint = f" (did you mean {' or '.join(owners)}?)" if owners else suggest(word, SUMMARIES)
    return AnchorError(f"no command named {word!r}{hint}; see `anchor-tui --help`")
