"""Steps, checks and scope, as people type them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from anchor_tui.engine.plans.body import read_body
from anchor_tui.engine.scope import Gate, Scope, Violation, matches
from tests.support.projects import plan_text

HEADER = "| # | Task | Touches | Verify by | Route to |\n|---|---|---|---|---|\n"


def steps_of(text):
    return read_body(plan_text(steps=text)).steps


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "| 1 | Fix | a.py | `make` | mid |",
        HEADER + "\n  | **1.** | Fix | a.py | `make` | mid\n| | | | | |",
        "| 1 | Fix | a.py | `make` |",
        "No | Task | Touches | Verify by\n:-|--|--|-:\n1 | Fix | a.py | `make`",
        "| Step | Check | Task | Files |\n|-|-|-|-|\n| 1 | `make` | Fix | `a.py` |",
        "| Task | Touches | Verify by |\n|-|-|-|\n| Fix | a.py | `make` |",
        "| Port | Use |\n|-|-|\n| 80 | web |\n\n" + HEADER + "| 1 | Fix | a.py | `make` | |",
        "```\n| 1 | No | b | `x` |\n```\n" + HEADER + "| 1 | Fix | a.py | `make` <!-- c --> | |",
    ],
)
def test_tables(text):
    assert [(s.task, s.touches, s.check) for s in steps_of(text)] == [("Fix", ("a.py",), "make")]


@pytest.mark.parametrize(
    ("cell", "check"),
    [
        (r"`ls \| wc -l`", "ls | wc -l"),
        ("`ls | wc -l`", "ls | wc -l"),
        ("`` echo `date` ``", "echo `date`"),
        ("`grep -c x f` = 0", None),
        ("`make` and `make test`", "make && make test"),
        ("`make test` passes", "make test"),
        ("`mytool --strict`", "mytool --strict"),
        ("`scripts/check.py`", "scripts/check.py"),
        ("`tests/test_a.py`", None),
        ("`parse_config()`", None),
        ("`test_add`", None),
        *((f"`{name}`", None) for name in ("Makefile", ".gitignore", "src/app", "a.py::t[1]")),
        ("pytest -q", None),
        ("` `", None),
    ],
)
def test_verify_by_is_a_check_only_if_it_says_no_more_than_that_a_command_passes(cell, check):
    assert steps_of(f"{HEADER}| 1 | Fix | a.py | {cell} | mid |")[0].check == check


def test_a_list_item_keeps_what_stands_under_it():
    steps = steps_of("1. One\n   1. inner\n   ```\n2. code\n   ```\n1) Two")
    assert [step.task for step in steps] == ["One\n   1. inner\n   ```\n2. code\n   ```", "Two"]


def test_a_list_wins_over_a_table_of_something_else():
    steps = steps_of("1. Open the ports\n\n| Port | Use |\n|-|-|\n| 80 | web |")
    assert steps[0].task.startswith("Open the ports")


@pytest.mark.parametrize("top", ["", "# Plan: x\n", "## Goal\n1. no\n## Tasks\n"])
@pytest.mark.parametrize("steps", ["1. a\n2. b\n", "| 1 | a |\n| 2 | b |\n"])
def test_steps_with_no_steps_heading(top, steps):
    work = read_body(f"{top}{steps}## Done when\n1. no\n")
    assert [step.task for step in work.steps] == ["a", "b"]


def test_only_the_steps_section_counts():
    assert (
        read_body("## Goal\n1. a\n| 1 | b |\n## Steps\n\n## Done when\n1. c\n").listed_steps == ()
    )


@pytest.mark.parametrize(
    ("cell", "paths"),
    [
        ("a.py, tests", ("a.py", "tests")),
        ("`a b.py` (new), `src/**`", ("a b.py", "src/**")),
        ("new file app/x.py and its tests", ("app/x.py",)),
        ("a.py<br>**b.py** (see c.py)", ("a.py", "b.py")),
        ("none", ()),
        ("—", ()),
    ],
)
def test_touches(cell, paths):
    work = read_body(plan_text(steps=f"{HEADER}| 1 | Fix | {cell} | | |"))
    assert work.scope == (Scope(paths, is_from_touches=True) if paths else None)


@pytest.mark.parametrize(
    ("section", "scope"),
    [
        ("## Files in scope\n", Scope(())),
        ("### Files in scope:\n1. a.py\n2. `b.py`: new, like c.py", Scope(("a.py", "b.py"))),
        ("## Files in scope\na.py, é.py — see c.py", Scope(("a.py", "é.py"))),
        ("## Files in scope\n- Makefile: add a rule\n- New: `b.py`", Scope(("Makefile", "b.py"))),
        ("## Files in scope\n<one path\na.py>\n(none)", Scope(())),
        ("## Files in scope\n- a.py — do not change the API", Scope(("a.py",))),
        ("## Files in scope\n- Do not touch:\n  - b.py\n- a.py", Scope(("a.py",), ("b.py",))),
        ("## Files in scope\n- a.py\n\n**Do not touch:**\n- b.py", Scope(("a.py",), ("b.py",))),
        ("## Files in scope\n- a.py\n### Out of scope\n- b.py", Scope(("a.py",), ("b.py",))),
        ("## Files in scope\nDo not edit these:\nb.py\nEdit:\na.py", Scope(("a.py",), ("b.py",))),
        ("## Files in scope\n- src/ (except src/b.py)", Scope(("src/",), ("src/b.py",))),
        ("## Files in scope\n- b.py (read-only)", Scope((), ("b.py",))),
        ("## Files in scope\n- src/exclude/\n- readonly", Scope(("src/exclude/", "readonly"))),
        ("## Files in scope\nAllowed generated files:\n## Next\nsome words", Scope(())),
        (
            "## Files in scope\n- **Allowed generated files:** *.lock, x",
            Scope((), (), ("*.lock", "x")),
        ),
    ],
)
def test_scope_sections(section, scope):
    assert read_body(section).scope == scope


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("./src/", "src/a/b.py", "src2/a.py"),
        ("*.lock", "a.lock", "a/b.lock"),
        ("**/a.py", "a.py", "lib/data.py"),
        ("src/*/", "src/a/b/c.py", "src/a.py"),
        ("src\\a?.py", "src/ab.py", "src/a/.py"),
        ("app/[id].py", "app/[id].py", "app/i.py"),
    ],
)
def test_patterns(pattern, inside, outside):
    assert matches(inside, [pattern]) and not matches(outside, [pattern])


@pytest.mark.parametrize("path", ["src/../lib/b.py", "src/b.py", "src/spec.md", "/src/a.py"])
def test_the_gate(path):
    gate = Gate(Scope(("src",), ("src/b.py",)), specs=("src/spec.md",))
    gate.admit(["src/a.py"])
    with pytest.raises(Violation):
        gate.admit(["src/a.py", path])


@given(st.lists(st.sampled_from([*"|`\\\n -*<>():,1.a", "1. ", "|-|-|\n", "except "]), max_size=40))
def test_any_text_gives_numbered_steps_and_a_scope(pieces):
    body = "".join(pieces)
    work = read_body(f"## Files in scope\n{body}\n\n## Steps\n{body}")
    assert [step.number for step in work.steps] == list(range(1, len(work.steps) + 1))
    assert all(step.task for step in work.steps) and all(work.scope.allowed)
