"""`review` and `merges` as people and scripts call them."""

import os
import random
import subprocess

import pytest

from anchor_tui.engine.review.evidence import diff_text
from anchor_tui.engine.review.pending import pending_merges
from tests.support.desk import FIXED
from tests.support.rig import CHECK, FIX


def test_evidence_is_for_one_commit_and_approval_for_the_one_delivered(desk):
    reply = FIX + "## Deferred / concerns\n- Left floats alone\n"
    desk.serve(reply, "Too terse.\nVerdict: REVISE", critic=True, prices={"input": 1, "output": 2})
    commit = desk.run()["commit"]
    [shown] = desk.box.json("review")
    assert shown["verified"] and shown["unchecked"] == ["It holds."]
    assert shown["checks"] == [{"command": CHECK, "result": "passed", "commit": commit}]
    assert shown["critic"] == {
        "is_author": True,
        "verdict": "REVISE",
        "text": "Too terse.\nVerdict: REVISE",
        "commit": commit,
    }
    assert shown["decisions"] == ["Left floats alone"]
    spend = shown["spend"]
    cost = (spend["prompt_tokens"] + 2 * spend["completion_tokens"]) / 1e6
    assert spend["calls"] == 3 and spend["cost"] == pytest.approx(cost) and cost > 0
    assert desk.box.json("review", "fix", "--approve", code=2)["outcome"] == "confirmation-needed"

    later = desk.commit_on("feature/fix", {"other.py": "KEEP = 2\n"})
    evidence = desk.evidence()
    assert not evidence.verified and evidence.outside_scope == ("other.py",)
    text = desk.box.cli("review", "fix", "--diff").stdout
    assert "unchecked" in text and "not the commit shown" in text and "+KEEP = 2" in text
    assert later[:10] in desk.box.cli("review", "fix", "--approve", "--yes", code=2).stderr
    desk.box.cli("review", "fix", "--approve", "--yes", "--commit", later[:10])
    assert desk.tip() == later


def test_a_branch_made_by_hand_is_unchecked_and_the_critic_can_be_asked(desk):
    desk.box.plan("bugs/fix.md", steps="1. Fix it")
    commit = desk.hand_in({"calc.py": FIXED, "tests/test_é.py": "\x1b[2Jpass\n"})
    evidence = desk.evidence()
    assert (evidence.verified, evidence.unchecked) == (False, ("step 1: Fix it", "It holds."))
    assert evidence.flagged == ("tests/test_é.py",)
    assert "calc.py" not in diff_text(desk.project, evidence, "tests/test_é.py")
    assert "\x1b" not in desk.box.cli("review", "fix", "--diff").stdout
    server = desk.serve("Verdict: ESCALATE", critic=True)
    assert desk.box.json("review", "fix", "--critic")["verdict"] == "ESCALATE"
    assert "+    return a + b" in server.requests[0].prompt
    assert desk.evidence().critic.commit == commit


def test_one_unreadable_plan_does_not_hide_the_queue(desk):
    desk.hand_in()
    desk.box.plan("review-needed/bad.md", "# café".encode("cp1252"))
    listing = desk.box.cli("review").stdout
    assert "not UTF-8" in listing and "unchecked" in listing


@pytest.mark.parametrize("flags", ["--approve", "fix --promote", "fix --push", "fix --approve"])
def test_a_call_that_makes_no_sense_changes_nothing(desk, flags):
    desk.box.cli("review", *flags.split(), code=2)
    assert desk.status() == []


@pytest.fixture
def origin(desk, tmp_path):
    desk.box.git("init", "-q", "--bare", tmp_path / "origin")
    desk.box.git("remote", "add", "origin", tmp_path / "origin")
    desk.box.git("push", "-q", "origin", "main", "dev")
    return lambda branch: desk.box.git("ls-remote", "origin", branch)[:40]


