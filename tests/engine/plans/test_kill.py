"""A kill -9 between any two file operations of any move."""

import itertools
import subprocess
import sys

import pytest

from anchor_tui.engine.plans import moves
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import Triage
from tests.support.projects import ScratchProject, plan_text
from tests.support.trees import write_lease

HELD = "in-progress/a.md"

# For each project named on stdin, forks a mover that dies just before its Nth file operation.
VICTIMS = """
import os, signal, sys
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.project import Project

def die_in_time(event, arguments):
    global left
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.link", "os.rename", "os.remove", "os.mkdir", "ctypes.dlopen"):
        left -= 1
        if left < 0:
            os.kill(os.getpid(), signal.SIGKILL)

for left, line in enumerate(sys.stdin):
    if os.fork() == 0:
        me = Mover(Project(line.strip()), "victim")
        sys.addaudithook(die_in_time)
        eval(sys.argv[1])
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""

# Where the plan starts, who holds it, and what the victim does.
MOVES = {
    "claim": ("bugs", None, "me.take('bugs/a.md')"),
    "park ready": ("bugs", None, "me.park('bugs/a.md', 'blocked', 'a note')"),
    "promote": ("drafts", None, "me.promote('drafts/a.md', 'bugs')"),
    "unpark": ("blocked", None, "me.give_back('blocked/a.md')"),
    "resume": ("in-progress", "victim", f"me.take('{HELD}')"),
    "renew": ("in-progress", "victim", f"me.renew('{HELD}')"),
    "release": ("in-progress", "victim", f"me.release('{HELD}')"),
    "complete": ("in-progress", "victim", f"me.complete('{HELD}')"),
    "park": ("in-progress", "victim", f"me.park('{HELD}', 'blocked', 'a note')"),
    "return": ("in-progress", "victim", f"me.give_back('{HELD}')"),
    "recover": ("in-progress", "dead", f"me.recover('{HELD}')"),
}


@pytest.mark.parametrize("move", MOVES)
def test_the_plan_survives_and_can_be_worked_on_again(tmp_path, move, monkeypatch):
    monkeypatch.setattr(moves, "_SETTLE_SECONDS", 0)
    lane, holder, action = MOVES[move]
    command = [sys.executable, "-c", VICTIMS, action]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as pool:
        for operations in itertools.count():
            box = prepare(ScratchProject(tmp_path / str(operations)), lane, holder)
            print(box.root, file=pool.stdin, flush=True)
            code = int(pool.stdout.readline())
            assert code in (0, -9)
            assert_recoverable(box)
            if code == 0:
                break
    assert operations >= 3


def prepare(box, lane, holder):
    box.write(".git/info/exclude", "")
    box.plan(f"{lane}/a.md")
    if holder:
        write_lease(box, HELD, holder, 60 if holder == "victim" else -1, origin="bugs/a.md")
    if lane == "blocked":
        box.write(".plans/logs/old.csv", "2026-01-01T00:00:00,a,entered-blocked,bugs,blocked\n")
    return box


def assert_recoverable(box):
    snapshot = Snapshot(box.project)
    [plan] = snapshot.plans()
    assert snapshot.text(plan).startswith(plan_text().rstrip())
    assert len(snapshot.leases) == len(list(box.plans.glob(".leases/*.json")))
    assert len(snapshot.events) == len(list(box.plans.glob("logs/*.csv")))
    # A lease that the victim was still entitled to stays its own; anyone can mend the rest.
    holding = snapshot.holding(plan)
    heir = Mover(box.project, "victim" if holding.owner == "victim" else "heir")
    if plan.lane == "in-progress":
        heir.give_back(heir.recover(plan.rel))
    elif plan.lane == "drafts":
        heir.promote(plan.rel, "bugs")
    elif plan.lane != "bugs":
        heir.move_as_person(plan.rel, heir.origin_lane(plan.rel))
    [choice] = Triage(Snapshot(box.project), agent_id=heir.agent_id).takeable()
    assert choice.plan.rel == "bugs/a.md"
    assert heir.take(choice.plan.rel) == HELD
