"""Which parts of Done when are commands that must exit 0."""

import time

import pytest

from anchor_tui.engine.plans.body import read_body
from tests.support.rig import CHECK, FIX, WRONG, table
from tests.support.shop import with_each_runner


def done_when(text, heading="Done when"):
    return read_body(f"# Plan\n\n## Goal\nIt works.\n\n## {heading}\n{text}\n")


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("- `pytest -q`", ["pytest -q"]),
        ("- [ ] `pytest` passes.", ["pytest"]),
        ("1. **`npm test`** still passes", ["npm test"]),
        ("`go test ./...` is green", ["go test ./..."]),
        ("- `ruff check .` and `mypy src` are clean", ["ruff check .", "mypy src"]),
        ("- `CI=1 ./check.sh --all`\n  exits with code 0", ["CI=1 ./check.sh --all"]),
        ("- All existing tests pass: `make test`", ["make test"]),
        ("- The tests pass (`cargo test`)", ["cargo test"]),
        ("- Run `tox`", ["tox"]),
        ("- `timeout 60 pytest` passes (3 tests)", ["timeout 60 pytest"]),
        ("- `(cd web && npm test)` passes, including the new test", ["(cd web && npm test)"]),
        ("- `cargo build --release` compiles without errors", ["cargo build --release"]),
        ("- `pytest tests/test_reset.py` ✅", ["pytest tests/test_reset.py"]),
        ("- `git diff --exit-code` passes", ["git diff --exit-code"]),
        ("### Web\n- `npm test`", ["npm test"]),
        ("- `! grep -r TODO src` succeeds", ["! grep -r TODO src"]),
        ("```sh\npytest  # all of them\nruff check .\n```", ["pytest", "ruff check ."]),
        ("These must pass:\n```\n$ cd web\n$ npm test\n```", ["cd web && npm test"]),
    ],
)
@pytest.mark.parametrize("heading", ["Done when", "Acceptance Criteria"])
def test_a_command_that_must_pass(text, commands, heading):
    body = done_when(text, heading)
    assert (list(body.final_checks), body.criteria) == (commands, ())


@pytest.mark.parametrize(
    "text",
    [
        "- `grep -c x f` = 0",
        "- `grep -r TODO src` returns nothing",
        "- `python app.py --version` prints 2.0",
        "- `pytest` fails without the fix",
        "- `pytest` passes except on Windows",
        "- No tests pass: `pytest`",
        "- `make test` exits 1",
        "- `test_login` passes",
        "- `tests/test_login.py` passes",
        "- `parse_config()`",
        "- `scripts/data.json`",
        "- `import calc` succeeds",
        "- `pytest <file>` passes",
        "- `npm run dev`",
        "- `git push` succeeds",
        "- `rm -rf build`",
        "- `grep -c TODO f` returns 0",
        "- `grep -rn old src` is clean",
        "- `gofmt -l .` is clean",
        "- `./src/app.py` is clean",
        "- Run `git clean -fdx`",
        "- `./deploy.sh production` succeeds",
        "- `npm run db:reset`",
        "- `python manage.py migrate` succeeds",
        "- `npm run test:watch`",
        "- `pytest path/to/test.py`",
        "- These must now fail:\n  - `python3 app.py --bad`",
        "- In `web/`:\n  - `npm test`",
        "### Do not run\n- `./slow.sh`",
        "Bad input must be rejected\n```sh\npython3 app.py --bad\n```",
        "```python\nmake = 1\n```",
        "```sh\n$ python app.py\n42\n```",
        "```sh\ngrep -c x f  # 0\n```",
        "This must fail:\n```sh\nmake test\n```",
    ],
)
def test_anything_else_stays_prose(text):
    body = done_when(text)
    assert body.final_checks == () and body.criteria


def test_a_command_in_a_comment_is_nothing():
    body = done_when("<!-- - `pytest` passes -->")
    assert (body.final_checks, body.criteria) == ((), ())


@pytest.mark.parametrize(
    ("item", "check"),
    [
        ("Fix add. `pytest -q` passes.", "pytest -q"),
        ("Fix add\n   - Verify by: `make test`", "make test"),
        ("Run `python migrate.py`", None),
        ("Make sure that `pytest` can find it", None),
    ],
)
def test_a_numbered_steps_check(item, check):
    assert read_body(f"## Steps\n1. {item}\n").steps[0].check == check


@pytest.mark.parametrize("piece", ["```a\n", "`a` and ", " ", "still ", "- `\n", "a\n"])
def test_reading_takes_linear_time(piece):
    started = time.process_time()
    done_when(piece * 30_000 + "`x`")
    done_when(f"- {(piece * 2000)[:1900]}`x`\n" * 100)
    assert time.process_time() - started < 3


def test_a_line_that_only_asks_for_the_checks_is_not_left_as_prose():
    body = read_body("## Done when\n- Every step's check passes.\n- The checks pass on Windows\n")
    assert body.criteria == ("The checks pass on Windows",)


def plan_with(rig, criteria):
    steps = table(("Fix add", "", None))
    text = f"# Fix\n\n## Goal\nIt adds.\n\n## Steps\n{steps}\n\n## Done when\n{criteria}\n"
    rig.box.write(".plans/bugs/fix.md", text)


@with_each_runner
def test_a_command_under_done_when_verifies_and_the_rest_is_listed(shop, suite):
    shop.stock(suite)
    plan_with(shop, f"- `{suite.command}` passes\n- `grep -c x f` = 0\n- `{suite.source}`")
    assert shop.box.json("plan", "show", "fix")["checks"] == [
        {"command": suite.command, "from": "the whole plan"}
    ]
    shop.serve(shop.reply({suite.source: suite.fixed}))
    assert shop.run()["verified"] and "grep" not in shop.log
    unchecked = shop.box.json("review", "fix")["unchecked"]
    assert unchecked[-2:] == ["`grep -c x f` = 0", f"`{suite.source}`"]


def test_the_model_is_told_when_such_a_command_fails(rig):
    plan_with(rig, f"- `{CHECK}`")
    server = rig.serve(WRONG, FIX)
    assert rig.run()["verified"] and f"`{CHECK}` failed" in server.requests[1].prompt
