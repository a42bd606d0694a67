"""Every command, page and MCP tool that needs no model, on boards of three sizes.

Each cell is a repeat call, then a first call with no cache, in milliseconds.
"""

import asyncio
import contextlib
import shlex
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.app import SIZE, drain, until_painted
from benchmarks.boards import add_branches, make_board
from benchmarks.timing import ANCHOR_TUI, FLOOR, environment, seconds_to_run
from tests.support.past_runs import past_run
from tests.support.projects import ScratchProject
from tests.support.server import ModelServer
from tests.support.terminal import Terminal

# Plans, and whether it has a long history: 5,000 commits, and a past run for every second plan.
BOARDS = ((30, False), (1000, False), (10_000, False), (30, True), (10_000, True))
ROUNDS = 3
MOST_GROWTH = 12  # from 1,000 plans to 10,000: tenfold, with room for noise

# In this order, they leave the board as they found it.
COMMANDS = (
    *("--version", "board --json", "board --once", "check", "needs", "fit", "next", "init"),
    *("work --triage", "work --list", "doctor", "fleet", "up status", "watch --status"),
    *("plan show probe", "plan graph", "plan discarded", "flow next probe", "flow show lifecycle"),
    *("review", "review {delivered} --diff", "merges", "runs list", "runs usage", "runs clean"),
    *("runs top --once", "runs trace probe", "fitness", "worktree list", "device --memory 48"),
    *("route 'fix the login loop'", "scope --in-scope '**'"),
    *("plan new Another --slug new{n}", "plan discard new{n} unwanted", "plan promote probe"),
    *("work --slug probe --no-fit-check --agent-id a", "plan prompt probe --agent-id a"),
    *("plan escalate probe Why? --agent-id a", "plan decide probe Because"),
    *("plan move probe drafts", "plan discard probe later", "plan restore probe"),
)
TOOLS = (
    *(("project_info", {}), ("plans_list", {}), ("plans_inventory_for_deps", {})),
    *(("plans_stale_report", {}), ("conventions_get", {}), ("plan_read", {"plan_ref": "tool"})),
    ("plans_suggest_dependencies", {"goal_or_plan_text": "retry the webhooks"}),
    *((name, {"plan_ref": "tool"}) for name in ("plans_claim", "plans_heartbeat", "plans_release")),
)
# Keys, of which the last is timed; text that its first full frame holds; the way back.
SCREENS = {
    "runs": ("2", "✓ passed", "1"),
    "review": ("3", "news.txt", "1"),
    "fleet": ("4", "Latency", "1"),
    "details": ("\r", "Context read", "\x1b"),
    "needs you": ("!", "Needs you", "\x1b"),
    "help": ("?", "Keys", "\x1b"),
    "filter": ("/~", "clears", "\x1b"),
}

Times = dict[str, list[float]]  # by name: the first call, then the repeats


def build(root: Path, plans: int, is_old: bool, server: ModelServer) -> str:
    """Returns the slug of a delivered plan."""
    box = ScratchProject(make_board(root, plans, shape="history" if is_old else "typical"))
    box.plan("drafts/probe.md", title="Probe")
    box.plan("features/tool.md")
    box.write(".anchor/endpoints.yaml", server.registry())
    box.cli("init")
    box.commit()
    delivered = [name.removesuffix(".md") for name in box.lane("review-needed")]
    add_branches(root, delivered)
    finished = [name.removesuffix(".md") for name in box.lane("completed")]
    for age, slug in enumerate(["probe", *finished[: plans // 2 if is_old else 5]], 1):
        past_run(box, slug, time.time() - 600 * age, tries=2)
    return delivered[0]


def time_commands(root: Path, delivered: str) -> Times:
    times: Times = defaultdict(list)
    env, cold = environment(root.parent), environment(root.parent, cache="empty")
    for n in range(-1, ROUNDS + 1):
        times["The floor"].append(seconds_to_run(FLOOR, root, env))
        for line in COMMANDS:
            shutil.rmtree(root.parent / "empty", ignore_errors=True)
            words = shlex.split(line.format(delivered=delivered, n=n + 1))
            took = seconds_to_run([ANCHOR_TUI, *words], root, env if n else cold, codes=(0, 1, 5))
            times[f"`{line}`"].append(took)
    return {name: seconds[1:] for name, seconds in times.items()}  # the first wrote bytecode


async def time_tools(root: Path) -> Times:
    times: Times = defaultdict(list)
    launch = StdioServerParameters(
        command=ANCHOR_TUI, args=["mcp", "project"], cwd=root, env=environment(root.parent, "mcp")
    )
    async with Client(launch) as client:
        for tool, arguments in TOOLS * (ROUNDS + 1):
            start = time.perf_counter()
            result = await client.call_tool(tool, arguments)
            times[f"MCP `{tool}`"].append(time.perf_counter() - start)
            assert not result.is_error, result
    return times


def time_screens(root: Path) -> Times:
    times: Times = defaultdict(list)
    env = environment(root.parent, "app")
    with Terminal(root, command=[ANCHOR_TUI], env=env, size=SIZE) as terminal:
        until_painted(terminal, "▌", 0)
        drain(terminal, 3)
        for name, ((*before, key), sign, back) in [*SCREENS.items()] * (ROUNDS + 1):
            terminal.type("".join(before))
            drain(terminal, 0.1)
            start = time.perf_counter()
            terminal.type(key)
            times[f"The app: {name}"].append(until_painted(terminal, sign, start) / 1000)
            drain(terminal, 0.3)
            terminal.type(back)
            drain(terminal, 0.4)
    return times


def main() -> bool:
    columns: list[Times] = []
    for plans, is_old in BOARDS:
        with contextlib.ExitStack() as held:
            root = Path(held.enter_context(tempfile.TemporaryDirectory())).resolve() / "board"
            delivered = build(root, plans, is_old, held.enter_context(ModelServer()))
            times = time_commands(root, delivered) | asyncio.run(time_tools(root))
            columns.append(times | time_screens(root))
    titles = (f"{plans:,}" + ", long history" * is_old for plans, is_old in BOARDS)
    print(f"| | {' | '.join(titles)} |\n|---|{'---|' * len(BOARDS)}")
    holds = True
    for name in sorted(columns[0], key=lambda name: -min(columns[-1][name][1:])):
        best = [(min(times[name][1:]), times[name][0]) for times in columns]
        cells = " | ".join(f"{repeat * 1000:,.0f}, {first * 1000:,.0f}" for repeat, first in best)
        is_linear = best[2][0] <= best[1][0] * MOST_GROWTH
        print(f"| {name}{'' if is_linear else ' MISSED'} | {cells} |")
        holds &= is_linear
    return holds
