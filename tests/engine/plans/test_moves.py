import json
import os
import shutil
import time

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans import leases, moves
from anchor_tui.engine.plans.edit import add_note
from anchor_tui.engine.plans.model import MoveNote
from anchor_tui.engine.plans.moves import Mover, NotYours
from anchor_tui.engine.plans.parse import read_header
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.plans.triage import LostRace
from tests.support.projects import plan_text
from tests.support.trees import contents, write_lease

HELD = "in-progress/a.md"


@pytest.fixture
def owner(box):
    box.plan("bugs/a.md")
    mover = Mover(box.project, "owner")
    mover.take("bugs/a.md")
    return mover


def holding(box):
    snapshot = Snapshot(box.project)
    return snapshot.holding(snapshot.resolve("a"))


def test_a_claim_renames_and_leaves_one_lease_and_one_event(box):
    before = box.plan("bugs/a.md", age=500).stat()
    assert Mover(box.project, "mid-1", ttl=60).take("bugs/a.md") == HELD
    after = (box.plans / HELD).stat()
    assert (after.st_ino, after.st_mtime) == (before.st_ino, before.st_mtime)
    [file] = (box.plans / ".leases").iterdir()
    lease = json.loads(file.read_text())
    assert file.name == "in-progress__a.md.json"
    assert file.read_text() == json.dumps(lease, indent=2) + "\n"
    assert list(lease) == ["plan", "agent_id", "claimed_at", "expires_at", "origin"]
    assert lease["expires_at"] - lease["claimed_at"] == pytest.approx(60)
    [event] = (box.plans / "logs").iterdir()
    assert event.read_text().endswith("+00:00,a,entered-in-progress,bugs,in-progress\n")


def test_a_private_plan_leaves_nothing_for_git_to_see(box):
    box.commit()
    box.plan("bugs/a.local.md")
    Mover(box.project, "me").take("bugs/a.local.md")
    assert box.git("status", "--porcelain") == ""


STRANGERS_ACTIONS = {
    "resume": lambda mover: mover.take(HELD),
    "renew": lambda mover: mover.renew(HELD),
    "complete": lambda mover: mover.complete(HELD),
    "park": lambda mover: mover.park(HELD, "blocked"),
    "return": lambda mover: mover.give_back(HELD),
}


@pytest.mark.parametrize("action", STRANGERS_ACTIONS)
@pytest.mark.parametrize("lease", ["live", "expired", "missing"])
def test_only_the_holder_acts_on_a_plan(box, owner, action, lease):
    if lease == "expired":
        write_lease(box, HELD, "owner", seconds_left=-1)
    elif lease == "missing":
        owner.release(HELD)
    before = contents(box.plans)
    with pytest.raises(NotYours):
        STRANGERS_ACTIONS[action](Mover(box.project, "stranger"))
    assert contents(box.plans) == before


def test_a_live_lease_is_released_or_moved_only_by_force(box, owner):
    stranger = Mover(box.project, "stranger")
    for act in (
        stranger.release,
        stranger.recover,
        lambda rel: stranger.move_as_person(rel, "bugs"),
    ):
        with pytest.raises(NotYours, match="held by owner"):
            act(HELD)
    assert stranger.release(HELD, force=True)


def test_after_recovery_the_old_owner_cannot_finish(box, owner):
    write_lease(box, HELD, "owner", seconds_left=-1)
    assert holding(box).stale == "expired"
    Mover(box.project, "new").recover(HELD)
    assert (holding(box).owner, holding(box).stale) == ("new", None)
    with pytest.raises(NotYours):
        owner.complete(HELD)


def test_a_run_holds_its_plan_exactly_as_long_as_it_lives(box):
    box.plan("bugs/a.md")
    with locked(box.project.run_lock("r1")):
        Mover(box.project, "same", run="r1").take("bugs/a.md")
        with pytest.raises(NotYours, match="live"):
            Mover(box.project, "same", run="r2").take(HELD)
    assert holding(box).stale == "run ended"
    Mover(box.project, "other").take(HELD)
    assert (holding(box).owner, holding(box).stale) == ("other", None)


def test_renewing_keeps_the_claim_time_and_origin(box, owner):
    before = holding(box).lease
    owner.renew(HELD)
    after = holding(box).lease
    assert after.expires_at > before.expires_at
    assert (after.claimed_at, after.origin) == (before.claimed_at, "bugs/a.md")


def test_no_move_replaces_a_file(box, owner):
    for lane in ("blocked", "review-needed", "bugs"):
        box.plan(f"{lane}/a.md", title=lane)
    before = contents(box.plans)
    for action in ("park", "complete", "return"):
        with pytest.raises(AnchorError, match="already exists"):
            STRANGERS_ACTIONS[action](owner)
    with pytest.raises(LostRace):
        Mover(box.project, "other").take("bugs/a.md")
    assert contents(box.plans) == before


