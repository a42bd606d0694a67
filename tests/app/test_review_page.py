"""After a deliberate change of looks: pytest tests/app/test_review_page.py --snapshot-update"""

import os

import pytest

from anchor_tui.app import keyboard
from anchor_tui.app.screens import review
from tests.app.deliveries import critic_said, hand_in, passed
from tests.app.driver import LARGE, SMALL, Driver, make_app, running
from tests.support.projects import wait_until
from tests.support.server import ModelServer
from tests.support.terminal import Terminal


async def test_v_opens_that_cards_review_and_no_other(repo):
    hand_in(repo, "first", {"a.txt": "one\n"}, age=9)
    hand_in(repo, "second", {"b.txt": "two\n"})
    async with running(repo.project, SMALL) as app:
        await app.see("↑ 2 unmerged")
        await app.press("j")
        await app.on("review-needed/second.md")
        await app.press("v")
        await app.see("? Unchecked", "has not run on this commit", "+two")
        await app.press("a")
        await app.see("Completed “", "a.txt  +1")
    assert repo.lane("review-needed") == ["first.md"]
    assert repo.git("diff", "--name-only", "main", "dev") == "b.txt"


async def test_a_key_meant_for_the_last_plan_does_not_approve_the_next(repo, monkeypatch):
    monkeypatch.setattr(review, "_REACTION_SECONDS", 60)
    hand_in(repo, "first", {"a.txt": "one\n"}, age=9)
    hand_in(repo, "second", {"b.txt": "two\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("+one")
        await app.press("a")
        await app.see("+two")
        await app.press("a")
        await app.see("just changed")
    assert repo.lane("review-needed") == ["second.md"]


async def test_approval_is_of_the_commit_shown(repo):
    hand_in(repo, "greet", {"a.txt": "seen\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("+seen")
        repo.git("switch", "-q", "feature/greet")
        repo.write("a.txt", "unseen\n")
        repo.commit()
        repo.git("switch", "-q", "main")
        await app.press("a")
        await app.see("review it again", "+unseen")
    assert repo.git("diff", "main", "dev") == "" and repo.lane("review-needed") == ["greet.md"]


async def test_the_diff_follows_a_reset_of_the_trunk(repo):
    hand_in(repo, "greet", {"a.txt": "one\n"})
    repo.git("branch", "--force", "dev", "feature/greet")
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("0 files")
        assert "] file" not in app.text
        repo.git("branch", "--force", "dev", "main")
        app.app.live.look_at_branches()
        await app.see("+one", "] file")


async def test_an_objection_is_confirmed_and_then_the_work_is_promoted(repo):
    hand_in(repo, "greet", {"a.txt": "one\n"})
    with ModelServer(["Too terse.\nVerdict: REVISE"]) as server:
        repo.write(".anchor/endpoints.yaml", server.registry(tier="reasoner"))
        async with running(repo.project, SMALL) as app:
            await app.press("3")
            await app.see("Not asked yet")
            await app.press("c")
            await app.see("Critic: REVISE", "Too terse.")
            await app.press("a")
            await app.see("the critic said REVISE")
            await app.press("enter", "escape")
            assert repo.lane("review-needed") == ["greet.md"]
            await app.press("a")
            await app.see("the critic said REVISE")
            await app.press("y")
            await app.see("Nothing waits for a review", "dev → main: 1 commit")
            await app.press("P")
            await app.see("Merge 1 commit of dev into main?")
            await app.press("y")
            await app.see("Promoted")
            await app.until(lambda: "unmerged" not in app.rows[0])
    assert (repo.root / "a.txt").read_text() == "one\n"


async def test_promoting_past_a_waiting_plan_is_one_question(repo):
    repo.git("branch", "-f", "dev", hand_in(repo, "landed", {"a.txt": "one\n"}))
    (repo.plans / "review-needed/landed.md").unlink()
    hand_in(repo, "waiting", {"b.txt": "two\n"})
    async with running(repo.project, SMALL) as app:
        await app.press("3", "P")
        await app.see("Merge 1 commit of dev into main?", "1 plan still to review")
        await app.press("y")
        await app.see("Promoted")


async def test_keys_answer_during_a_landing_and_a_red_check_waits_for_its_reviewer(
    repo, unconfined, tmp_path, monkeypatch
):
    monkeypatch.setattr(keyboard, "_TYPING_PAUSE_SECONDS", 60)
    gate = tmp_path / "gate"
    wait = f"until test -e {gate}; do sleep 0.02; done; echo 'no' 'good'; false"
    hand_in(repo, "slow", {"a.txt": "one\n"}, wait, age=9)
    hand_in(repo, "other", {"b.txt": "two\n"})
    async with running(repo.project) as app:
        try:
            await app.press("3")
            await app.see("+one")
            await app.press("a")
            await app.see("● slow: $ until")
            await app.press("n")
            await app.see("slow is busy")
            await app.press("enter", "q")  # Enter ends the notes that were not asked for.
            await app.see("Still busy with slow")
            await app.press("escape", "j")
            await app.see("+two")
        finally:
            gate.touch()
        await app.see("” did not land")
        await app.press("k")
        await app.see("✗ Did not land", "│ no good")
        await app.press("t")
        await app.see("synthesis plan")
        await app.press("j", "enter")
        await app.see("Drafted", "+two")
        await app.press("d")
        await app.see("What blocks it?")
        await app.answer("Legal")
        await app.see("Nothing waits")
    assert repo.lane("blocked") == ["other.md", "slow.md"]
    assert repo.lane("drafts") == ["combine-slow.md"] and repo.git("diff", "main", "dev") == ""


def test_quitting_lets_a_landing_finish(repo, unconfined, tmp_path):
    gate = tmp_path / "gate"
    hand_in(repo, "slow", {"a.txt": "one\n"}, f"until test -e {gate}; do sleep 0.02; done")
    with Terminal(repo.root) as terminal:
        try:
            for keys, shown in [("", "Slow"), ("3", "+one"), ("a", "$ until"), ("q", "Still busy")]:
                terminal.type(keys)
                terminal.wait_for(shown)
            terminal.type("y")
            wait_until(lambda: terminal.read(0.02) and b"\x1b[?1049l" in terminal.received)
        finally:
            gate.touch()
        assert terminal.wait_for_exit() == 0
    assert repo.lane("completed") == ["slow.md"] and b"Traceback" not in terminal.received


async def test_a_pull_request_is_asked_about_before_anything_is_pushed(repo, tmp_path, monkeypatch):
    tip = hand_in(repo, "greet", {"a.txt": "one\n"})
    repo.git("init", "-q", "--bare", str(tmp_path / "origin"))
    repo.git("remote", "add", "origin", str(tmp_path / "origin"))
    repo.git("push", "origin", "main")
    gh = repo.write("var/bin/gh", "#!/bin/sh\ncat >/dev/null; echo https://example.test/pull/7\n")
    gh.chmod(0o755)
    monkeypatch.setenv("PATH", f"{gh.parent}:{os.environ['PATH']}")
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("+one")
        await app.press("o")
        await app.see("Push feature/greet to origin")
        assert tip not in repo.git("ls-remote", "origin")
        await app.press("y")
        await app.see("example.test/pull/7")
    assert tip in repo.git("ls-remote", "origin")


async def test_all_of_a_diff_can_be_read(repo):
    odd = b"\x1b[2J[/]\r\nif admin\xe2\x80\xae:\n" + b"x" * 200 + b"END\n"
    hand_in(repo, "odd", {"a.txt": "line\n" * 500, "b.txt": odd})
    async with running(repo.project, SMALL) as app:
        await app.press("3")
        await app.see("hidden characters")
        await app.press("right_square_bracket", "right_square_bracket")
        await app.see("File 2 of 2", "+^[[2J[/]^M", "if admin<U+202E>:", "xEND")
        await app.press("left_square_bracket")
        await app.see("File 1 of 2", "a.txt  +500")
        await app.press("ctrl+f", "z")
        await app.until(lambda: "Queue" not in app.text and " 30 +line" in app.text)
        await app.press("left_square_bracket", "left_square_bracket")
        await app.see("Concerns")


async def test_with_no_repository_it_says_so_and_approves_nothing(box):
    box.plan("review-needed/loose.md")
    async with running(box.project, SMALL) as app:
        await app.press("3")
        await app.see("cannot be read", "git")
        await app.press("a")
        await app.see("nothing to decide on")


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "160x45"])
@pytest.mark.parametrize(
    "turns",
    [[("j", "✓ Verified")], [("T", "REVISE"), ("right_square_bracket", "File 1")]],
    ids=["verified", "light-diff"],
)
def test_looks(repo, snap_compare, size, turns):
    polite = {"app.py": 'def greet(name):\n    return f"Hello, {name}"\n'}
    tip = hand_in(repo, "greet", polite, title="Greet by name", age=9)
    passed(repo, "greet", tip)
    critic_said(repo, "greet", "ACCEPT", tip)
    files = {"admin.py": f"if admin:  # \u202e {'and so on ' * 14}\n", "app.py": ""}
    critic_said(repo, "admin", "REVISE", hand_in(repo, "admin", files, title="Let admins in"))

    async def drive(pilot):
        app = Driver(pilot)
        await app.see("2 unmerged", "? unchecked")
        await app.press("3")
        await app.see("hidden characters", "An empty name")
        for key, shown in turns:
            await app.press(key)
            await app.see(shown)

    assert snap_compare(make_app(repo.project), terminal_size=size, run_before=drive)
