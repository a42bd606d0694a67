"""How busy `up` keeps 8 endpoint slots while it drains a board."""

import contextlib
import json
import os
import re
import tempfile
import time
from pathlib import Path

from tests.support.projects import ScratchProject
from tests.support.rig import table, whole
from tests.support.server import ModelServer, Say, call

PLANS, SERVERS, SLOTS_EACH = 24, 2, 4
TARGETS = {6: 0.75, 20: 0.90}  # by the seconds that a reply takes
CONVERSATIONS, TURNS, TURN_SECONDS, TURNS_TARGET = 32, 10, 2, 0.85


def measure(reply_seconds: float, *flags: str) -> tuple[float, float, int]:
    """The share of slot time in use over the whole command, its seconds, and the peak."""

    def reply(request):
        text = whole(re.findall(r"Make (\w+\.txt)", request.prompt)[-1], "made\n")
        return Say(list(text), delay=reply_seconds / len(text))

    seconds, peak = drain(reply, PLANS, *flags)
    return PLANS * reply_seconds / (seconds * SERVERS * SLOTS_EACH), seconds, peak


def drain(reply, plans: int, *flags: str) -> tuple[float, int]:
    with contextlib.ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        servers = [held.enter_context(ModelServer(reply)) for _ in range(SERVERS)]
        box = ScratchProject(folder / "project")
        endpoints = [
            json.loads(server.registry(f"gpu-{n}", slots=SLOTS_EACH))["endpoints"][0]
            for n, server in enumerate(servers)
        ]
        box.write(
            ".anchor/endpoints.yaml", json.dumps({"endpoints": endpoints, "roles": {"critic": []}})
        )
        for n in range(plans):
            steps = table((f"Make f{n}.txt", f"f{n}.txt", f"test -f f{n}.txt"))
            box.plan(f"features/plan-{n}.md", steps=steps)
        box.commit()
        began = time.monotonic()
        home = {"XDG_STATE_HOME": str(folder / "state"), "XDG_CACHE_HOME": str(folder / "cache")}
        box.cli("up", "--until-idle", f"--review-limit={plans}", *flags, env=home)
        seconds = time.monotonic() - began
        assert len(box.lane("review-needed")) == plans
    return seconds, max(server.peak for server in servers)


def measure_conversations() -> tuple[float, float]:
    """The same for turns that alternate between the model and a command, and the seconds."""
    asked: list[float] = []

    def reply(request):
        asked.append(time.monotonic())
        time.sleep(TURN_SECONDS)
        if len(request.body["messages"]) // 2 < TURNS:
            return call("run", command=f"sleep {TURN_SECONDS} # {len(request.body['messages'])}")
        return whole(re.findall(r"Make (\w+\.txt)", request.prompt)[-1], "made\n")

    seconds, _ = drain(reply, CONVERSATIONS)
    return len(asked) * TURN_SECONDS / (seconds * SERVERS * SLOTS_EACH), seconds


def main() -> bool:
    print("| Reply | Whole command | Slots busy | Target | Most requests at one endpoint | Load |")
    print("|---|---|---|---|---|---|")
    held = []
    for reply_seconds, target in TARGETS.items():
        busy, seconds, peak = measure(reply_seconds)
        cells = f"{seconds:.1f} s | {busy:.0%} | {target:.0%} | {peak} of {SLOTS_EACH}"
        print(f"| {reply_seconds} s | {cells} | {os.getloadavg()[0]:.1f} |", flush=True)
        held.append(busy >= target and peak <= SLOTS_EACH)
    busy, seconds = measure_conversations()
    cells = f"{seconds:.1f} s | {busy:.0%} | {TURNS_TARGET:.0%} |"
    print(f"| {TURN_SECONDS} s, then a command as long | {cells} | {os.getloadavg()[0]:.1f} |")
    return all(held) and busy >= TURNS_TARGET
