"""The same board in Backlog.md's layout, so that it can be timed beside ours."""

import re
from pathlib import Path

from benchmarks.boards import commit_all

_STATUS = {"completed": "Done", "in-progress": "In Progress", "review-needed": "In Progress"}
_CONFIG = """\
project_name: bench
statuses: ["To Do", "In Progress", "Done"]
remote_operations: false
check_active_branches: false
"""


def as_backlog(board: Path, root: Path) -> Path:
    """Its searches of remotes and other branches are off, which is its quickest setting."""
    (tasks := root / "backlog/tasks").mkdir(parents=True)
    (root / "backlog/config.yml").write_text(_CONFIG)
    plans = sorted(board.glob(".plans/*/*.md"))
    numbers = {plan.stem: number for number, plan in enumerate(plans, 1)}
    for plan in plans:
        text, number = plan.read_text(), numbers[plan.stem]
        needs = re.findall(r"Depends on:\*\* (.*)", text)[0].split(", ")
        header = {
            "id": f"TASK-{number}",
            "title": plan.stem,
            "status": _STATUS.get(plan.parent.name, "To Do"),
            "created_date": "'2026-01-01'",
            "dependencies": [f"TASK-{numbers[slug]}" for slug in needs if slug in numbers],
        }
        lines = "".join(f"{name}: {value}\n" for name, value in header.items())
        (tasks / f"task-{number} - {plan.stem}.md").write_text(f"---\n{lines}---\n\n{text}")
    commit_all(root)
    return root
