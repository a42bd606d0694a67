"""Many real processes on one tree.

Set ANCHOR_SCRIPTS to a folder of Anchor's scripts to race against them too.
"""

import contextlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from anchor_tui.engine.plans.leases import read_leases
from tests.support.projects import COMMAND
from tests.support.trees import write_lease

ANCHOR_SCRIPTS = os.environ.get("ANCHOR_SCRIPTS")
PROCESSES = 16

# Does what each line of stdin says, and answers whether it won.
RACER = """
import sys
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.plans import moves
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.project import Project

moves._SETTLE_SECONDS = 0  # It is for other tools, and none is in these races.
for line in sys.stdin:
    agent, action, *arguments = line.split()
    try:
        getattr(Mover(Project(sys.argv[1]), agent), action)(*arguments)
        print("won", flush=True)
    except AnchorError:
        print("lost", flush=True)
"""


@pytest.fixture
def race(box):
    """Starts one order in each process at once, and returns the orders that won."""
    box.commit()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", RACER, box.root]
    with contextlib.ExitStack() as stack:
        racers = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(PROCESSES)]

        def start(orders):
            pairs = list(zip(orders, racers, strict=False))
            for order, racer in pairs:
                print(order, file=racer.stdin, flush=True)
            answers = [racer.stdout.readline().strip() for _, racer in pairs]
            assert set(answers) <= {"won", "lost"}
            return [order for order, answer in zip(orders, answers, strict=True) if answer == "won"]

        yield start


def test_one_plan_has_one_winner_with_different_or_equal_ids(box, race):
    for turn in range(50):
        box.plan(f"bugs/{turn}.md")
        agents = [f"w{number}" if turn % 2 else "same" for number in range(PROCESSES)]
        [winner] = race([f"{agent} take bugs/{turn}.md" for agent in agents])
        lease = json.loads((box.plans / f".leases/in-progress__{turn}.md.json").read_text())
        assert lease["agent_id"] == winner.split()[0]


def test_namesakes_in_two_lanes_both_survive(box, race):
    for turn in range(30):
        rels = [f"{lane}/{turn}.md" for lane in ("bugs", "features")]
        for rel in rels:
            box.plan(rel, rel)
        assert len(race([f"w{n} take {rels[n % 2]}" for n in range(PROCESSES)])) == 1
        assert sorted(file.read_text() for file in box.plans.glob(f"*/{turn}.md")) == rels


@pytest.mark.parametrize("owners_action", ["renew", "take"])
@pytest.mark.parametrize("seconds_left", [-1, 60])
def test_an_owner_against_rivals(box, race, owners_action, seconds_left):
    for turn in range(25):
        rel = f"in-progress/{turn}.md"
        box.plan(rel)
        write_lease(box, rel, "owner", seconds_left)
        orders = [f"w{n} recover {rel}" for n in range(6)] + [f"stranger park {rel} blocked"]
        orders.insert(turn % 3, f"owner {owners_action} {rel}")
        [winner] = race(orders)
        assert read_leases(box.project)[rel].agent_id == winner.split()[0]
        assert seconds_left < 0 or winner.startswith("owner")


@pytest.mark.parametrize("with_anchor", [False, True])
def test_sixteen_processes_drain_60_plans(box, with_anchor):
    if with_anchor and not ANCHOR_SCRIPTS:
        pytest.skip("set ANCHOR_SCRIPTS to a folder of Anchor's scripts")
    names = sorted(f"p{number}.md" for number in range(60))
    for number, name in enumerate(names):
        box.plan(f"{('bugs', 'features')[number % 2]}/{name}", title=name)
    box.commit()
    commands = [[*COMMAND, "work", "--max-plans", "2"], [*COMMAND, "next", "--claim", "--json"]]
    if with_anchor:
        registry = box.write("loopback.yaml", "endpoints: []\nroles: {}\n")
        commands += [
            [sys.executable, f"{ANCHOR_SCRIPTS}/work_once.py", "--registry", registry],
            [sys.executable, f"{ANCHOR_SCRIPTS}/plan_select.py", "--claim", "--json"],
        ]
    with ThreadPoolExecutor(PROCESSES) as pool:
        drains = [
            pool.submit(drain, box, commands[number % len(commands)], f"w{number}")
            for number in range(PROCESSES)
        ]
    claims = [claim for done in drains for claim in done.result()]
    assert sorted(name for name, _ in claims) == names == box.lane("in-progress")
    owners = {rel: lease.agent_id for rel, lease in read_leases(box.project).items()}
    assert owners == {f"in-progress/{name}": agent for name, agent in claims}
    assert all((box.plans / "in-progress" / n).read_text().startswith(f"# {n}\n") for n in names)


def drain(box, command, agent):
    """Claim until idle. Only our commands answer for their exit codes."""
    ours, claims = command[: len(COMMAND)] == COMMAND, []
    while ours or box.lane("bugs") or box.lane("features"):
        words = [*command, "--agent-id", agent]
        if ours:
            done = box.cli(*words[len(COMMAND) :], code=None)
        else:
            done = subprocess.run(words, cwd=box.root, capture_output=True, text=True)
        if done.returncode == 0:
            paths = (
                [json.loads(done.stdout)["path"]] if "--json" in command else done.stdout.split()
            )
            claims += [(os.path.basename(path), agent) for path in paths]
        elif ours:
            assert done.returncode == 1, done.stderr
            assert unclaimed(box) == [], "idle while plans were ready"
            break
    return claims


def unclaimed(box):
    """Ready plans that nobody is in the act of claiming."""
    ready = [f"{lane}/{name}" for lane in ("bugs", "features") for name in box.lane(lane)]
    return [
        rel
        for rel in ready
        if not (box.plans / ".leases" / f"{rel.replace('/', '__')}.json").exists()
        and (box.plans / rel).exists()
    ]
