"""Signed commits, with real keys."""

import shutil
import subprocess
import tempfile

import psutil
import pytest

from anchor_tui.engine.doctor.commands import check_worktree
from anchor_tui.engine.git import signing
from anchor_tui.engine.git.merge import Merger
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.git.signing import CannotSign
from anchor_tui.engine.review.merge import scratch_worktree
from tests.engine.cluster.test_remote_runs import TWO_STEPS, nodes
from tests.support.projects import wait_until
from tests.support.rig import FIX, whole

__all__ = ["nodes"]
EMAIL = "operator@example.test"
pytestmark = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


def set_to_sign(box, **settings):
    settings |= {"commit.gpgsign": "true", "user.name": "Operator", "user.email": EMAIL}
    for key, value in settings.items():
        box.git("config", key, str(value))


def sign_with_ssh(box, passphrase=""):
    key, signers = box.root.parent / "key", box.root.parent / "signers"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", key], check=True)
    signers.write_text(f"{EMAIL} {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingkey": key, "gpg.ssh.allowedSignersFile": signers}
    set_to_sign(box, **settings)


def signatures(box, commits):
    """G for a good signature and N for none, newest first."""
    return "".join(box.git("log", "--topo-order", "--format=%G?", commits).split())


def test_steps_and_the_merge_are_signed(desk):
    desk.plan(*TWO_STEPS)
    desk.serve(FIX, whole("b.txt", "b\n"))
    other = desk.commit_on("side", {"other.py": "KEEP = 2\n"})
    sign_with_ssh(desk.box)
    desk.run()
    desk.box.git("branch", "-f", "dev", other)
    desk.approve()
    assert signatures(desk.box, f"{other}..dev") == "GGG"


@pytest.mark.skipif(not shutil.which("gpg"), reason="needs gpg")
def test_a_commit_signed_by_gpg_lands_by_fast_forward(desk, monkeypatch):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # Its socket needs a short path.
        monkeypatch.setenv("GNUPGHOME", home)
        make = ["--batch", "--passphrase=", "--quick-gen-key", f"Operator <{EMAIL}>", "ed25519"]
        try:
            subprocess.run(["gpg", *make], check=True, capture_output=True)
            set_to_sign(desk.box)
            desk.serve(FIX)
            desk.run()
            desk.approve()
            assert signatures(desk.box, "main..dev") == "G"
        finally:
            subprocess.run(["gpgconf", "--kill", "gpg-agent"], check=False)


def test_another_persons_unsigned_commit_lands_under_a_signed_merge(desk):
    theirs = desk.hand_in()
    sign_with_ssh(desk.box)
    desk.approve()
    assert (desk.tip("dev^2"), signatures(desk.box, "main..dev")) == (theirs, "GN")


def test_merge_verify_signatures_is_obeyed(desk):
    desk.hand_in()
    desk.box.git("config", "merge.verifySignatures", "true")
    assert "git refused" in desk.box.cli("review", "fix", "--approve", code=5).stderr


def test_restacked_copies_are_signed(desk):
    theirs = desk.hand_in()
    sign_with_ssh(desk.box)
    repo = open_repository(desk.project.root)
    with scratch_worktree(desk.project, repo, desk.base, "fix") as checkout:
        copy = Merger(checkout).copy(theirs, f"{theirs}^{{tree}}", desk.base)
    assert desk.box.git("log", "-1", "--format=%G? %an %s", copy) == "G Test Work on feature/fix"


def test_commits_from_a_node_meet_the_hooks_there_and_are_signed_here(desk, nodes):
    sign_with_ssh(desk.box)
    desk.hook("commit-msg", 'echo "Ticket: 7" >> "$1"')
    desk.plan(*TWO_STEPS)
    desk.serve(FIX, whole("b.txt", "b\n"))
    report = desk.run(cluster=nodes.socket)
    assert (report["commit"], report["verified"]) == (desk.tip("feature/fix"), True)
    assert signatures(desk.box, "main..feature/fix") == "GG"
    assert desk.box.git("log", "main..feature/fix").count("Ticket: 7") == 2
    assert desk.evidence().verified


def test_a_locked_key_is_named_before_a_model_is_asked(desk, monkeypatch):
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    sign_with_ssh(desk.box, passphrase="a passphrase")
    server = desk.serve(FIX)
    with pytest.raises(CannotSign, match=r"commit\.gpgsign"):
        desk.run()
    assert (server.requests, desk.box.lane("bugs")) == ([], ["fix.md"])
    assert "cannot sign" in next(check_worktree(desk.project)).detail


def test_a_signing_program_that_waits_is_ended(desk, monkeypatch, tmp_path):
    monkeypatch.setattr(signing, "_SIGNING_SECONDS", 1)
    program = desk.box.write("../waits", f"#!/bin/sh\necho $$ > {tmp_path}/pid; exec sleep 60\n")
    program.chmod(0o755)
    set_to_sign(desk.box, **{"gpg.program": program})
    desk.serve(FIX)
    with pytest.raises(CannotSign, match="took longer"):
        desk.run()
    pid = int((tmp_path / "pid").read_text())
    wait_until(lambda: not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie")
