"""`anchor-tui scope` on real repositories."""

import json
import os
import subprocess

import pytest

from anchor_tui.cli.main import main

COMMIT = "git -c user.name=x -c user.email=x@x commit -qm work"
SPEC = "# Task: A\n\n## Files in scope\n- src/\n"


@pytest.fixture
def repo(box, monkeypatch):
    for path in ("src/a.py", "lib/data.py", ".plans/bugs/fix.md"):
        box.write(path, f"{path}\n")
    box.write(".gitignore", ".env\n*.local.md\n__pycache__/\n")
    box.write("spec.md", SPEC)
    box.commit()
    monkeypatch.chdir(box.root)
    return box


@pytest.fixture
def scope(capsys):
    def run(*flags, code):
        assert main(["scope", *map(str, flags), "--json"]) == code
        out, err = capsys.readouterr()
        return err if code == 2 else json.loads(out)

    return run


def sh(command):
    subprocess.run(command, shell=True, check=True)


def test_the_contracts_lines(repo):
    assert repo.cli("scope").stdout.startswith("scope gate inactive")
    assert repo.cli("scope", "--spec", "spec.md").stdout.startswith("scope OK")
    repo.write("lib/é.py", "")
    lines = repo.cli("scope", "--spec", "spec.md", code=3).stderr.splitlines()
    assert lines[0].startswith("SCOPE VIOLATION")
    assert lines[1:] == ["Offending paths:", "  - lib/é.py"]


@pytest.mark.parametrize(
    ("work", "offending"),
    [
        ("echo x > src/é.py; echo x > src/報告.py; rm src/a.py", []),
        ("git mv lib/data.py src/data.py", ["lib/data.py"]),
        (f"git switch -qc work; echo x > lib/data.py; {COMMIT} -a", ["lib/data.py"]),
        (f"git switch -q --detach; echo x > lib/data.py; {COMMIT} -a", ["lib/data.py"]),
        (f"git switch -qc dev; echo x > lib/data.py; {COMMIT} -a; git switch -qc work", []),
        (f"git branch work; echo x > lib/data.py; {COMMIT} -a; git switch -q work", []),
        ("git update-index --assume-unchanged lib/data.py; echo x > lib/data.py", ["lib/data.py"]),
        ("chmod +x lib/data.py", ["lib/data.py"]),
        ("mkdir t; echo '*' > t/.gitignore; echo x > t/x", ["t/.gitignore", "t/x"]),
        ("mkdir .mypy_cache; echo '*' > .mypy_cache/.gitignore", []),
        ("mkdir t; echo '*' > t/.gitignore; echo > t/CACHEDIR.TAG", []),
        ("mkdir -p var/fleet-metrics; echo x > var/fleet-metrics/outcomes.jsonl", []),
        ("printf -- '- lib/\\n- spec.md\\n' >> spec.md", ["spec.md"]),
    ],
)
def test_changes(repo, scope, work, offending):
    sh(work)
    assert scope("--spec", "spec.md", code=3 if offending else 0)["offending"] == offending


def test_a_named_base(repo, scope):
    repo.write("lib/data.py", "x")
    repo.commit()
    assert scope("--in-scope", "src", code=0)["changed"] == []
    assert scope("--in-scope", "src", "--base", "HEAD~", code=3)["offending"] == ["lib/data.py"]
    assert "no commit named" in scope("--in-scope", "src", "--base=--all", code=2)


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ("## Files in scope\n", 3),
        ("\ufeff### Files in scope:\r\n- src/\r\n", 3),
        ("## Files in scope\n- **/a.py\n", 3),
        ("## Files in scope\n- Do not touch:\n  - lib/data.py\n", 3),
        ("## Files in scope\n- src/\n\nAllowed generated files:\n\n## Notes\nlib/data.py\n", 3),
        ("## Files in scope\n- src/../lib2\n", 3),
        ("## Files in scope\n1. src/a.py\n2. lib/data.py\n", 0),
        ("## Files in scope\nsrc/a.py, lib\\data.py\n", 0),
        ("## Files in scope\n- lib/data.py: the loader\n", 0),
        ("## Files in scope\n- src/\n\n**Allowed generated files:** lib/*.py\n", 0),
        ("## Files in scope\n- lib/{data,more}.py\n", 0),
        ("## Files in scope\n- lib/data.py:10-20\n", 0),
        ("## Files in scope\n-\u00a0lib/data.py\u00a0—\u00a0not src/a.py\n", 0),
        ("## Files in scope\n| File | Why |\n|---|---|\n| `lib/data.py` | new |\n", 0),
        ("## Files in scope\n| File | Why |\n|---|---|\n| src/a.py | like lib/data.py |\n", 3),
        ("## Files in scope\n- lib/\n- ~~lib/data.py~~\n", 0),
        ("## Files in scope\n- ~~`lib/data.py`~~\n", 3),
        ("## Files in scope\n- lib/\n- !lib/data.py\n", 3),
        ("## Files in scope\n- lib/\n\n## Out of scope\n- `lib/data.py`\n- Speed\n", 3),
        ("## Files in scope\n- lib/data.py\n\n## Out of scope\n- Caching in lib/data.py\n", 0),
        ("## Goal\nNo scope.\n", 2),
    ],
)
def test_specs_as_people_type_them(repo, scope, spec, code):
    repo.write("lib/data.py", "x")
    scope("--spec", repo.write("task.md", spec), code=code)


