import pytest


@pytest.fixture
def repo(box, monkeypatch):
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_DATE", "2026-09-21T12:00:00Z")
    box.write("app.py", "def greet(name):\n    return name\n")
    box.write(".gitignore", ".plans/\n.anchor/\nvar/\n")
    box.commit()
    box.git("branch", "dev")
    return box
