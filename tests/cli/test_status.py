"""The morning's summary, and errors that a script can read."""

import json
import re

import pytest

from tests.support.projects import wait_until
from tests.support.rig import FIX, WRONG
from tests.support.server import Hang, closed_url


def test_a_night_is_summed_up_with_its_failures_in_sight(rig):
    server = rig.fleet(("desk", "executor", [FIX]), ("gpu-c", "swarm", closed_url()))["desk"]
    for slug in ("hard", "slow"):
        rig.plan(rel=f"bugs/{slug}.md")
    rig.plan(rel="features/later.md", depends_on="hard")
    rig.run()
    server.replies = [WRONG]
    rig.run("bugs/hard.md", code=5)
    server.replies = [Hang()]
    rig.start("bugs/slow.md")
    wait_until(lambda: server.active)
    shown = rig.box.json("status")
    kinds = "delivered", "failed", "running", "waiting"
    assert [[plan["slug"] for plan in shown[kind]] for kind in kinds] == [
        *(["fix"], ["hard"], ["slow"], ["later"])
    ]
    assert shown["delivered"][0]["detail"] == "verified" and "hard" in shown["waiting"][0]["detail"]
    assert [endpoint["status"] for endpoint in shown["endpoints"]] == ["up", "down"]
    headline, _, first, failure, *_ = rig.box.cli("status").stdout.splitlines()
    assert re.fullmatch(
        r"1 delivered, 1 failed, 1 running, 1 waiting, gpu-c down since .+", headline
    )
    assert first.startswith("Failed") and "exit code 1" in failure
    assert re.search(r"Failed \(1\)\n.*\[hard\].*exit code 1", rig.box.cli("--once").stdout)


def test_a_clones_endpoint_gets_no_key_without_consent(rig):
    server = rig.serve(FIX)
    (shown,) = rig.box.json("status", env={"ANCHOR_API_KEY": "a-secret"})["endpoints"]
    assert (shown["status"], server.probes) == ("unknown", [])


def test_an_empty_project_needs_no_registry(box):
    assert box.cli("status").stdout == "nothing is ready, running or waiting for you\n"


@pytest.mark.parametrize(
    ("words", "code"),
    [("plan show nothing --json", 1), ("--json fleet", 2), ("board --json --wrong", 2)],
)
def test_an_error_under_json_is_json(box, words, code):
    done = box.cli(*words.split(), code=code)
    assert f"error: {json.loads(done.stdout)['error']}\n" == done.stderr
    assert box.cli(*words.replace("--json", "").split(), code=code).stdout == ""
