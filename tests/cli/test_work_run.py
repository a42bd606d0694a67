from tests.support.rig import FIX


def test_a_plan_with_uncommitted_files_in_scope_does_not_hold_up_the_queue(rig):
    rig.serve(FIX)
    rig.plan(("Change it", "other.py", "true"), rel="bugs/first.md", priority="P1")
    rig.box.write("other.py", "KEEP = 2\n")
    assert "skipped bugs/first.md: uncommitted" in rig.box.cli("work", "--run").stderr
    assert rig.box.lane("review-needed") == ["fix.md"]
    rig.box.cli("work", "--run", code=2)
    assert rig.box.lane("bugs") == ["first.md"]


def test_a_run_uses_the_agents_own_worktree_when_asked(rig):
    rig.serve(FIX)
    rig.box.cli("work", "--run", "--ensure-worktree", "--agent-id", "gpu-a")
    assert "a + b" in (rig.box.root / "var/worktrees/gpu-a/calc.py").read_text()
    assert "a - b" in (rig.pool / "calc.py").read_text()  # Only the base was checked there.