def test_flags_override_the_spec_and_an_empty_one_permits_nothing(repo, scope):
    repo.write("lib/data.py", "x")
    scope("--spec", "spec.md", "--in-scope", "lib", code=0)
    scope("--spec", "spec.md", "--allowed-generated", "lib/*", code=0)
    scope("--in-scope", "", code=3)
    scope("--in-scope", code=3)


def test_either_spelling_of_an_accent_matches(repo, scope):
    repo.write("e\u0301.py", "x")
    assert scope("--in-scope", "é.py", code=0)["changed"]


def test_a_project_in_a_subfolder(repo, scope):
    repo.write("src/a.py", "x")
    assert scope("--root", "src", "--in-scope", "a.py", code=0)["changed"] == ["a.py"]
    repo.write("lib/data.py", "x")
    assert scope("--root", "src", "--in-scope", "**", code=3)["offending"] == ["../lib/data.py"]


def test_it_judges_the_worktree_that_it_is_run_in(repo, scope, monkeypatch):
    repo.git("worktree", "add", "var/worktrees/me")
    repo.write("var/worktrees/me/lib/data.py", "x")
    monkeypatch.chdir(repo.root / "var/worktrees/me/src")
    assert scope("--in-scope", "src", code=3)["offending"] == ["lib/data.py"]


def test_a_claim_is_no_violation_but_editing_the_claimed_plan_is(repo, scope):
    repo.plan("bugs/fix.md")
    repo.commit()
    repo.cli("next", "--claim", "--agent-id", "me")
    assert repo.lane("in-progress") == ["fix.md"]
    scope("--spec", "spec.md", "--role", "executor", code=0)
    repo.plan("in-progress/fix.md", goal="Less.")
    assert ".plans/in-progress/fix.md" in scope("--role", "executor", code=4)["role_offending"]


def test_ignored_files_are_reported_when_only_a_commit_is_known(repo, scope):
    os.utime(repo.write("old.local.md", "x"), (1, 1))
    sh("sleep 0.02; echo x > .env; echo x > .git/hooks/pre-push")
    assert scope("--spec", "spec.md", code=0)["suspected"] == [".env", ".git/hooks/pre-push"]


@pytest.mark.parametrize(
    ("role", "work", "offending"),
    [
        ("critic", "mkdir __pycache__; echo x > __pycache__/a.pyc; touch lib/data.py", []),
        ("critic", "git config branch.main.remote origin", []),
        ("critic", "echo more >> lib/data.py", ["lib/data.py"]),
        ("critic", "git restore lib/data.py", ["lib/data.py"]),
        ("critic", "rm new.py", ["new.py"]),
        ("critic", f"{COMMIT} -a", ["lib/data.py"]),
        ("critic", "echo more >> .env", [".env"]),
        ("critic", "echo x > .git/hooks/pre-push", [".git/hooks/pre-push"]),
        ("critic", "git config core.fsmonitor ''", [".git/config"]),
        ("executor", "echo more >> lib/data.py", []),
        ("executor", "mkdir .plans/in-progress; mv .plans/bugs/* .plans/in-progress", []),
        ("executor", "echo more >> .plans/bugs/mine.local.md", [".plans/bugs/mine.local.md"]),
        ("executor", "echo x > .plans/bugs/é.md", [".plans/bugs/é.md"]),
        ("planner", "echo x > .plans/bugs/é.md; echo x > src/a.py", ["src/a.py"]),
        ("orchestrator", "echo x > .plans/bugs/é.md; echo x > src/a.py", []),
    ],
)
def test_roles_against_a_saved_start(repo, scope, role, work, offending):
    for path in ("lib/data.py", "new.py", ".env", ".plans/bugs/mine.local.md"):
        repo.write(path, f"dirty {path}\n")
    scope("--save", "start.json", code=0)
    sh(work)
    result = scope("--since", "start.json", "--role", role, code=4 if offending else 0)
    assert result["role_offending"] == offending


def test_bad_input_is_an_error_and_never_a_pass(repo, scope, tmp_path):
    assert "not in a git repository" in scope("--root", tmp_path, "--role", "critic", code=2)
    assert "missing.md" in scope("--spec", "missing.md", code=2)
    assert "not written by" in scope("--since", "spec.md", code=2)


def test_a_repository_with_no_commit(box, scope):
    box.git("init", "-q")
    box.write("a.py", "x")
    assert scope("--root", box.root, "--in-scope", "b.py", code=3)["offending"] == ["a.py"]
