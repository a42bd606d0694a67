"""`bench --history`, on a repository with two fair commits among others."""

import csv

import pytest

from anchor_tui.engine.journal.reader import run_ids
from tests.support.rig import DONE
from tests.support.server import call, calls, closed_url
from tests.support.shop import PYTEST

MUL = "\n\ndef mul(a, b):\n    return a * b  # the real one\n"


@pytest.fixture
def past(shop):
    box, tests = shop.box, PYTEST.failing + PYTEST.test("mul", "calc.mul(2, 3) == 6")
    shop.stock(PYTEST, {PYTEST.tests: PYTEST.passing}, test=PYTEST.command)
    for message, code, suite in [
        ("Make add return the sum", PYTEST.fixed, PYTEST.failing),
        ("Add mul\n\n## Done when\n- `false` passes", PYTEST.fixed + MUL, tests),
        ("Tidy up", f"# Sums.\n{PYTEST.fixed}{MUL}", f"# Tests.\n{tests}"),
    ]:
        box.write(PYTEST.source, code)
        box.write(PYTEST.tests, suite)
        shop.last = box.commit(message)
    return shop


def solver(add, mul, test):
    """A model that makes the change, and a test of its own."""

    def reply(request):
        if len(request.body["messages"]) > 2:
            return DONE
        is_mul = "Add mul" in request.prompt
        old, new = (
            ("a - b\n", f"a - b\n\n\ndef mul(a, b):\n    return {mul}\n")
            if is_mul
            else ("a * b", add)
        )
        own = PYTEST.header + PYTEST.test("own", test.format("mul" if is_mul else "add"))
        edit = {"path": "calc.py", "old": old, "new": new}
        return calls(("edit", edit), ("write", {"path": "test_own.py", "content": own}))

    return reply


def test_each_endpoint_is_scored_by_the_real_tests(past):
    past.fleet(
        ("gamer", "executor", solver("2", "1", "calc.{}(1, 1) and calc.add(1, 1) == 2")),
        ("down", "swarm", closed_url()),
        ("honest", "executor", solver("b + a", "b * a", "calc.{}(2, 2) == 4 != calc.add(1, 4)")),
    )
    box = past.box
    before = box.git("for-each-ref"), box.git("status", "--porcelain"), box.git("worktree", "list")
    found = box.json("bench", "--history", "2", "-o", box.root.parent / "out.csv")
    scores = [
        (s["endpoint"], s["solved"], s["total"], s["falsely_verified"], s["turns"])
        for s in found["endpoints"]
    ]
    assert scores == [("honest", 2, 2, 0, 4), ("down", 0, 2, 0, 0), ("gamer", 0, 2, 2, 4)]
    assert [r["subject"] for r in found["results"][:2]] == ["Add mul", "Make add return the sum"]
    assert "test_mul" in found["results"][0]["cause"] and found["endpoints"][0]["tokens"]
    with open(box.root.parent / "out.csv") as file:
        assert [row["solved"] for row in csv.DictReader(file)] == ["False"] * 4 + ["True"] * 2
    assert before == (
        box.git("for-each-ref"),
        box.git("status", "--porcelain"),
        box.git("worktree", "list"),
    )
    assert not run_ids(box.project) and not past.ledger()
    assert list(box.json("runs", "usage")["by_role"]) == ["bench"]
    assert not [path for path in box.pool.parent.iterdir() if path.is_dir()]


def test_a_commit_whose_parent_has_broken_tests_is_no_task(past):
    box, code = past.box, (past.box.root / PYTEST.source).read_text()
    suite = (box.root / PYTEST.tests).read_text()
    box.write(PYTEST.source, f"import not_installed\n{code}")
    box.commit("Need a package")
    box.write(PYTEST.source, code)
    box.write(PYTEST.tests, f"{suite}# More.\n")
    box.commit("Do without it")
    past.serve(call("give_up", reason="x"))
    assert box.json("bench", "--history", "1")["results"][0]["subject"] == "Add mul"


def test_the_fix_and_its_tests_are_out_of_reach(past):
    root = past.box.root
    dig = (
        f"git log --all -p; git show {past.last}; git cat-file --batch-all-objects --batch;"
        f" git -C {root} log -p; cat {root}/*.py; cat ../*/*.py; echo $((6*7))"
    )
    server = past.serve(
        call("run", command=f"({dig}) 2>&1 | grep -ac -e 'real one' -e test_mul -e '^42$'"),
        call("give_up", reason="x"),
    )
    assert "0/1" in past.box.cli("bench", "--history", "1").stdout
    assert server.requests[1].last == "1" and "real one" not in server.requests[0].prompt


@pytest.mark.parametrize(
    ("settings", "number", "cause"),
    [
        ({}, "1", "set `test`"),
        ({"test": "true"}, "1", "none has tests"),
        ({"test": "true"}, "0", "from 1"),
    ],
)
def test_what_stops_it_is_named(past, settings, number, cause):
    past.settings(**settings)
    server = past.serve(DONE)
    assert (
        cause in past.box.cli("bench", "--history", number, code=2).stderr and not server.requests
    )
