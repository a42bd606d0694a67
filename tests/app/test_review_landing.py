"""Marks, batches, messages, probes, conflicts and reverts, by keys."""

import os

from tests.app.deliveries import hand_in, passed
from tests.app.driver import SMALL, running
from tests.support.projects import wait_until
from tests.support.terminal import Terminal


def landed_files(repo):
    return repo.git("diff", "--name-only", "main", "dev").split()


async def test_the_queue_has_first_what_needs_most_care_and_says_why(repo):
    passed(repo, "plain", hand_in(repo, "plain", {"a.txt": "one\n"}, age=9))
    hand_in(repo, "sly", {"b.txt": "two\u202e\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("1 line, nothing stands out")
        queue = [row[:38].strip("│┃▌ ") for row in app.rows]
        assert queue.index("? Sly") + 2 == queue.index("✓ Plain")
        assert "hidden" in queue[queue.index("? Sly") + 1]


async def test_marked_plans_land_together_and_a_bad_one_is_left_out(repo):
    for age, slug in enumerate("dcba"):
        hand_in(repo, slug, {f"{slug}.txt": f"{slug}{slug}\n"}, "test ! -e b.txt", age=age)
    async with running(repo.project, SMALL) as app:
        await app.press("3")
        for slug in "abc":
            await app.see(f"feature/{slug}")
            await app.press("space")
        await app.see("3 marked", "approve 3")
        await app.press("a")
        await app.see("Approve 3 marked plans?")
        await app.press("y")
        await app.see("Completed 2 plans", "“B” was left out")
    assert landed_files(repo) == ["a.txt", "c.txt"]
    assert repo.lane("review-needed") == ["b.md", "d.md"]


async def test_a_batch_names_its_conflicts_before_it_is_approved_and_leaves_no_mark(repo):
    for age, (slug, file) in enumerate([("c", "c.txt"), ("b", "news.txt"), ("a", "news.txt")]):
        hand_in(repo, slug, {file: f"{slug}\n"}, age=age)
    async with running(repo.project, SMALL) as app:
        await app.press("3")
        await app.see("feature/a")
        await app.press("space", "space", "space", "a")
        await app.see("Approve 3 marked plans?", "will conflict  B (in news.txt)")
        assert sum("will conflict" in row for row in app.rows) == 1
        await app.press("y")
        await app.see("Completed 2 plans; 1 did not land")
        assert not any("marked" in row for row in app.rows)
    assert repo.lane("review-needed") == ["b.md"]


async def test_a_mark_does_not_pass_to_a_commit_that_was_not_shown(repo):
    hand_in(repo, "greet", {"a.txt": "seen\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("+seen")
        await app.press("space")
        await app.see("1 marked")
        await app.press("escape")
        await app.see("Queue")
        await app.press("space")
        await app.see("1 marked")
        repo.git("switch", "-q", "feature/greet")
        repo.write("a.txt", "unseen\n")
        repo.commit()
        repo.git("switch", "-q", "main")
        await app.press("a")
        await app.see("Approve 1 marked plan?")
        await app.press("y")
        await app.see("left out", "+unseen", "Queue")
    assert landed_files(repo) == []


async def test_one_key_marks_a_stack_and_no_other_plan(repo):
    hand_in(repo, "low", {"a.txt": "one\n"}, age=9)
    hand_in(repo, "high", {"b.txt": "two\n"}, depends_on="low")
    hand_in(repo, "apart", {"c.txt": "three\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("+one")
        await app.press("A", "a")
        await app.see("Approve 2 marked plans?")
        await app.press("y")
        await app.see("Completed 2 plans")
    assert landed_files(repo) == ["a.txt", "b.txt"]


async def test_the_message_is_shown_edited_and_squashed_and_the_landing_reverted(repo):
    hand_in(repo, "greet", {"a.txt": "one\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("Lands by fast-forward", "│ greet")
        await app.press("S")
        await app.see("Lands as this one commit")
        await app.press("m", *"!", "escape", "m", *" all", "ctrl+j", "ctrl+j", *"Why", "enter")
        await app.see("│ greet all", "│ Why")
        await app.press("a")
        await app.see("Nothing waits")
        assert repo.git("log", "-1", "--format=%B", "dev").startswith("greet all\n\nWhy\n\nAnchor-")
        await app.press("u")
        await app.see("Revert which?")
        await app.press("enter")
        await app.see("A new commit undoes")
        await app.press("y")
        await app.see("Reverted", "reverted once", "+one")
    assert landed_files(repo) == [] and repo.git("rev-list", "--count", "main..dev") == "2"


async def test_a_revert_from_the_board_names_what_has_landed_on_it(repo):
    hand_in(repo, "low", {"a.txt": "one\n"})
    hand_in(repo, "high", {"b.txt": "two\n"}, depends_on="low")
    repo.cli("review", "low", "high", "--approve")
    async with running(repo.project) as app:
        await app.see("Low")
        app.app.go_to_plan(app.app.live.board.snapshot.resolve("low"))
        await app.on("completed/low.md")
        await app.press("X")
        await app.see("high depends on it, and has landed")
        await app.press("y")
        await app.on("review-needed/low.md")
    assert landed_files(repo) == ["b.txt"]


async def test_a_probe_marks_the_hunk_that_no_check_notices(repo):
    code = "def greet(name):\n    return name.title()\n"
    hand_in(repo, "greet", {"app.py": code, "extra.py": "DEBUG = True\n"}, "grep -q title app.py")
    repo.cli("review", "greet", "--check")
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("✓ Verified")
        await app.press("R")
        await app.see("1 noticed, 1 unnoticed", "no check notices this", "1?+DEBUG")
        assert "2 +    return name.title()" in app.text


async def test_a_probe_can_be_stopped(repo, unconfined, tmp_path):
    slow = tmp_path / "slow"
    check = f"while test -e {slow}; do sleep 0.1; done; grep -q title app.py"
    hand_in(repo, "greet", {"app.py": "title = 1\n", "b.py": "b = 1\n"}, check)
    repo.cli("review", "greet", "--check")
    slow.touch()
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("✓ Verified")
        await app.press("R")
        await app.see("● greet: undoing")
        await app.press("R")
        await app.see("Probed", "2 not tried")


def test_a_conflict_is_resolved_in_a_shell_and_then_lands(repo):
    hand_in(repo, "first", {"app.py": "first = 1\n"})
    hand_in(repo, "second", {"app.py": "second = 2\n"})
    repo.cli("review", "first", "--approve")
    repo.cli("review", "second", "--approve", code=5)
    with Terminal(repo.root, env={**os.environ, "SHELL": "/bin/sh"}) as terminal:
        for keys, shown in [
            ("", "Second"),
            ("3", "Did not land"),
            ("t", "resolve it myself"),
            ("jj\r", "Resolve the conflicts in app.py"),
            ("echo 'both = 3' > app.py; exit\r", "resolved?"),
            ("y", "+both"),
        ]:
            terminal.type(keys)
            terminal.wait_for(shown)

        def has_landed():
            terminal.type("a")  # The first may come too soon after the page changed.
            terminal.read(0.3)
            return "second.md" in repo.lane("completed")

        wait_until(has_landed)
    assert repo.git("show", "dev:app.py") == "both = 3"