@pytest.mark.parametrize("flags", [[], ["--push"]])
def test_nothing_is_pushed_unasked(desk, origin, flags):
    commit = desk.hand_in()
    desk.box.cli("review", "fix", "--approve", *flags)
    assert (origin("dev"), origin("feature/fix")) == (commit if flags else desk.base, "")


@pytest.mark.parametrize("name", ["a.md", "a.local.md"])
def test_a_pull_request_carries_the_evidence_but_no_private_words(desk, origin, name):
    desk.plan(rel=f"bugs/{name}", title="Secret title", check="true secret-check")
    commit = desk.hand_in(name=name)
    script = '#!/bin/sh\n{ echo "$@"; cat; } > "$0.said"\necho https://example.test/pull/1\n'
    gh = desk.box.write("../bin/gh", script)
    gh.chmod(0o755)
    env = {"PATH": f"{gh.parent}:{os.environ['PATH']}"}
    assert desk.box.json("review", "a", "--pr", env=env) == {"url": "https://example.test/pull/1"}
    said = gh.with_suffix(".said").read_text()
    head = said.split()[3].removeprefix("--head=")
    assert said.startswith("pr create --base=dev --head=feature/") and commit[:10] in said
    assert ("ecret" in said) == ("feature/a " in said) == (head == "feature/a") == (name == "a.md")
    assert (origin(head), desk.find("a").lane) == (commit, "review-needed")


def test_merges_gives_the_contracts_rows_in_its_order(desk):
    box = desk.box
    assert box.cli("merges", "--brief", "--exit-code").stdout == "handoff: nothing to merge\n"
    desk.commit_on("dev", {"a": "1"})
    desk.commit_on("spike", {"b": "1"})
    desk.commit_on("spike", {"b": "2"})
    desk.commit_on("feature/old", {"c": "1"})
    box.plan("completed/2026-01-01-old.md", "# Old\n## Handoff\nHold for testing.\n")
    box.cli("worktree", "ensure", "--agent-id", "me", "--slug", "old")
    place = box.write("var/worktrees/me/draft", "x").parent
    old, spike, dev = box.json("merges", "--exit-code", code=1)
    assert old == {
        "branch": "feature/old",
        "target": "dev",
        "ahead": 1,
        "plan_slug": "old",
        "completed_plan": True,
        "worktree": str(place),
        "dirty": True,
        "plan_lane": "completed",
        "held": True,
        "stale_registry": False,
    }
    assert (spike["ahead"], spike["plan_slug"], dev["target"]) == (2, None, "main")
    box.git("worktree", "remove", "--force", place)
    assert box.json("merges")[0]["stale_registry"]
    assert box.json("merges", "--no-worktrees")[0]["worktree"] is None


def test_commits_are_counted_as_git_counts_them(desk):
    chance, stream = random.Random(1), ""
    for mark in range(1, 41):
        parents = [f":{chance.randrange(1, mark)}" if mark > 1 else desk.base for _ in "ab"]
        stream += f"commit refs/heads/b{mark}\nmark :{mark}\ncommitter A <a@b> {mark} +0000\n"
        stream += f"data 0\nfrom {parents[0]}\n" + f"merge {parents[1]}\n" * (mark % 3 == 0)
    subprocess.run(["git", "fast-import", "--quiet"], input=stream.encode(), cwd=desk.box.root)
    desk.box.git("branch", "-f", "dev", "b9")
    rows = pending_merges(desk.project)
    assert len(rows) > 30
    for row in rows:
        assert row.ahead == int(desk.box.git("rev-list", "--count", f"{row.target}..{row.branch}"))


def test_a_rename_reads_as_one_and_a_stray_byte_is_named(desk):
    desk.hand_in({"calc.py": FIXED})
    desk.box.git("switch", "-q", "feature/fix")
    desk.box.git("mv", "other.py", "kept.py")
    desk.box.git("add", desk.box.write("old.txt", b"caf\xe9\n"))
    desk.box.git("commit", "-qm", "By hand")
    text = diff_text(desk.project, desk.evidence())
    assert "rename to kept.py" in text and "+caf\\xe9" in text
