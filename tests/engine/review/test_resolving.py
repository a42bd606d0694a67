"""A conflict that a person resolves."""

from pathlib import Path

import pytest

from tests.support.desk import FIXED

BOTH = FIXED.replace("b\n", "b + 0\n")


def in_conflict(desk, theirs):
    desk.hand_in()
    desk.commit_on("dev", {"calc.py": theirs})
    assert "--resolve" in desk.box.cli("review", "fix", "--approve", code=5).stderr
    return Path(desk.box.json("review", "fix", "--resolve")["folder"])


@pytest.mark.parametrize("commands", [[], [("add", "-A")], [("commit", "-qam", "Mine")]])
def test_the_resolution_goes_on_the_branch_and_lands_only_once_approved(desk, commands):
    folder, trunk = in_conflict(desk, BOTH.replace("+ b", "- b")), desk.tip()
    if commands:  # Staging a file does not excuse its markers.
        desk.box.git("-C", folder, "add", "-A")
    assert (
        "conflicts remain in calc.py" in desk.box.cli("review", "fix", "--resolve", code=2).stderr
    )
    (folder / "calc.py").write_text(BOTH)
    for command in commands:
        desk.box.git("-C", folder, *command)
    commit = desk.box.json("review", "fix", "--resolve")["commit"]
    assert desk.tip() == trunk and not folder.exists()
    shown = desk.box.json("review", "fix")
    assert (shown["commit"], shown["base"], shown["failure"]) == (commit, trunk, None)
    assert "by-hand" in [concern["kind"] for concern in shown["concerns"]]
    desk.box.cli("review", "fix", "--approve")
    assert desk.show("calc.py") == BOTH


def test_a_conflict_with_no_markers_needs_a_decision(desk):
    folder = in_conflict(desk, None)
    assert "git rm" in desk.box.cli("review", "fix", "--resolve", code=2).stderr
    desk.box.git("-C", folder, "add", "calc.py")
    assert desk.box.json("review", "fix", "--resolve")["outcome"] == "resolved"


def test_an_aborted_merge_starts_again(desk):
    folder, tip = in_conflict(desk, "other\n"), desk.tip("feature/fix")
    desk.box.git("-C", folder, "merge", "--abort")
    assert desk.box.json("review", "fix", "--resolve")["outcome"] == "resolving"
    assert "<<<<<<<" in (folder / "calc.py").read_text() and desk.tip("feature/fix") == tip