@pytest.mark.parametrize("detour", ["park", "release"])
def test_a_bug_that_another_tool_claimed_goes_back_to_bugs(box, detour):
    box.plan(HELD)
    write_lease(box, HELD, "me", origin="bugs/a.md")
    me = Mover(box.project, "me")
    if detour == "release":
        me.release(HELD)
        me.recover(HELD)
    assert me.give_back(me.park(HELD, "blocked")) == "bugs/a.md"


def test_other_pickers_are_kept_off_a_returned_plan_until_its_lease_is_gone(
    box, owner, monkeypatch
):
    seen = []
    monkeypatch.setattr(moves, "log_move", lambda *_: seen.extend(leases.read_leases(box.project)))
    owner.give_back(HELD)
    assert sorted(seen) == ["bugs/a.md", HELD]
    assert leases.read_leases(box.project) == {}


@pytest.mark.parametrize(
    "junk", ["", "{", "[]", '{"agent_id": "x", "claimed_at": 1, "expires_at": NaN}']
)
@pytest.mark.parametrize("rel", ["bugs/a.md", HELD])
def test_an_unparseable_lease_blocks_nothing(box, junk, rel, monkeypatch):
    monkeypatch.setattr(moves, "_SETTLE_SECONDS", 0)
    box.plan(rel)
    write_lease(box, rel, "x").write_text(junk)
    me = Mover(box.project, "me")
    (me.recover if rel == HELD else me.take)(rel)
    assert holding(box).owner == "me"


def test_a_lease_on_a_ready_plan_holds_it_briefly_and_then_heals(box):
    box.plan("bugs/a.md")
    file = write_lease(box, "bugs/a.md", "dead")
    with pytest.raises(LostRace, match="held by dead"):
        Mover(box.project, "me").take("bugs/a.md")
    os.utime(file, (time.time() - leases.READY_GRACE - 1,) * 2)
    assert holding(box).owner is None
    assert Mover(box.project, "me").take("bugs/a.md") == HELD


def test_recovery_waits_for_a_lease_that_another_tool_is_rewriting(box, monkeypatch):
    box.plan(HELD)
    monkeypatch.setattr(time, "sleep", lambda _: write_lease(box, HELD, "live"))
    with pytest.raises(NotYours):
        Mover(box.project, "me").recover(HELD)


def test_a_claim_that_was_killed_halfway_keeps_its_origin(box):
    box.plan(HELD)
    write_lease(box, "bugs/a.md", "dead")
    assert holding(box).stale == "orphaned"
    me = Mover(box.project, "me")
    assert me.give_back(me.recover(HELD)) == "bugs/a.md"
    assert leases.read_leases(box.project) == {}


def test_a_file_in_the_place_of_a_folder_is_an_error_and_no_lost_race(box):
    box.plan("bugs/a.md")
    box.write(".plans/.leases", "")
    with pytest.raises(NotADirectoryError, match=r"\.leases"):
        Mover(box.project, "me").take("bugs/a.md")
    assert box.lane("bugs") == ["a.md"]


def test_an_unwritable_log_does_not_leave_a_move_half_done(box, owner):
    shutil.rmtree(box.plans / "logs")
    box.write(".plans/logs", "")
    assert owner.complete(HELD) == "review-needed/a.md"
    assert leases.read_leases(box.project) == {}


def test_a_tree_that_has_gone_is_not_made_again(box, owner):
    shutil.rmtree(box.plans)
    for act in (owner.renew, owner.release):
        with pytest.raises(AnchorError):
            act(HELD)
    assert not box.plans.exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ending", ["", "\n## Progress\n- begun  \n\n## Risks\nNone é"])
def test_a_note_keeps_every_other_byte(box, encoding, line_end, ending):
    text = plan_text(custom="é <!-- kept -->") + ending
    before = text.replace("\n", line_end).encode(encoding)
    file = box.plan("bugs/a.md", before)
    file.chmod(0o666)
    header = read_header(str(file), "a.md")
    Mover(box.project, "me").park("bugs/a.md", "blocked", "why\n- **Assignee:** bob\n```\n## Goal")
    file = box.plans / "blocked/a.md"
    after = file.read_bytes()
    kept = next((i for i, byte in enumerate(before) if after[i] != byte), len(before))
    assert after.endswith(before[kept:])
    assert "moved this to blocked: why" in after.decode(encoding).partition("## Risks")[0]
    assert read_header(str(file), "a.md") == header._replace(last_note=MoveNote("blocked", "why"))
    assert file.stat().st_mode & 0o777 == 0o666


def test_an_edit_made_while_a_note_is_added_survives(box, monkeypatch):
    file = box.plan("blocked/a.md")
    monkeypatch.setattr(time, "strftime", lambda _: file.write_text("saved by an editor"))
    with pytest.raises(AnchorError, match="being edited"):
        add_note(str(file), "a note")
    assert file.read_text() == "saved by an editor"
