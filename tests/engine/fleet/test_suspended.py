"""A suspended run keeps its slot, so it is named wherever that matters."""

import os
import signal

from anchor_tui.engine.journal.status import RunFollower
from tests.support.projects import wait_until
from tests.support.server import Hang


def test_it_is_named_to_those_who_wait_and_in_the_views(rig):
    box, server = rig.box, rig.serve(lambda _: Hang(), slots=1)
    first = rig.start()
    wait_until(lambda: server.requests)
    rig.plan(("Change it", "other.py", "true"), rel="bugs/second.md")
    second = rig.start("bugs/second.md")

    def log():
        return "\n".join(entry.text for entry in RunFollower(rig.project, second).poll()[1])

    wait_until(lambda: "waiting for a free slot" in log())
    (holder,) = box.json("fleet")["endpoints"][0]["holders"]
    assert not holder["suspended"] and "suspended" not in log()

    os.kill(holder["pid"], signal.SIGSTOP)
    try:
        named = f"{first} in myapp, which is suspended"
        wait_until(lambda: named in log())
        assert named in box.cli("fleet").stdout
        assert "fix: suspended at" in box.cli("up", "status", code=None).stdout
        (listed,) = box.json("runs", "list", "--state", "stalled")["runs"]
        assert listed["id"] == first and listed["suspended"]
    finally:
        os.kill(holder["pid"], signal.SIGCONT)
    wait_until(lambda: not rig.status(first).suspended)
