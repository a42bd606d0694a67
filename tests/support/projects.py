"""Real projects on disk, and the real command run against them."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from anchor_tui.engine.git.pool import pool_folder
from anchor_tui.engine.project import Project
from tests.support.forked import run_forked

COMMAND = [sys.executable, "-m", "anchor_tui"]
_READ_AT_START = re.compile("PYTHON|LC_|LANG|TZ")  # variables that a forked Python would not heed


def _run_afresh(arguments, cwd, env, stdin, timeout):
    options = {"input": stdin, "capture_output": True, "text": True, "timeout": timeout}
    return subprocess.run([*COMMAND, *arguments], cwd=cwd, env=env, **options)


def plan_text(title="A plan", goal="It works.", steps="1. Do it", **fields):
    header = "".join(
        f"- **{name.replace('_', ' ').capitalize()}:** {value}\n" for name, value in fields.items()
    )
    body = f"## Goal\n{goal}\n\n## Steps\n{steps}\n\n## Done when\n- It holds.\n"
    return f"# {title}\n\n{header}\n{body}"


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


class ScratchProject:
    """A project folder with a `.plans/` tree."""

    def __init__(self, root: Path):
        self.root = root.resolve()
        self.plans = self.root / ".plans"
        self.plans.mkdir(parents=True, exist_ok=True)
        self.project = Project(str(self.root))

    @property
    def records(self):
        return Path(self.project.records)

    @property
    def runs(self):
        return Path(self.project.runs)

    @property
    def pool(self):
        return Path(pool_folder(self.project, None))

    def write(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def plan(self, rel, text=None, *, age=0, **parts):
        file = self.write(f".plans/{rel}", plan_text(**parts) if text is None else text)
        if age:
            os.utime(file, (time.time() - age,) * 2)
        return file

    def lane(self, name):
        return sorted(file.name for file in (self.plans / name).glob("*.md"))

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"]
        return subprocess.run(
            ["git", *identity, *arguments],
            cwd=self.root,
            check=True,
            capture_output=True,
            text=True,
        ).stdout.strip()

    def commit(self, message="Work"):
        """Commit everything, making the repository first if there is none."""
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")

    def cli(self, *arguments, code=0, env=None, cwd=None, stdin=""):
        """Run `anchor-tui` and insist on its exit code, unless `code` is None."""
        words, variables = list(map(str, arguments)), {**os.environ, **(env or {})}
        run = _run_afresh if any(map(_READ_AT_START.match, env or ())) else run_forked
        done = run(words, cwd or self.root, variables, stdin, timeout=120)
        # A check's own traceback may be passed on, so look for one through our code.
        assert not re.search(r'File ".*/anchor_tui/', done.stderr), done.stderr
        assert code is None or done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)
