"""Undoing each hunk of a verified change, with real checks."""

import asyncio
import sys
import time

import psutil
import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.review.check import check_branch
from anchor_tui.engine.review.probe import probe
from tests.app.driver import running
from tests.support.desk import FIXED
from tests.support.rig import CHECK
from tests.support.shop import UNITTEST, with_each_runner


def stock(desk, files):
    for path, text in files.items():
        desk.box.write(path, text)
    desk.box.git("branch", "-f", "dev", desk.box.commit())


def verify(desk, files, *checks):
    desk.plan(*((f"Fix {n}", ", ".join(files), check) for n, check in enumerate(checks or [CHECK])))
    desk.hand_in(files)
    evidence = check_branch(desk.project, desk.find())
    assert evidence.verified, evidence.findings
    return evidence


def marks(desk, **options):
    desk.entries.clear()
    evidence = probe(desk.project, desk.find(), desk.entries.append, **options)
    return {f"{hunk.path}:{hunk.new_start}": hunk.verdict for hunk in evidence.probed}


@with_each_runner
def test_it_marks_the_hunk_that_no_test_needs_and_changes_nothing_else(shop, suite):
    shop.stock(suite, {suite.tests: suite.passing})
    code = suite.fixed + "unused = 1\n"
    files = {suite.source: code, suite.tests: suite.failing, "README.md": "Adds.\n"}
    before, status = verify(shop, files, suite.command), shop.status()
    assert list(marks(shop).values()) == ["noticed", "unnoticed"]
    after = shop.evidence()
    assert (after.commit, after.checks, after.proof) == (before.commit, before.checks, before.proof)
    assert after.verified and shop.status() == status


async def test_card_queue_text_and_json_agree(desk):
    await asyncio.to_thread(verify, desk, {"calc.py": FIXED, "other.py": "KEEP = 2\nMORE = 3\n"})
    assert "look closely" not in desk.box.cli("board").stdout
    await asyncio.to_thread(marks, desk)
    text = "no check notices the undoing of other.py:1-2"
    counts = "2 hunks of source: 1 noticed, 1 unnoticed, 0 not tried"
    assert desk.box.json("review", "fix")["concerns"][0] == {"kind": "unnoticed", "text": text}
    shown = desk.box.cli("review", "fix").stdout
    assert text in shown and counts in shown
    assert all("look closely" in desk.box.cli(name).stdout for name in ("review", "board"))
    async with running(desk.project) as app:
        await app.see("▲ verified")
        await app.press("3")
        await app.see("1 unnoticed hunk", counts)
    desk.commit_on("feature/fix", {"other.py": "KEEP = 4\n"})
    assert desk.evidence().probed == ()


def test_work_that_is_not_verified_is_refused_with_the_reason(desk):
    desk.plan(check="true")
    desk.hand_in()
    with pytest.raises(AnchorError, match=r"(?s)not verified.*has not run.*--check"):
        marks(desk)
    check_branch(desk.project, desk.find())
    with pytest.raises(AnchorError, match="passes without the change"):
        marks(desk)
    with pytest.raises(AnchorError, match="time limit"):
        marks(desk, seconds=float("nan"))


def test_a_change_with_no_source_is_refused(desk):
    verify(desk, {"notes.md": "Notes\n"}, "test -f notes.md")
    with pytest.raises(AnchorError, match="no hunk of source"):
        marks(desk)


def test_a_script_that_the_check_executes_is_not_source(desk):
    verify(desk, {"calc.py": FIXED, "ci.sh": f"{CHECK}\n"}, "sh ci.sh")
    assert marks(desk) == {"calc.py:2": "noticed"}


def test_known_results_are_not_run_again(desk, monkeypatch):
    verify(desk, {"calc.py": FIXED})
    monkeypatch.delattr("anchor_tui.engine.commands.worktree.run_command")
    assert marks(desk) == {"calc.py:2": "noticed"}


def test_a_known_failure_and_a_linter_notice_nothing(shop):
    tests = UNITTEST.failing + UNITTEST.test("broken", "False")
    lint = "! grep -q 'import os' other.py || grep -q os.sep other.py"
    shop.stock(UNITTEST, {"test_calc.py": tests}, test=UNITTEST.command, verify=lint)
    files = {"calc.py": UNITTEST.fixed, "other.py": "import os\nKEEP = 1\nos.sep\n"}
    verify(shop, files, None)
    expected = {"calc.py:2": "noticed", "other.py:1": "unnoticed", "other.py:3": "unnoticed"}
    assert marks(shop) == expected


