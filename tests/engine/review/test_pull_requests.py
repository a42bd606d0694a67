"""Landing through a forge: opening a pull request, and recognising its work afterwards."""

import os

import pytest

from tests.support.desk import FIXED
from tests.support.remote import Remote, commit_file
from tests.support.rig import CHECK, FIX, whole

_SCRIPT = """#!/bin/sh
case "$2" in
  create) [ -e "$0.said" ] && exit 1; { echo "$@"; cat; } > "$0.said"; echo https://x.test/1 ;;
  list) echo '[{"url": "https://x.test/1", "web_url": "https://x.test/1"}]' ;;
esac
"""


@pytest.fixture
def origin(rig):
    return Remote(rig.box)


def install(rig, monkeypatch, origin, program):
    """Give `origin` a forge's address, and return the file in which its program records a call."""
    url = f"git@{'github' if program == 'gh' else 'gitlab'}.example.test:o/r"
    ssh = rig.box.write(
        "../bin/ssh", f"#!/bin/sh\nfor last; do :; done; ${{last%% *}} {origin.path}\n"
    )
    forge = rig.box.write(f"../bin/{program}", _SCRIPT)
    ssh.chmod(0o755), forge.chmod(0o755)
    monkeypatch.setenv("PATH", f"{forge.parent}:{os.environ['PATH']}")
    rig.box.git("remote", "set-url", "origin", url)
    return forge.with_suffix(".said")


@pytest.mark.parametrize(
    ("program", "call"),
    [
        ("gh", "pr create --base=main --head=feature/fix --title=A plan"),
        ("glab", "mr create --target-branch=main --source-branch=feature/fix --title=A plan"),
    ],
)
def test_a_request_is_opened_once_and_later_rounds_are_pushed_to_it(
    rig, origin, monkeypatch, program, call
):
    said = install(rig, monkeypatch, origin, program)
    rig.serve(FIX, whole("calc.py", FIXED + "# Adds.\n"))
    rig.run()
    assert rig.box.json("review", "fix", "--pr") == {"url": "https://x.test/1"}
    assert said.read_text().startswith(call) and CHECK in said.read_text()
    rig.box.cli("review", "fix", "--needs-work", "Add a comment")
    commit = rig.run()["commit"]
    assert rig.box.json("review", "fix", "--pr") == {"url": "https://x.test/1"}
    assert origin.tip("feature/fix") == commit


def test_local_commits_under_the_branch_are_listed_first(rig, origin, monkeypatch):
    said = install(rig, monkeypatch, origin, "gh")
    local = commit_file(rig.box, "notes", "1")
    rig.serve(FIX)
    rig.run()
    [commit] = rig.box.json("review", "fix", "--pr", code=2)["commits"]
    assert commit["commit"] == local and not origin.tip("feature/fix") and not said.exists()
    rig.box.cli("review", "fix", "--pr", "--yes")
    assert "notes" in origin.files("feature/fix")


LINES = [f"line {number}\n" for number in range(30)]


def with_lines(**changed):
    return "".join(changed.get(f"n{number}", line) for number, line in enumerate(LINES))


@pytest.fixture
def forge(rig, origin):
    """A clone that plays the forge. The plan's branch has two commits, and `next` waits on it."""
    commit_file(rig.box, "list.txt", with_lines())
    rig.box.git("push", "origin", "main")
    rig.plan(("Fix add", "calc.py", CHECK), ("List it", "list.txt", "grep -q ours list.txt"))
    rig.serve(FIX, whole("list.txt", with_lines(n10="ours\n")), whole("new.py", "NEW = 1\n"))
    rig.run()
    rig.plan(("Add new", "new.py", "test -f new.py"), rel="bugs/next.md", depends_on="fix")
    rig.box.git("push", "origin", "feature/fix")
    clone = origin.clone("forge")
    commit_file(clone, "list.txt", with_lines(n8="theirs\n"))
    return clone


