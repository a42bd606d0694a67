"""`scope --since` does not blame a task for what `up` wrote meanwhile."""

import pytest

from tests.support.rig import FIX


@pytest.mark.parametrize("name", ["fix.md", "fix.local.md"])
@pytest.mark.parametrize(("reply", "lane"), [(FIX, "review-needed"), ("No.", "blocked")])
def test_only_the_tasks_own_changes_count(rig, tmp_path, name, reply, lane):
    box, start = rig.box, tmp_path / "start"
    (box.plans / "bugs/fix.md").rename(box.plans / "bugs" / name)
    if name == "fix.md":
        box.commit()
    rig.serve(lambda _: reply)
    box.cli("scope", "--save", start)
    box.cli("up", "--until-idle", code=None)
    assert box.lane(lane) == [name]
    check = ("scope", "--since", start, "--in-scope", "calc.py")
    assert box.json(*check, code=None)["offending"] == []

    moved = box.plans / lane / name
    moved.write_text(moved.read_text().replace("It works.", "Anything goes."))
    assert f".plans/{lane}/{name}" in box.json(*check, code=None)["offending"]


def test_the_repair_draft_does_not_count(rig, tmp_path):
    box, start = rig.box, tmp_path / "start"
    rig.serve(FIX)
    rig.settings(verify="false")
    box.cli("scope", "--save", start)
    box.cli("up", "--until-idle", code=None)
    assert len(box.lane("drafts")) == 1
    assert box.json("scope", "--since", start, "--in-scope", "calc.py")["changed"] == []
