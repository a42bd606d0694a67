"""A seeded backlog, and the unreliable model that works on it."""

import json
import random
import re
import threading
from collections import Counter
from dataclasses import dataclass

from tests.support.server import Fail, Hang, Say, calls

STEPS = (1, 2)
SLOTS = {"gpu-a": 2, "gpu-b": 2, "gpu-c": 1}
_HEADER = "| # | Task | Touches | Verify by |\n|---|---|---|---|\n"
_MISHAPS = {
    "500": Fail(500),
    "429": Fail(429, headers={"Retry-After": "0"}),
    "stall": Hang(),
    "stall in a stream": Say("File: half a reply", hold_after=1),
    "cut stream": Say("File: half a reply", cut_after=1),
}


@dataclass(frozen=True)
class Task:
    slug: str
    needs: tuple[str, ...]
    is_hopeless: bool  # the model never gets its last step right

    def check(self, step):
        """It fails without its prerequisites' work, and leaves a process for the run to end."""
        needed = "".join(f"test -f out/{slug}-{STEPS[-1]}.txt && " for slug in self.needs)
        return f"sleep 90 & {needed}grep -qx right out/{self.slug}-{step}.txt"


def make_backlog(box, plans, seed):
    chance, tasks = random.Random(seed), {}
    for number in range(plans):
        earlier = [task.slug for task in tasks.values() if not task.is_hopeless][-25:]
        needs = chance.sample(earlier, min(len(earlier) // 2, chance.choice((0, 0, 1, 2))))
        task = Task(f"p{number:03}", tuple(needs), is_hopeless=number % 40 == 3)
        tasks[task.slug] = task
        files = {step: f"out/{task.slug}-{step}.txt" for step in STEPS}
        rows = (f"| {n} | Write {file} | {file} | `{task.check(n)}` |" for n, file in files.items())
        box.plan(
            f"{chance.choice(('bugs', 'features'))}/{task.slug}.md",
            title=task.slug,
            steps=_HEADER + "\n".join(rows),
            priority=chance.choice(("P1", "P2", "P3")),
            depends_on=", ".join(needs) or "none",
        )
    box.write(".gitignore", ".anchor/\n.plans/\n")
    box.commit()
    return tasks


def write_registry(box, servers):
    endpoints = [
        json.loads(server.registry(name, slots=SLOTS[name], timeout=1, tools=True))["endpoints"][0]
        for name, server in servers.items()
    ]
    box.write(
        ".anchor/endpoints.yaml", json.dumps({"endpoints": endpoints, "roles": {"critic": []}})
    )


class Model:
    """What befalls a step's nth request depends on the seed alone, not on the order of arrival."""

    def __init__(self, tasks, seed):
        self.mishaps = Counter()
        self.commands = 0  # Half of the plans are answered with tools, and half in text.
        self._tasks, self._seed = tasks, seed
        self._asked = Counter()
        self._lock = threading.Lock()

    def __call__(self, request):
        if not (named := re.findall(r"Write (out/(p\d+)-(\d)\.txt)", request.prompt)):
            return "ok"
        file, slug, step = named[-1]
        with self._lock:
            self._asked[file] += 1
            chance = random.Random(f"{self._seed} {file} {self._asked[file]}")
            if chance.random() < 0.2:
                kind = chance.choice(list(_MISHAPS))
                self.mishaps[kind] += 1
                return _MISHAPS[kind]
            slips = self._asked[file] == 1 and chance.random() < 0.1
        is_wrong = slips or (self._tasks[slug].is_hopeless and int(step) == STEPS[-1])
        more = "again\n" * ("Address the review notes" in request.prompt)
        text = f"{'wrong' if is_wrong else 'right'}\n{more}"
        closing = f"Subject: {file} {more}\n## Result\nDone.\n## How to verify\nRead it."
        if int(slug[1:]) % 2 or "run" not in request.tools:
            return Say(f"File: {file}\n```\n{text}```\n{closing}", delay=0.01)
        if request.body["messages"][-1]["role"] == "tool":
            return Say(closing, delay=0.01)
        with self._lock:
            self.commands += 1
        write = f"mkdir -p out; printf '{text}' > {file}"
        return calls(("search", {"pattern": "right"}), ("run", {"command": write}))
