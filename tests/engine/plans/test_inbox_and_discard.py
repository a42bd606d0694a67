import shlex
from pathlib import Path

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.plans.discard import Discarder, list_discarded
from anchor_tui.engine.plans.inbox import decide, escalate
from anchor_tui.engine.plans.moves import Mover, NotYours
from anchor_tui.engine.plans.needs import NewNeeds, needs
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.review.delivery import deliver, read_delivery, record_delivery
from anchor_tui.engine.supervisor.notify import notify


def find(box, slug):
    return take_snapshot(box.project).resolve(slug)


def card(box, slug):
    return Board(take_snapshot(box.project)).card(find(box, slug))


def test_a_question_is_listed_answered_and_returned_to_its_own_lane(box):
    box.plan("bugs/a.md")
    box.cli("work", "--slug", "a", "--agent-id", "bot")
    assert "--agent-id" in box.cli("plan", "escalate", "a", "Why?", code=2).stderr
    box.cli("plan", "escalate", "a", "--agent-id", "bot", "Red <!-- or\nTODO(blue)?")
    [item] = box.json("needs")["items"]
    assert (item["kind"], item["detail"]) == ("question", "Red <!-- or TODO(blue)?")
    assert "give the answer once" in box.cli("plan", "decide", "a", code=2).stderr
    assert box.json("plan", "decide", "a", "--answer", "Red\n## Goal\nx")["rel"] == "bugs/a.md"
    work = read_body((box.plans / "bugs/a.md").read_text())
    assert "Answer: Red" in work.decisions and "## Goal\nx" in work.decisions
    assert (work.goal, card(box, "a").problems) == ("It works.", [])
    (box.plans / "bugs/a.md").rename(box.plans / "ambiguous/a.md")
    assert "parked with no question" in box.cli("needs").stdout


def test_answering_a_runs_question_lets_the_next_run_pass_that_step(box):
    steps = (
        "| # | Task | Route to |\n|---|---|---|\n| 1 | Pick a port | human |\n| 2 | Sign | human |"
    )
    box.plan("bugs/a.md", steps=steps)
    box.write(".anchor/tui.yaml", "replay: answers")
    box.write("answers/a/unused.reply.md", "")
    box.commit()
    for asked, answer in (("step 1: Pick a port", "8080"), ("step 2: Sign", "Signed")):
        box.cli("work", "--slug", "a", "--run", code=5)
        assert find(box, "a").parked_for == f"A person is needed for {asked}"
        box.cli("plan", "decide", "a", answer)
    assert all(step.done for step in read_body((box.plans / "bugs/a.md").read_text()).steps)


@pytest.mark.parametrize(("answer", "cause"), [(" ", "empty"), ("x" * 5000, "over 3,900")])
def test_a_bad_answer_changes_nothing(box, answer, cause):
    before = box.plan("ambiguous/a.md").read_bytes()
    with pytest.raises(AnchorError, match=cause):
        decide(Mover(box.project, "me"), find(box, "a"), answer)
    assert (box.plans / "ambiguous/a.md").read_bytes() == before


def test_an_answer_never_closes_a_question_that_was_not_seen(box):
    box.plan("bugs/a.md")
    mover = Mover(box.project, "me")
    escalate(mover, find(box, "a"), "First?")
    seen = find(box, "a")
    decide(mover, seen, "Yes")
    escalate(mover, find(box, "a"), "Second?")
    with pytest.raises(AnchorError, match="asks something else"):
        decide(mover, seen, "No")


@pytest.mark.parametrize("suffix", [".md", ".local.md"])
def test_a_prerequisite_is_as_private_as_its_plan_and_holds_it(box, suffix):
    box.plan(f"blocked/a{suffix}", depends_on="none")
    assert box.json("plan", "unblock", "a", "Get keys")["rel"] == f"drafts/get-keys{suffix}"
    assert box.json("plan", "decide", "a", "After the keys")["deps_unmet"] == ["get-keys"]
    box.cli("next", code=1)


def test_a_private_plan_is_discarded_privately_and_restored_exactly(box):
    before = box.plan("bugs/a.local.md", b"# caf\xe9\r\n").read_bytes()
    box.cli("plan", "discard", "a", "--reason", "secret")
    assert not list(box.plans.rglob("*.md"))
    box.commit()
    assert ".discarded" not in box.git("ls-files")
    assert "a (from bugs): secret" in box.cli("plan", "discarded").stdout
    box.cli("check")
    box.cli("plan", "restore", "a")
    assert (box.plans / "bugs/a.local.md").read_bytes() == before
    box.cli("plan", "restore", "a", code=1)


@pytest.mark.parametrize("still_there", [False, True])
def test_only_a_later_plan_can_stand_in_for_a_discarded_one(box, still_there):
    old = box.plan("completed/2026-01-01-a.md")
    box.commit()
    if not still_there:
        old.unlink()
    box.plan("features/a.md")
    box.plan("features/b.md", depends_on="a")
    discarder = Discarder(box.project, "me")
    discarder.discard("features/a.md", "not wanted")
    assert card(box, "b").unmet == ["a"]
    assert card(box, "b").obstacle.startswith("discarded: a")
    box.cli("next", code=1)
    box.plan("features/a.md")
    with pytest.raises(AnchorError, match="now has that slug"):
        discarder.restore("a")
    discarder.move_as_person("features/a.md", "completed")
    assert card(box, "b").obstacle is None


