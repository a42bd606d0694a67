"""Tab, answered through the hook that `completion bash` prints."""

import os
import shlex
import subprocess
import sys

import pytest

from anchor_tui.cli.completion import MOST_OFFERED
from tests.support.server import ModelServer

AWKWARD = ["a b", "a$(touch ran)", "a'q", 'a"q', "a`touch ran`;*"]
PRESS_TAB = """
eval "$(anchor-tui completion bash)"
hook=$(complete -p anchor-tui | sed 's/.*-F \\([^ ]*\\).*/\\1/')
for COMP_LINE; do
    COMP_POINT=${#COMP_LINE} COMP_TYPE=9 "$hook" anchor-tui
    eval "printf '%s|' ${COMPREPLY[*]}"; echo
done
"""


@pytest.fixture
def tab(box):
    def tab(*lines):
        """For each line, the words that bash would read had it inserted every offer."""
        path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        done = subprocess.run(
            ["bash", "-c", PRESS_TAB, "bash", *(f"anchor-tui {line}" for line in lines)],
            cwd=box.root,
            env={**os.environ, "PATH": path},
            capture_output=True,
            text=True,
            check=True,
        )
        return [sorted(filter(None, line.split("|"))) for line in done.stdout.splitlines()]

    return tab


def test_tab_offers_what_belongs_there(box, tab):
    for slug in AWKWARD:
        box.plan(f"bugs/{slug}.md")
    box.plan("drafts/idea.local.md")
    box.write(box.runs / "20260901-100000-000001-login/lock", "")
    box.write("spec.md", "")
    with ModelServer() as server:
        box.write(".anchor/endpoints.yaml", server.registry("desk"))
    offers = {
        "fi": ["fit", "fitness"],
        "help fle": ["fleet"],
        "plan pro": ["promote", "prompt"],
        "--inc": ["--include-parked"],
        "plan move idea b": ["blocked", "bugs"],
        "plan promote ": ["idea"],
        "plan show a": sorted(AWKWARD),
        "plan split sp": ["spec.md"],
        "plan new ": [],
        "runs stop 2": ["20260901-100000-000001-login"],
        "work --endpoint ": ["desk"],
    }
    assert dict(zip(offers, tab(*offers), strict=True)) == offers
    assert not (box.root / "ran").exists()


def test_a_long_list_is_cut_without_lengthening_the_common_start(box, tab):
    for slug in [*(f"aa{n}" for n in range(MOST_OFFERED + 9)), "ab"]:
        box.write(f"other/.plans/bugs/{slug}.md", "")
    (offered,) = tab(f"plan show --project {shlex.quote(str(box.root))}/other ")
    assert (len(offered), offered[0], offered[-1]) == (MOST_OFFERED, "aa0", "ab")
