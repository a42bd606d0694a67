"""Runs, approvals and git's ways of rewriting history, in a seeded random order.

The test keeps its own list of the commits that the operator has seen, from what commands print.
"""

import contextlib
import io
import json
import os
import random
import re

import pytest

from anchor_tui.cli.main import main
from anchor_tui.engine.errors import AnchorError
from tests.support.remote import Remote, commit_file
from tests.support.rig import whole

SEEDS = range(int(os.environ.get("HISTORY_SEEDS", "2")))
ACTIONS = 45


class Operator:
    def __init__(self, rig, seed):
        self.rig, self.box, self.chance = rig, rig.box, random.Random(seed)
        self.trunk = "dev" if seed % 2 else "main"
        self.box.git("branch", "dev") if seed % 2 else None
        self.origin = Remote(self.box, *{"main", self.trunk})
        self.forge = self.origin.clone("forge")
        self.approved, self.number, self.landings = set(), 0, 0
        self.ever = {}
        rig.serve(lambda request: whole(re.findall(r"part\d+\.txt", request.prompt)[-1], "done\n"))

    def review(self, *flags):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            main(["review", *flags, "--json", f"--project={self.box.root}"])
        return json.loads(printed.getvalue() or "{}")

    def history(self):
        """Each trunk's commits, here and on the remote, without merge commits."""
        now = {
            (place, name): set(place.git("rev-list", "--no-merges", name).split())
            for place in (self.box, self.origin)
            for name in {"main", self.trunk}
        }
        self.ever = {trunk: commits | self.ever.get(trunk, set()) for trunk, commits in now.items()}
        return now

    def decide(self, *flags, own=()):
        """Give a command, confirm it half of the time, and check all that each trunk gained."""
        before, confirmed = self.history(), set()
        ever, answer = self.ever, self.review(*flags)
        if answer.get("outcome") == "confirmation-needed":
            assert self.history() == before
            if self.chance.random() < 0.5:
                return answer
            confirmed = {commit["commit"] for commit in answer["commits"]}
            answer = self.review(*flags, "--yes")
        for (place, name), commits in self.history().items():
            # A trunk may catch up with its upstream, and integration with mainline.
            ahead = before[self.origin, name] | before[self.origin, "main"] | before[place, "main"]
            removed = ever[place, name] if place is self.box else set()
            allowed = {*own, *confirmed, *(ahead - removed)}
            if place is self.origin or name != self.trunk:
                allowed |= self.approved - ever[place, name]
            assert commits - before[place, name] <= allowed, (flags, name, answer)
        self.landings += answer.get("outcome") == "merged"
        return answer

    def in_review(self):
        names = self.box.lane("review-needed")
        return names and self.chance.choice(names).removesuffix(".local.md")

    def run(self):
        self.number += 1
        file, rel = f"part{self.number}.txt", f"features/p{self.number}.local.md"
        self.rig.plan((f"Write {file}", file, f"test -f {file}"), rel=rel)
        with contextlib.suppress(AnchorError):
            self.rig.run(rel)

    def approve(self):
        if not (slug := self.in_review()):
            return
        shown = self.review(slug)
        # The plan's own commits are those that write its file, whatever review takes them for.
        own = {c["commit"] for c in shown["commits"] if self.writes_its_file(c["commit"], slug)}
        if self.chance.random() < 0.3:
            self.rewrite()
        flags = ["--push"] * (self.chance.random() < 0.3)
        answer = self.decide(slug, "--approve", *flags, own=own)
        if answer.get("outcome") == "merged":
            self.approved |= own
        elif answer.get("commits"):
            self.review(slug, "--rebase")

    def writes_its_file(self, commit, slug):
        return self.box.git("show", "--format=", "--name-only", commit) == f"part{slug[1:]}.txt"

    def promote(self):
        self.decide("--promote", *["--push"] * (self.chance.random() < 0.5))

    def push(self):
        self.decide("--push")

    def commit(self):
        self.number += 1
        self.box.git("switch", self.chance.choice(["main", self.trunk]))
        commit_file(self.box, f"secret{self.number}", "KEY\n")

    def rewrite(self):
        self.box.git("switch", self.chance.choice(["main", self.trunk]))
        if self.box.git("rev-parse", "HEAD") == self.rig.base:
            return
        if self.chance.random() < 0.5:
            self.box.git("reset", "--hard", "HEAD~")
        else:
            self.number += 1
            self.box.git("read-tree", "--reset", "-u", "HEAD~")
            self.box.git("commit", "--amend", "--allow-empty", "-m", f"Amended {self.number}")

    def force_push(self):
        self.box.git("push", "--force", "origin", *{"main", self.trunk})

    def stash(self):
        self.box.write("other.py", f"KEEP = {self.chance.random()}\n")
        self.box.git("stash", "--include-untracked")

    def squash(self):
        if not (slug := self.in_review()):
            return
        file = f"part{slug[1:]}.txt"
        self.forge.git("fetch")
        self.forge.git("switch", "--force", "-C", self.trunk, f"origin/{self.trunk}")
        if not (self.forge.root / file).exists():
            commit_file(self.forge, file, "done\n", "Squashed")
            self.forge.git("push", "origin", self.trunk)
            self.box.git("fetch")


@pytest.mark.parametrize("seed", SEEDS)
def test_no_commit_reaches_a_trunk_without_having_been_shown(rig, unconfined, seed):
    operator = Operator(rig, seed)
    weights = {"run": 5, "approve": 5, "commit": 3, "rewrite": 2, "promote": 2}
    weights |= {"push": 1, "force_push": 1, "stash": 1, "squash": 1}
    for action in operator.chance.choices(list(weights), list(weights.values()), k=ACTIONS):
        before = operator.history()
        getattr(operator, action)()
        assert action != "run" or operator.history() == before
    assert operator.landings
