import pytest

from anchor_tui.engine.plans.lint import StepLinter, lint
from anchor_tui.engine.plans.scan import take_snapshot


def steps(touches="", check=""):
    return (
        f"| # | Task | Touches | Verify by |\n|---|---|---|---|\n| 1 | Do | {touches} | {check} |"
    )


@pytest.mark.parametrize(
    ("check", "warns"),
    [("pytest -q", True), ("./check.sh", True), ("`pytest -q`", False), ("make sure of it", False)],
)
def test_a_command_without_backticks(box, check, warns):
    box.plan("bugs/fix.md", steps=steps(check=check))
    assert [finding.warning for finding in lint(take_snapshot(box.project))] == [True] * warns


def test_a_missing_path_near_a_real_one(box):
    for path in ("inflection/__init__.py", "app/login.py", "tests/test_a.py"):
        box.write(path, "")
    box.commit()
    slips = StepLinter(box.project.root)
    for typed in ("login.py", "app/logni.py", "app/logins.py"):
        assert "mean app/login.py" in next(slips.of(steps(typed)))
    for typed in ("app/login.py", "tests/test_b.py", "app/*.py", "lib/__init__.py"):
        assert not list(slips.of(steps(typed)))
    done = box.cli("plan", "new", "Plurals", "--touches", "inflection.py")
    assert "did you mean inflection/__init__.py" in done.stderr