def merge(forge, way):
    if way == "merged":
        forge.git("merge", "-m", "Merge", "origin/feature/fix")
    elif way == "rebased":
        for commit in ("origin/feature/fix~", "origin/feature/fix"):
            forge.git("cherry-pick", "--no-commit", commit)
            forge.git("commit", "-m", "Reworded")
    else:
        forge.git("merge", "--squash", "origin/feature/fix")
        if way == "edited":
            forge.git("add", forge.write("calc.py", FIXED.replace("a + b", "a + b  # sum")))
        forge.git("commit", *(["--no-edit"] if way == "edited" else ["-m", "Only a title (#1)"]))


def publish(rig, forge):
    forge.git("push")
    rig.box.git("fetch")


@pytest.mark.parametrize("is_branch_deleted", [False, True])
@pytest.mark.parametrize("way", ["merged", "squashed", "rebased", "edited"])
def test_merged_work_completes_its_plan_and_no_branch_moves(rig, forge, way, is_branch_deleted):
    merge(forge, way)
    commit_file(forge, "list.txt", with_lines(n8="theirs\n", n10="changed again\n"))
    publish(rig, forge)
    if is_branch_deleted:
        rig.box.git("branch", "-D", "feature/fix")
        rig.box.git("push", "origin", ":feature/fix")
    before = rig.box.git("for-each-ref")
    assert rig.box.json("review", "fix", "--approve")["outcome"] == "already-merged"
    assert rig.box.lane("completed") == ["fix.md"] and rig.box.git("for-each-ref") == before
    assert rig.box.json("merges") == []
    assert rig.run("bugs/next.md")["base"] == forge.git("rev-parse", "HEAD")


@pytest.mark.parametrize("command", [["review"], ["up", "--until-idle"], ["work", "--run"]])
def test_nobody_has_to_approve_it_for_its_dependents_to_go_on(rig, forge, command):
    rig.settings(stack=False)
    merge(forge, "squashed")
    publish(rig, forge)
    assert "fix: completed" in rig.box.cli(*command).stderr
    assert rig.box.lane("completed") == ["fix.md"]
    assert rig.box.lane("review-needed") == ([] if command == ["review"] else ["next.md"])


@pytest.mark.parametrize("case", ["a part", "elsewhere", "reverted", "amended here"])
def test_work_that_only_resembles_it_is_not_taken_for_it(rig, forge, case):
    if case in ("a part", "elsewhere"):
        forge.git("cherry-pick", "origin/feature/fix~")
    if case == "elsewhere":
        commit_file(forge, "list.txt", with_lines(n10="", n20="ours\n"))
    if case in ("reverted", "amended here"):
        merge(forge, "edited" if case == "amended here" else "merged as one")
    if case == "reverted":
        forge.git("revert", "--no-edit", "HEAD")
        commit_file(forge, "calc.py", "# Rewritten.\n")
    if case == "amended here":
        rig.box.git("switch", "feature/fix")
        rig.box.git("add", rig.box.write("list.txt", with_lines(n10="ours\n", n25="more\n")))
        rig.box.git("commit", "--amend", "--no-edit")
        rig.box.git("switch", "main")
    publish(rig, forge)
    assert [plan["state"] for plan in rig.box.json("review")] == ["unmerged"]


def test_work_on_a_remote_that_has_diverged_is_not_merged_again_unasked(rig, forge):
    merge(forge, "squashed")
    publish(rig, forge)
    commit_file(rig.box, "local", "1")
    rig.box.cli("review")
    assert "already has this work" in rig.box.cli("review", "fix", "--approve", code=2).stderr


@pytest.mark.parametrize("way", ["merged", "edited"])
def test_a_request_that_was_merged_and_reverted_is_left_for_a_person(rig, forge, way):
    merge(forge, way)
    forge.git("revert", "--no-commit", "--mainline=1", "HEAD")
    forge.git("commit", "-m", "Back out")
    publish(rig, forge)
    rig.box.cli("review")
    assert rig.box.lane("review-needed") == ["fix.md"]
