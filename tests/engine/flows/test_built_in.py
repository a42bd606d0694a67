"""The built-in drawings against what the engine really does."""

import contextlib
import itertools
import shlex
import subprocess
import sys

import pytest

from anchor_tui.cli.main import main
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.flows import model
from anchor_tui.engine.journal import status
from anchor_tui.engine.journal.reader import JournalReader, latest_runs
from anchor_tui.engine.journal.trace import timeline
from anchor_tui.engine.plans import inbox, lanes
from anchor_tui.engine.plans.discard import Discarder
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review import approval, decisions, merge_queue
from anchor_tui.engine.review.needs_work import needs_work
from anchor_tui.engine.review.revert import revert
from tests.support.rig import CHECK, FIX, WRONG


def drawn(flow):
    return {(step.code, link.condition, link.target) for step in flow.steps for link in step.links}


def placed(box, lane, slug="x", holder=None, **parts):
    """A plan in progress is the operator's, unless another holder is named."""
    if lane == lanes.IN_PROGRESS:
        box.plan(rel := f"features/{slug}.md", **parts)
        Mover(box.project, holder or operator_id()).take(rel)
    else:
        box.plan(f"{lane}/{slug}.md", **parts)
    return take_snapshot(box.project).plan(f"{lane}/{slug}.md")


def test_the_lifecycle_has_exactly_the_moves_that_the_engine_makes(box):
    box.commit()
    project, me = box.project, Discarder(box.project, operator_id())
    chosen = {"promote": me.promote, "park": me.park, "return": me.give_back}
    fixed = {
        "claim": lambda plan: me.take(plan.rel),
        "deliver": lambda plan: me.complete(plan.rel),
        "decide": lambda plan: inbox.decide(me, plan, "yes"),
        "approve": lambda plan: approval.approve(project, plan, None, True).rel,
        "send back": lambda plan: needs_work(project, plan, "again"),
        "defer": lambda plan: decisions.defer(project, plan, "later"),
        "complete by synthesis": lambda plan: merge_queue.complete(
            project, plan.rel, lanes.SUPERSEDE
        ),
    }
    slugs, made = map("p{}".format, itertools.count()), set()

    def attempt(name, source, move, *arguments):
        with contextlib.suppress(AnchorError):
            made.add((source, name, lanes.split_rel(move(*arguments))[0]))

    for source in lanes.LANES:
        for (name, move), target in itertools.product(chosen.items(), lanes.LANES):
            attempt(name, source, move, placed(box, source, next(slugs)).rel, target)
        for (name, move), home in itertools.product(fixed.items(), lanes.READY):
            plan = placed(box, home, next(slugs))
            rel = plan.rel if source == home else me.move_as_person(plan.rel, source)
            attempt(name, source, move, take_snapshot(project).plan(rel))
        gone = me.discard(placed(box, source, next(slugs)).rel, "no")
        made.add((source, "discard", lanes.DISCARDED))
        attempt("restore", lanes.DISCARDED, me.restore, gone.slug)
    box.git("switch", "-qc", "feature/landed")
    box.write("work.txt", "")
    box.git("add", "work.txt")
    box.git("commit", "-qm", "Work")
    box.git("switch", "-q", "main")
    approval.approve(project, placed(box, lanes.REVIEW, "landed"), box.git("rev-parse", "@{-1}"))
    back = revert(project, take_snapshot(project).resolve("landed"))
    made.add((lanes.COMPLETED, "revert", lanes.split_rel(back.rel)[0]))
    assert {way for way in made if way[0] != way[2]} == drawn(model.lifecycle_flow())


def phase_changes(rig):
    events = JournalReader(rig.project, latest_runs(rig.project)["fix"]).read()
    path = [*(stretch.phase for stretch in timeline(events)), events[-1].state]
    return {pair for pair in itertools.pairwise(path) if pair[0] != pair[1]}


@pytest.mark.parametrize(
    ("replies", "check", "code", "path"),
    [
        ([WRONG, FIX, "ACCEPT"], CHECK, 0, "plan execute verify execute verify review passed"),
        ([FIX, "ACCEPT"], None, 0, "plan execute review passed"),
        ([WRONG, WRONG], CHECK, 5, "plan execute verify execute verify failed"),
    ],
    ids=["retried", "unchecked", "failed"],
)
def test_real_runs_keep_to_the_drawing(rig, replies, check, code, path):
    rig.plan(check=check)
    rig.serve(*replies, critic=True)
    rig.run(code=code)
    links = {(source, target) for source, _, target in drawn(model.run_flow())}
    assert set(itertools.pairwise(path.split())) == phase_changes(rig) <= links
    assert "does not allow" not in rig.log


def test_a_rerun_with_nothing_left_to_do_goes_straight_to_review(rig):
    rig.plan(check=None)
    rig.serve(FIX, "ACCEPT", "ACCEPT", critic=True)
    Mover(rig.project, "me").move_as_person(rig.run()["rel"], lanes.BUGS)
    rig.run()
    assert phase_changes(rig) == {("plan", "review"), ("review", "passed")}
    assert "does not allow" not in rig.log


def test_a_change_that_the_table_lacks_is_noted_and_the_run_goes_on(rig, monkeypatch):
    monkeypatch.delitem(status.PHASE_CHANGES["execute"], "verify")
    rig.serve(FIX)
    rig.run()
    assert "went from execute to verify" in rig.log
    assert ("execute", "verify") not in {(a, b) for a, _, b in drawn(model.run_flow())}


@pytest.mark.parametrize("lane", [*lanes.LANES[:2], *lanes.LANES[3:5], *lanes.LANES[6:]])
def test_each_command_that_is_offered_does_what_it_says(box, flow, lane):
    box.commit()
    placed(box, lane, "it's")
    for number, offer in enumerate(flow("next", "it's", "--json")["next"]):
        if offer["action"] not in ("run", "revise"):  # they need a model
            placed(box, lane, slug := f"it's{number}")
            command = flow("next", slug, "--json")["next"][number]["command"]
            assert main(shlex.split(command.replace("TITLE", f"t{number}"))[1:]) == 0, command
            now = [lanes.split_rel(rel)[0] for rel in take_snapshot(box.project).rels(slug)]
            assert (now or [lanes.DISCARDED]) == [offer["lane"] or lane]


def refusals(flow, *arguments):
    found = flow("next", *arguments, "--json")["refused"]
    return {offer["action"]: offer["refusal"] for offer in found}


def test_what_would_be_refused_is_explained_and_nothing_changes(box, flow):
    placed(box, "features", "waits", depends_on="schema")
    placed(box, "in-progress", "held", holder="ada")
    before = sorted(box.plans.rglob("*"))
    assert refusals(flow, "waits") == dict.fromkeys(("run", "claim"), "deps UNMET: schema")
    assert flow("next", "held", "--json")["next"][0]["action"] == "unblock"
    assert set(refusals(flow, "held").values()) == {"lease held by ada"}
    assert refusals(flow, "held", "--agent-id", "ada") == {}
    assert sorted(box.plans.rglob("*")) == before


def test_a_stale_plan_can_be_recovered_but_not_delivered(box, flow):
    box.plan("in-progress/x.md")
    assert "Ctrl+P  Recover" in flow("next", "x")
    assert set(refusals(flow, "x")) == {"deliver", "escalate"}


def test_keys_come_without_textual(box):
    box.plan("review-needed/x.md")
    script = "import sys; from anchor_tui.cli.main import main; main(['flow', 'next', 'x']); "
    script += "sys.exit('textual' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=box.root, text=True)
    assert "v a     Approve" in printed
