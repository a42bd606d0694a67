import os
from pathlib import Path

import pytest

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.demo.build import open_demo
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.journal.reader import latest_runs
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.runs.options import RunOptions
from anchor_tui.engine.runs.session import run_plan
from tests.support.projects import ScratchProject
from tests.support.server import ModelServer, closed_url


def run(project, rel):
    return run_plan(project, rel, RunOptions(allow_unmet=True), lambda _: None).report


def test_the_command_makes_a_clean_project_with_every_column_filled(box, tmp_path):
    board = box.json("demo", env={"TMPDIR": str(tmp_path)})
    demo = ScratchProject(Path(board["project_root"]))
    assert demo.root.parent == tmp_path.resolve()
    counts = [column["count"] for column in board["columns"]]
    assert min(counts) > 0 and sum(counts) >= 8 and board["throughput"]["completed"] == 2
    assert board["columns"][1]["plans"][0]["slug"] == "fix-change"
    assert demo.git("status", "--porcelain") == ""
    assert demo.git("diff", "--name-only", "main...feature/show-cents") == "teahouse/money.py"
    status, _ = RunFollower(demo.project, latest_runs(demo.project)["show-cents"]).poll()
    assert status.verified and status.replay
    demo.cli("check")
    demo.write("mine.txt", "kept")
    assert "Reopened" in box.cli("demo", demo.root, "--once").stderr
    assert (demo.root / "mine.txt").exists()


def test_every_plan_for_a_model_replays_to_a_verified_commit(tmp_path):
    project, _ = open_demo(str(tmp_path / "demo"))
    demo = ScratchProject(Path(project.root))
    demo.write(".anchor/tui.yaml", "replay: .anchor/replay\nreplay_speed: 100000\n")
    Mover(project, "tester").promote("drafts/iced-tea.md")
    rels = [f"{lane}/{name}" for lane in ("bugs", "features") for name in demo.lane(lane)]
    later = ("features/summer-board.md", "features/taste-the-oolong.md")
    reports = {rel: run(project, rel) for rel in rels if rel not in later}
    demo.git("merge", "--no-edit", "-X", "theirs", "feature/iced-tea")
    reports[later[0]] = run(project, later[0])
    assert [report["verified"] for report in reports.values()] == [True] * 6
    assert all(report["verdict"] for report in reports.values())
    assert reports["bugs/free-tenth-cup.md"]["results"][0]["attempts"] == 2


def test_a_server_takes_the_place_of_the_replay(tmp_path):
    fix = "File: teahouse/till.py\n```\ndef change_due(paid, price):\n    return -price + paid\n```"
    fix += "\n## Result\nDone.\n## How to verify\nRun the tests."
    with ModelServer([fix]) as server:
        project, _ = open_demo(str(tmp_path / "demo"), server.base_url)
        assert load_settings(project).replay is None
        assert run(project, "bugs/fix-change.md")["verified"]
        open_demo(project.root, server.base_url, "other-model")
        run(project, "bugs/free-tenth-cup.md")
    assert [server.requests[i].body["model"] for i in (0, -1)] == ["mock-model", "other-model"]


def test_a_refusal_writes_nothing(tmp_path):
    (tmp_path / "mine.txt").write_text("x")
    with pytest.raises(AnchorError, match="not empty"):
        open_demo(str(tmp_path))
    with pytest.raises(AnchorError, match="start the server"):
        open_demo(str(tmp_path / "demo"), closed_url())
    assert os.listdir(tmp_path) == ["mine.txt"]
