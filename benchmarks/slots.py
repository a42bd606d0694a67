"""How busy `up` keeps 8 endpoint slots while it drains 24 plans."""

import contextlib
import json
import os
import re
import tempfile
import time
from pathlib import Path

from tests.support.projects import ScratchProject
from tests.support.rig import table, whole
from tests.support.server import ModelServer, Say

PLANS, SERVERS, SLOTS_EACH = 24, 2, 4
TARGETS = {6: 0.75, 20: 0.90}  # by the seconds that a reply takes


def measure(reply_seconds: float, *flags: str) -> tuple[float, float, int]:
    """The share of slot time in use over the whole command, its seconds, and the peak."""

    def reply(request):
        text = whole(re.findall(r"Make (\w+\.txt)", request.prompt)[-1], "made\n")
        return Say(list(text), delay=reply_seconds / len(text))

    with contextlib.ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        servers = [held.enter_context(ModelServer(reply)) for _ in range(SERVERS)]
        box = ScratchProject(folder / "project")
        endpoints = [
            json.loads(server.registry(f"gpu-{n}", slots=SLOTS_EACH))["endpoints"][0]
            for n, server in enumerate(servers)
        ]
        box.write(".anchor/endpoints.yaml", json.dumps({"endpoints": endpoints}))
        for n in range(PLANS):
            steps = table((f"Make f{n}.txt", f"f{n}.txt", f"test -f f{n}.txt"))
            box.plan(f"features/plan-{n}.md", steps=steps)
        box.commit()
        began = time.monotonic()
        home = {"XDG_STATE_HOME": str(folder / "state"), "XDG_CACHE_HOME": str(folder / "cache")}
        box.cli("up", "--until-idle", f"--review-limit={PLANS}", *flags, env=home)
        seconds = time.monotonic() - began
        assert len(box.lane("review-needed")) == sum(len(s.requests) for s in servers) == PLANS
    busy = PLANS * reply_seconds / (seconds * SERVERS * SLOTS_EACH)
    return busy, seconds, max(server.peak for server in servers)


def main() -> bool:
    print("| Reply | Whole command | Slots busy | Target | Most requests at one endpoint | Load |")
    print("|---|---|---|---|---|---|")
    held = []
    for reply_seconds, target in TARGETS.items():
        busy, seconds, peak = measure(reply_seconds)
        cells = f"{seconds:.1f} s | {busy:.0%} | {target:.0%} | {peak} of {SLOTS_EACH}"
        print(f"| {reply_seconds} s | {cells} | {os.getloadavg()[0]:.1f} |", flush=True)
        held.append(busy >= target and peak <= SLOTS_EACH)
    return all(held)
