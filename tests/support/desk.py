"""A project with a branch that awaits review."""

import subprocess

from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.review import approval
from anchor_tui.engine.review.evidence import gather_evidence
from tests.support.rig import BUGGY, Rig

FIXED = BUGGY.replace("-", "+")


class Desk(Rig):
    """The plan is tracked in `bugs/`, as a committed plan is, and `dev` exists."""

    def __init__(self, box, cleanup):
        super().__init__(box, cleanup)
        self.base = box.commit()
        box.git("branch", "dev")

    def commit_on(self, branch, files):
        """Commit without touching the operator's checkout. None deletes a file."""
        place = self.box.root.parent / "elsewhere"
        start = [place, branch] if branch in self.branches() else ["-b", branch, place, "dev"]
        self.box.git("worktree", "add", "-q", "--force", *start)
        for path, text in files.items():
            (place / path).parent.mkdir(parents=True, exist_ok=True)
            (place / path).unlink() if text is None else (place / path).write_text(text)
        self.box.git("-C", place, "add", "-Af")
        self.box.git("-C", place, "commit", "-qm", f"Work on {branch}")
        self.box.git("worktree", "remove", place)
        return self.tip(branch)

    def hand_in(self, files=None, name="fix.md"):
        """As a person or an outside agent would."""
        self.send_for_review(name)
        return self.commit_on(f"feature/{name.split('.')[0]}", files or {"calc.py": FIXED})

    def send_for_review(self, name="fix.md"):
        (self.box.plans / "review-needed").mkdir(exist_ok=True)
        (self.box.plans / "bugs" / name).rename(self.box.plans / "review-needed" / name)

    def find(self, slug="fix"):
        return Snapshot(self.project).resolve(slug)

    def evidence(self, slug="fix"):
        return gather_evidence(self.project, self.find(slug))

    def approve(self, slug="fix", **options):
        return approval.approve(
            self.project, self.find(slug), self.evidence(slug).commit, **options
        )

    def tip(self, branch="dev"):
        return self.box.git("rev-parse", branch)

    def show(self, path, branch="dev"):
        return self.box.git("show", f"{branch}:{path}") + "\n"

    def holds(self, commit, branch="dev"):
        command = ["git", "merge-base", "--is-ancestor", commit, branch]
        return subprocess.run(command, cwd=self.box.root).returncode == 0

    def hook(self, name, script):
        self.box.write(f".git/hooks/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)

    def status(self):
        lines = self.box.git("status", "--porcelain", "-b", "-uall").splitlines()[1:]
        return [line for line in lines if ".plans/logs/" not in line]
