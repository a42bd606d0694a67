import sys

from anchor_tui.engine.config import Agent
from anchor_tui.engine.fleet import readings
from anchor_tui.engine.fleet.agents import read_agents
from anchor_tui.engine.fleet.registry import Registry
from anchor_tui.engine.fleet.slots import Holder, try_slot
from anchor_tui.engine.models.gaps import find_gaps
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.project import locate_project


def test_only_an_installed_agent_executes_and_fits_plans(box):
    box.write(".plans/features/hard.md", "# Hard\n\n- **Preferred models:** frontier\n")
    project = locate_project(str(box.root))
    here = Agent(name="here", command=(sys.executable,), tier="frontier")
    gone = Agent(name="gone", command=("no-such-agent",), tier="frontier")
    found = read_agents(project.root, [here, gone])
    served, unserved = (
        find_gaps(Registry("", ()), [], [one], take_snapshot(project)) for one in found
    )
    assert ("executor" in served.roles, served.plans) == (False, [])
    assert "executor" in unserved.roles
    assert "no endpoint fits 1 ready plan: hard" in unserved.in_words[1]
    with try_slot(here, Holder("run", project.root)):
        rows = map(readings.agent_cells, read_agents(project.root, [here, gone]))
    assert [(r["Status"], r["Slots"]) for r in rows] == [("installed", "1/1"), ("missing", "0/1")]