def test_a_linter_that_stops_the_tests_proves_nothing(shop):
    shop.stock(UNITTEST)
    lint = "(! grep -q 'import os' other.py || grep -q os.sep other.py)"
    shop.settings(sandbox={"read": [sys.prefix]}, test=f"{lint} && {UNITTEST.command}")
    verify(shop, {"calc.py": UNITTEST.fixed, "other.py": "import os\nKEEP = 1\nos.sep\n"}, None)
    assert marks(shop)["other.py:3"] == "not-tried" and "perhaps in a linter" in shop.log


def test_a_missing_program_proves_nothing(desk):
    check = f"{CHECK} && (grep -q 2 other.py || no-such-program)"
    verify(desk, {"calc.py": FIXED, "other.py": "KEEP = 2\n"}, check)
    assert marks(desk) == {"calc.py:2": "noticed", "other.py:1": "not-tried"}


def test_a_check_that_now_always_fails_notices_nothing(desk):
    flag = desk.box.write("../outside/flag", "")
    desk.settings(sandbox={"read": [str(flag.parent.resolve())]})
    check = f"{CHECK} && test -f {flag.resolve()}"
    verify(desk, {"calc.py": FIXED, "other.py": "KEEP = 2\n"}, check)
    flag.unlink()
    with pytest.raises(AnchorError, match="with nothing undone"):
        marks(desk)
    assert {hunk.verdict for hunk in desk.evidence().probed} == {"not-tried"}


def test_a_failure_that_does_not_repeat_proves_nothing(desk):
    folder = desk.box.write("../outside/flag", "").parent.resolve()
    desk.settings(sandbox={"write": [str(folder)]})
    check = f"{CHECK} && (grep -q 2 other.py || ! mkdir {folder}/once)"
    verify(desk, {"calc.py": FIXED, "other.py": "KEEP = 2\n"}, check)
    assert marks(desk)["other.py:1"] == "not-tried" and "only once" in desk.log


def test_the_cheapest_check_goes_first(desk):
    slow = f"sleep 0.5; {CHECK}"
    verify(desk, {"calc.py": FIXED, "other.py": "KEEP = 2\n"}, slow, CHECK)
    assert marks(desk)["calc.py:2"] == "noticed" and "sleep" not in desk.log


def test_each_tree_is_built_afresh_for_the_check_that_needs_it(desk):
    stock(desk, {".gitignore": ".anchor/\nbuild/\n"})
    build = "sleep 0.2; test -d build || (mkdir build && cp calc.py build)"
    files = {"calc.py": FIXED, "other.py": "KEEP = 2\n"}
    verify(desk, files, build, "grep -q 'a + b' build/calc.py")
    assert marks(desk) == {"calc.py:2": "noticed", "other.py:1": "unnoticed"}


def test_cached_bytecode_hides_no_hunk_of_the_same_size(desk):
    stock(desk, {"other.py": "A = 1\n\nB = 1\n\nC = 1\n"})
    desk.settings(sandbox={"read": [sys.prefix]})
    python = f"PYTHONDONTWRITEBYTECODE= {sys.executable}"
    check = f"{python} -c 'from other import *; assert A + C == 4'"
    verify(desk, {"other.py": "A = 2\n\nB = 2\n\nC = 2\n"}, check)
    assert list(marks(desk).values()) == ["noticed", "unnoticed", "noticed"]


def test_the_limit_stops_a_check_and_the_next_probe_goes_on(desk):
    stock(desk, {"d.py": "D = 1\n"})
    check = f"{CHECK} && (grep -q 2 d.py || sleep 271)"
    verify(desk, {"calc.py": FIXED, "d.py": "D = 2\n", "other.py": "KEEP = 2\n"}, check)
    began = time.monotonic()
    assert list(marks(desk, seconds=4).values()) == ["noticed", "not-tried", "not-tried"]
    assert time.monotonic() - began < 7 and "stopped at the limit of 4 s" in desk.log
    commands = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
    assert ["sleep", "271"] not in commands
    assert list(marks(desk).values()) == ["noticed", "not-tried", "unnoticed"]
    assert "calc.py:2" not in desk.log and "had not ended after" in desk.log
    assert desk.log.index("undoing other.py") < desk.log.index("undoing d.py")
    assert check_branch(desk.project, desk.find()).verified
