"""A small repository with a bug, a plan to fix it, and a scripted model."""

import json

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.reader import latest_runs
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.runs.launch import start_detached, stop_run
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.session import run_plan
from tests.support.projects import wait_until
from tests.support.server import ModelServer, call

BUGGY = "def add(a, b):\n    return a - b\n"
CHECK = "grep -q 'a + b' calc.py"


FOOTER = "## Result\nDone.\n## How to verify\nRun the check.\n"


def whole(path, text, footer=FOOTER):
    return f"File: {path}\n```\n{text}```\n{footer}"


FIX = whole("calc.py", BUGGY.replace("-", "+"))
WRONG = whole("calc.py", BUGGY.replace("-", "*"))
MEND = call("edit", path="calc.py", old="a - b", new="a + b")
DONE = FOOTER


def table(*rows):
    """Each row is a task, what it touches, and a command or None."""
    lines = ["| # | Task | Touches | Verify by |", "|---|---|---|---|"]
    for number, (task, touches, check) in enumerate(rows, 1):
        lines.append(f"| {number} | {task} | {touches} | {f'`{check}`' if check else 'by eye'} |")
    return "\n".join(lines)


class Rig:
    def __init__(self, box, cleanup):
        self.box, self.project, self._cleanup = box, box.project, cleanup
        self.entries = []
        box.write("calc.py", BUGGY)
        box.write("other.py", "KEEP = 1\n")
        box.write(".gitignore", ".env\n.anchor/\n__pycache__/\n")
        self.base = box.commit()
        self.plan()

    def plan(self, *rows, rel="bugs/fix.md", check=CHECK, **parts):
        return self.box.plan(rel, steps=table(*rows or [("Fix add", "calc.py", check)]), **parts)

    def serve(self, *replies, critic=False, models=None, **quirks):
        script = replies[0] if callable(replies[0]) else list(replies)
        self.server = self._cleanup.enter_context(ModelServer(script, models=models))
        quirks.setdefault("retry_seconds", 0)
        roles = {} if critic else None
        self.box.write(".anchor/endpoints.yaml", self.server.registry(roles=roles, **quirks))
        return self.server

    def fleet(self, *members, roles=None):
        """Each member is a name, a tier, and its replies or a dead URL. Returns the servers."""
        servers, entries = {}, []
        for name, tier, script in members:
            url = script
            if not isinstance(script, str):
                servers[name] = self._cleanup.enter_context(ModelServer(script))
                url = servers[name].base_url
            entry = {"name": name, "tier": tier, "base_url": url, "model": f"{name}-model"}
            entries.append({**entry, "quirks": {"retry_seconds": 0}})
        roles = {"critic": ["frontier"], **(roles or {})}
        self.box.write(".anchor/endpoints.yaml", json.dumps({"endpoints": entries, "roles": roles}))
        return servers

    def ledger(self, path="var/fleet-metrics/outcomes.jsonl"):
        file = self.box.root / path
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def kept(self, report, name):
        return (self.box.runs / report["run"] / name).read_text()

    def settings(self, **values):
        self.box.write(".anchor/tui.yaml", json.dumps(values))

    def run(self, plan="bugs/fix.md", code=0, **options):
        outcome = run_plan(self.project, str(plan), RunOptions(**options), self.entries.append)
        assert code in (None, outcome.exit_code), self.log
        return outcome.report

    def start(self, rel="bugs/fix.md", **options):
        run_id = start_detached(self.project, rel, **options)
        self._cleanup.callback(self._stop, run_id)
        return run_id

    def _stop(self, run_id):
        try:
            stop_run(self.project, run_id)
        except AnchorError:
            return
        self.wait(run_id)

    def status(self, run_id=None):
        return RunFollower(self.project, run_id or latest_runs(self.project)["fix"]).poll()[0]

    def wait(self, run_id):
        wait_until(lambda: self.status(run_id).state != "running")
        return self.status(run_id)

    @property
    def log(self):
        return "\n".join(entry.text for entry in self.entries)

    @property
    def pool(self):
        return self.box.pool / "run@1"

    def branches(self):
        return self.box.git("branch", "--format=%(refname:short)").split()

    def delivered(self, branch="feature/fix"):
        return self.box.git("diff", "--name-only", f"main...{branch}").split("\n")
