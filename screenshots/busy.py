"""A project in the middle of a night's work: real runs under `up`, against scripted servers."""

import contextlib
import json
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.editing import add_endpoint, typed_endpoint
from anchor_tui.engine.journal.reader import run_ids
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.launch import stop_run
from anchor_tui.engine.supervisor import control
from tests.support.projects import ScratchProject, plan_text
from tests.support.rig import table
from tests.support.server import ModelServer, Received, Say, call, calls, closed_url

# Each module's plan, how its scripted run goes, and what it depends on.
PLANS = {
    "coupons": ("Reject a coupon that expired today", "passes", ""),
    "totals": ("Round invoice totals once, not per line", "passes", ""),
    "stock": ("Release reserved stock when a payment times out", "passes", ""),
    "dates": ("Keep the time zone in exported dates", "fails", ""),
    "refunds": ("Refund shipping with the last returned item", "thinks", ""),
    "search": ("Find products whose names have accents", "tests", ""),
    "webhooks": ("Retry webhooks with a growing delay", "thinks", ""),
    "uploads": ("Stream large uploads to disk", "thinks", ""),
    "paging": ("Page the orders API by cursor", "thinks", ""),
    "receipts": ("Show refunds on the receipt", "thinks", "refunds"),
    "letters": ("Email the receipt after a refund", "thinks", "receipts"),
    "logs": ("Mask card numbers in the logs", "thinks", "webhooks"),
}
_THOUGHT = (
    "The failing test calls {0}.apply with an order at the boundary, and expects True. "
    "The function returns early there, before it looks at the remaining items. "
    "Two callers depend on that early return, so I should keep it for empty orders "
    "and handle the last item separately. Let me check how the callers use the result. "
)
_TEST = """import time, unittest
from shop import {0}

class Test(unittest.TestCase):
    def test_boundary(self):
        self.assertTrue({0}.apply([]))
        time.sleep({1})
"""


def _answer(pace: float, request: Received) -> Say:
    name = re.findall(r"unittest tests\.test_(\w+)", request.prompt)[0]
    title, course, _ = PLANS[name]
    path, thought = f"shop/{name}.py", _THOUGHT.format(name)
    turn = sum(message["role"] == "assistant" for message in request.body["messages"])
    if "edit" not in request.tools:
        return Say("The change is small, and its test fails without it.\nVerdict: ACCEPT")
    if turn > 2:
        return Say(f"## Result\n{title}.\n## How to verify\nRun its test.")
    if turn == 0:
        return calls(("search", {"pattern": "def apply"}), ("read", {"path": path}))
    if turn == 1:
        return call("edit", path=path, old="False", new="None" if course == "fails" else "True")
    if course == "thinks":
        return Say("Done.", reasoning=re.findall(r"\S+ ", thought) * 400, delay=pace)
    return call("run", command=f"python3 -m unittest tests.test_{name}")


@contextlib.contextmanager
def busy_project(folder: str) -> Iterator[Project]:
    box = ScratchProject(Path(folder))
    box.write(".gitignore", "__pycache__/\n.anchor/\n")
    for age, (name, (title, course, after)) in enumerate(PLANS.items()):
        box.write(f"shop/{name}.py", "def apply(order):\n    return False\n")
        box.write(f"tests/test_{name}.py", _TEST.format(name, 600 if course == "tests" else 0))
        steps = table((title, f"shop/{name}.py", f"python3 -m unittest tests.test_{name}"))
        goal = f"{title}. Customers hit this at checkout, and support corrects it by hand."
        waits = {"depends_on": after} if after else {}
        text = plan_text(title, goal, steps, **waits).partition("## Done when")[0]
        box.plan(f"features/{name}.md", text, age=99 - age)
    box.plan("drafts/gifts.md", title="Sell gift cards", priority="P3")
    box.plan("completed/tax.md", title="Cache the tax rates", age=86400)
    box.commit()
    box.write(".anchor/tui.yaml", json.dumps({"review_limit": 20, "slots": 5}))
    with contextlib.ExitStack() as held:
        for name, slots, pace in (("gpu-a", 4, 0.011), ("gpu-b", 2, 0.024), ("gpu-c", 2, 0)):
            server = held.enter_context(ModelServer(partial(_answer, pace)))
            server.pages = {"/v1/models": {"data": [{"id": "qwen3-32b"}]}}
            url = server.base_url if pace else closed_url()
            quirks = {"slots": slots, "tools": "true"}
            add_endpoint(
                box.project, None, typed_endpoint(name, "executor", url, "qwen3-32b", quirks)
            )
        control.start_detached(box.project, control.UpOptions())
        try:
            yield box.project
        finally:
            control.stop(box.project)
            for run in run_ids(box.project):
                with contextlib.suppress(AnchorError):
                    stop_run(box.project, run)