def test_discarding_respects_holders_and_keeps_every_copy(box):
    discarder = Discarder(box.project, "me")
    box.plan("drafts/a.md", title="First")
    discarder.discard("drafts/a.md", "one")
    box.plan("bugs/a.md", title="Second")
    rel = Mover(box.project, "bot", run="r").take("bugs/a.md")
    with locked(box.project.run_lock("r")), pytest.raises(NotYours, match="run is live"):
        discarder.discard(rel, "two", force=True)
    discarder.discard(rel, "two")
    assert take_snapshot(box.project).leases == {}
    assert discarder.restore("a") == "bugs/a.md"
    assert find(box, "a").label == "Second"
    assert [found.reason for found in list_discarded(box.project)] == ["one"]


def test_an_outside_agent_follows_the_prompt_and_is_checked_against_the_diff(box):
    box.plan("features/it's.md", steps="| 1 | Go | a.py | `true` |")
    box.commit()
    prompt = box.cli("plan", "prompt", "it's").stdout
    assert "Change only: a.py" in prompt and "It works." in prompt
    lines = prompt.replace("\\\n", "").splitlines()
    claim, finish, _ = (shlex.split(s)[1:] for s in lines if s.startswith("anchor-tui "))
    tree = Path(box.cli(*claim).stdout.partition("WORKTREE=")[2].splitlines()[0])
    for name in ("a.py", "b.py", "c.py"):
        (tree / name).write_text("pass\n")
    box.git("-C", tree, "add", "a.py", "b.py")
    box.git("-C", tree, "commit", "-m", "Work")
    done = box.cli(*finish, "--file", tree / "a.py", cwd=tree)
    delivery = read_delivery(box.project, "it's")
    assert delivery.commit == box.git("-C", tree, "rev-parse", "HEAD")
    assert delivery.mismatches == (
        "declared but not changed: PATH",
        "changed but not declared: b.py",
        "left uncommitted: c.py",
    )
    assert "warning: left uncommitted" in done.stderr
    assert box.lane("review-needed") == ["it's.md"]
    assert "var/" not in box.git("status", "--porcelain")


def test_only_the_holder_delivers_and_a_missing_branch_is_said(box):
    box.plan("bugs/a.md")
    box.commit()
    Mover(box.project, "bot").take("bugs/a.md")
    with pytest.raises(NotYours):
        deliver(Mover(box.project, "me"), find(box, "a"), "Mine")
    assert read_delivery(box.project, "a") is None
    delivery = record_delivery(box.project, "a", "Done")
    assert delivery == read_delivery(box.project, "A")
    assert "no branch feature/a" in delivery.mismatches[0]
    box.write(box.records / "deliveries/a.json", "[]")
    with pytest.raises(AnchorError, match="not a delivery"):
        read_delivery(box.project, "a")


def test_each_kind_is_listed_and_each_arrival_is_told_once(box):
    for rel in ("review-needed/r", "in-progress/s", "blocked/b", "bugs/f", "bugs/q", "bugs/held"):
        box.plan(f"{rel}.md")
    mover = Mover(box.project, "me")
    arrivals = NewNeeds(needs(take_snapshot(box.project)))

    def news():
        snapshot = take_snapshot(box.project)
        return [need.plan.slug for need in arrivals.since_last_look(snapshot, needs(snapshot))]

    mover.take("bugs/held.md")
    mover.park("bugs/f.md", "blocked", "The run failed: red\nevidence")
    mover.park("bugs/q.md", "ambiguous", "Why?")
    assert (news(), news()) == (["f", "q"], [])
    mover.give_back("ambiguous/q.md")
    assert news() == []
    mover.park("bugs/q.md", "ambiguous", "And now?")
    assert news() == ["q"]
    listed = [f"{need.kind} {need.plan.slug}" for need in needs(take_snapshot(box.project))]
    assert listed == ["failed f", "question q", "stale s", "blocked b", "review r"]


def test_a_claim_seen_halfway_is_no_arrival(box):
    box.plan("in-progress/a.md")
    halfway = take_snapshot(box.project)
    present = needs(halfway)
    Mover(box.project, "bot").recover("in-progress/a.md")
    assert len(present) == 1
    assert NewNeeds([]).since_last_look(halfway, present) == []


async def test_the_notify_command_gets_text_as_text_and_no_key(box, monkeypatch):
    monkeypatch.setenv("ANCHOR_API_KEY", "a-long-secret")
    box.plan("bugs/a.md")
    question = "\"; touch x; $(touch x) `touch x` '?"
    escalate(Mover(box.project, "me"), find(box, "a"), question)
    arrived = needs(take_snapshot(box.project))
    await notify(box.project, 'printf %s "$ANCHOR_NEED_DETAIL$ANCHOR_API_KEY" > said', arrived)
    assert (box.root / "said").read_text() == question
    assert not (box.root / "x").exists()
    with pytest.raises(AnchorError, match="exit code 3: oops"):
        await notify(box.project, "echo oops; exit 3", arrived)


@pytest.mark.parametrize(
    ("note", "kind", "subject", "step"),
    [
        ("It went wrong: step 1: red [failed-run]", "failed-run", "step 1: red", ""),
        ("Over to you, 2a: Sign it [person-step 2a]", "person-step", "Sign it", "2a"),
        ("Waits for: the keys", "", "Waits for: the keys", ""),
        # As version 0.1.0 wrote them:
        ("The run failed: step 1: red", "failed-run", "step 1: red", ""),
        (
            "A person is needed for step 2: Sign it (answer under `## Decisions` with more)",
            *("person-step", "Sign it", "2"),
        ),
    ],
)
def test_a_notes_tag_decides_its_kind_whatever_its_words(box, note, kind, subject, step):
    box.plan("bugs/a.md")
    rel = Mover(box.project, "me").park("bugs/a.md", "blocked", note)
    found = take_snapshot(box.project).plan(rel).park_note
    assert (found.kind, found.subject, found.step) == (kind, subject, step)
