"""A plan that is given back again and again leaves a bounded number of records."""

from anchor_tui.engine.journal.reader import run_ids
from anchor_tui.engine.journal.usage import usage
from tests.support.rig import FIX
from tests.support.server import Fail, call


def test_only_the_first_and_the_newest_tries_are_kept(rig):
    # Each run pays for one reply before its endpoint fails.
    rig.serve(
        lambda request: Fail() if "a - b" in request.last[:60] else call("read", path="calc.py")
    )
    runs = [rig.run(code=2)["run"] for _ in range(8)]
    assert rig.box.lane("bugs") == ["fix.md"]
    assert run_ids(rig.project) == [runs[0], *runs[-3:]]
    assert len(list((rig.box.plans / "logs").iterdir())) == 8
    assert usage(rig.project).by_plan["fix"].calls == 8

    rig.serve(FIX)
    rig.run()
    assert rig.box.lane("review-needed") == ["fix.md"]


def test_a_try_that_committed_a_step_is_kept(rig):
    rig.plan(("Fix add", "calc.py", "true"), ("Change it", "other.py", "true"))
    rig.serve(lambda _: Fail())
    rig.run(code=2)
    replies = iter([FIX])
    rig.serve(lambda _: next(replies, Fail()))
    worked = rig.run(code=2)["run"]
    for _ in range(5):
        rig.run(code=2)
    assert len(run_ids(rig.project)) == 5 and worked in run_ids(rig.project)
