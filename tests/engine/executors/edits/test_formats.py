import pytest

OLD = "def add(a, b):\n    return a - b\n"
NEW = "def add(a, b):\n    return a + b\n"
CALC = {"calc.py": OLD}
TWO = {**CALC, "other.py": "X = 1\n"}
FENCE = f"```python\n{NEW}```\n"
HUNK = " def add(a, b):\n-    return a - b\n+    return a + b\n"
HEADER = "--- a/calc.py\n+++ b/calc.py\n"
FOOTER = "\n## Result\n- Fixed it.\n\n## How to verify\n```sh\npytest calc.py\n```\n"


def block(old, new, path="calc.py"):
    return f"File: {path}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"


BLOCK = block("    return a - b\n", "    return a + b\n").partition("\n")[2]


@pytest.mark.parametrize("footer", ["", FOOTER])
@pytest.mark.parametrize(
    "reply",
    [
        *(
            f"{label}\n{FENCE}"
            for label in [
                "File: calc.py",
                "**File:** `calc.py`\n",
                "**File: calc.py**",
                "### File: ./calc.py (updated)",
                "calc.py",
                "# calc.py",
                "1. **calc.py**:",
                "Updated `calc.py`",
                "File: calc.py\nHere it is:",
            ]
        ),
        *(f"```{tag}\n{NEW}```" for tag in ["calc.py", "python:calc.py", 'py title="calc.py"']),
        f"```\nFile: calc.py\n{NEW}```",
        f"````markdown\nFile: calc.py\n{FENCE}````",
        f"File: calc.py\n~~~\n{NEW}~~~",
        f"File: calc.py\n{FENCE}".replace("\n", "\r\n"),
        "- calc.py\n  ```\n  def add(a, b):\n      return a + b\n  ```",
        f"Before, calc.py:\n```\n{OLD}```\nAfter:\n{FENCE}",
        f"other.py (no changes needed)\n```\n# nothing\n```\ncalc.py\n{FENCE}",
        f"calc.py\n{BLOCK}",
        f"calc.py\n{BLOCK}calc.py\n{BLOCK}",
        f"calc.py\n```python\n{BLOCK}```",
        f"```python\ncalc.py\n{BLOCK}```",
        f"In `calc.py`, change this:\n```\n{BLOCK}```",
        block("return a - b\n", "return a + b\n"),
        block("return a - b\n", "    return a + b\n"),
        block("a - b\n", "a + b\n"),
        block(f"\n{OLD}\n", f"\n{NEW}\n"),
        block("def add(a, b):  \n\treturn a - b\n", "def add(a, b):  \n\treturn a + b\n"),
        f"```diff\n{HEADER}@@ -1,2 +1,2 @@\n{HUNK}```",
        f"```diff\n{HEADER}@@ -40,7 +40,9 @@\n{HUNK}\n```",
        f"```\n{HEADER}@@ ... @@\n{HUNK[1:]}```",
        f"{HEADER}@@ -1,2 +1,2 @@\n{HUNK}\nThat is all:\n- it adds now\n",
        f"calc.py\n```diff\n{HUNK[1:]}```",
        f"--- calc.py\t2020-01-01\n+++ calc_fixed.py\n@@\n{HUNK}",
    ],
)
def test_one_fix_however_it_is_written(tree, reply, footer):
    assert tree.after(TWO, f"{reply}\n{footer}") == {**TWO, "calc.py": NEW}
    assert [(c.path, c.added, c.removed) for c in tree.changes] == [("calc.py", 1, 1)]


@pytest.mark.parametrize(
    "reply",
    [
        "File: pkg/new.py\n```\nX = 1\n```",
        "pkg\\new.py\n```\nX = 1\n```",
        block("", "X = 1\n", "pkg/new.py"),
        "--- /dev/null\n+++ b/pkg/new.py\n@@ -0,0 +1 @@\n+X = 1\n",
    ],
)
def test_a_new_file(tree, reply):
    assert tree.after(CALC, reply) == {**CALC, "pkg/new.py": "X = 1\n"}


def test_delete_and_rename_in_one_diff(tree):
    reply = (
        "diff --git a/calc.py b/lib/sum.py\nrename from calc.py\nrename to lib/sum.py\n"
        f"--- a/calc.py\n+++ b/lib/sum.py\n@@ -1,2 +1,2 @@\n{HUNK}"
        "--- a/other.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-X = 1\n"
    )
    assert tree.after(TWO, reply) == {"lib/sum.py": NEW}
    assert {change.path for change in tree.changes} == {"calc.py", "other.py", "lib/sum.py"}


def test_a_delete_after_a_bare_rename_hits_its_own_file(tree):
    reply = (
        "diff --git a/calc.py b/sum.py\nrename from calc.py\nrename to sum.py\n"
        "--- a/other.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-X = 1\n"
    )
    assert tree.after(TWO, reply) == {"sum.py": OLD}


@pytest.mark.parametrize("reply", [f"calc.py\n{FENCE}", f"Calc.py\n{BLOCK}"])
def test_a_dropped_folder_makes_no_second_file(tree, reply):
    assert tree.after({"src/calc.py": OLD}, reply) == {"src/calc.py": NEW}


@pytest.mark.parametrize(
    "reply",
    [
        f"You could add this to test_calc.py:\n{FENCE}",
        "run.py\n```console\n$ python run.py\n```\n" + f"```\n{OLD}```",
    ],
)
def test_samples_are_not_edits(tree, reply):
    assert tree.after(CALC, reply) == CALC


def test_a_fence_with_no_path_needs_one_shown_file(tree):
    assert tree.after(TWO, FENCE) == TWO
    assert tree.after(TWO, FENCE + FOOTER, ["calc.py"])["calc.py"] == NEW


@pytest.mark.parametrize(
    ("outer", "inner"), [("```", "```sh"), ("````", "```"), ("~~~", "```"), ("````", "```sh")]
)
def test_markdown_keeps_its_fences(tree, outer, inner):
    text = f"# Use\n\nFile: x.py\n{inner}\nmake\n```\n\n{BLOCK}\nThe end.\n"
    assert tree.after({}, f"File: a.md\n{outer}markdown\n{text}{outer}\n{FOOTER}") == {"a.md": text}


@pytest.mark.parametrize("heading", ["", "## Result\n", "File: x.py\n"])
def test_a_fence_that_may_have_ended_early_is_refused(tree, heading):
    reply = f"File: a.md\n```markdown\n# Use\n```\n{heading}make\n```\nThe end.\n```\n{FOOTER}"
    assert "four backticks" in tree.refusal({}, reply)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Install\n=======\nold\n", "Install\n=======\nnew\n"),
        ("<<<<<<< HEAD\nours\n=======\ntheirs\n>>>>>>> dev\n", "ours\n"),
        ("```\nold\n```\n", "```\nnew\n"),
        (BLOCK, BLOCK.replace("+", "*")),
        ("old\n", "Heading\n=======\n"),
    ],
)
def test_blocks_may_hold_markers_and_fences(tree, old, new):
    after = tree.after({"a.rst": f"top\n{old}end\n"}, block(old, new, "a.rst"))
    assert after == {"a.rst": f"top\n{new}end\n"}


def test_a_misquote_after_an_underline_is_not_applied_at_the_underline(tree):
    reply = block("Install\n=======\nwrong\n", "Install\n=======\nnew\n", "a.rst")
    assert "several `=======`" in tree.refusal({"a.rst": "Install\n=======\nold\n"}, reply)


@pytest.mark.parametrize("unit", ["    ", "\t", "  "])
def test_new_lines_take_the_files_indentation(tree, unit):
    def code(*lines):
        return "".join(f"{line}\n" for line in lines).replace(">", unit)

    reply = block("if a:\n    go()\n", "if a:\n    if b:\n        go()\n")
    after = tree.after({"calc.py": code("def f():", ">if a:", ">>go()")}, reply)
    assert after == {"calc.py": code("def f():", ">if a:", ">>if b:", ">>>go()")}


def test_a_hunks_number_breaks_a_tie_only_when_it_is_right(tree):
    files = {"calc.py": "x\ny\nx\n"}
    assert tree.after(files, f"{HEADER}@@ -3 +3 @@\n-x\n+z\n") == {"calc.py": "x\ny\nz\n"}
    assert "lines 1, 3" in tree.refusal(files, f"{HEADER}@@ -9 +9 @@\n-x\n+z\n")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (block("    return a * b\n", "    return 1\n"), f"from line 1:\n```\n{OLD}```"),
        (block("b\n", "c\n"), "several places"),
        (block("", "X = 1\n"), "no old lines"),
        (block("x\n", "y\n", "calk.py"), "did you mean calc.py"),
        (block("    return a - b\n", "    return 1\n=======\n"), "several `=======`"),
        ("calc.py\n<<<<<<< SEARCH\nx\n=======\ny\n", "not closed"),
        ("calc.py\n<<<<<<< SEARCH\nx\n>>>>>>> REPLACE\n", "no `=======`"),
        ("calc.py\nx\n=======\ny\n>>>>>>> REPLACE\n", "no `<<<<<<< SEARCH`"),
        (f"calc.py\n```\n{NEW}", "not closed"),
        (f"calc.py\n```\ndef add(a, b):\n{BLOCK}```", "edit markers"),
        (f"calc.py\n{FENCE}calc.py\n{FENCE.replace('+', '*')}", "two versions"),
        ("```\nprint(add(1, 2))\n```", "names no file"),
        ("File: new.py\nRun it:\n```sh\nls\n```", "directly above"),
        ("File: a\n```\nx\n```\nFile: a/b\n```\ny\n```", "both a file"),
        ("diff --git a/l b/l\nnew file mode 120000\n@@ -0,0 +1 @@\n+calc.py", "links"),
        (f"calc.py\n{FENCE}" + block("x\n", "y\n", "gone.py"), "does not exist"),
    ],
)
def test_the_model_is_told_what_to_mend(tree, reply, cause):
    assert cause in tree.refusal(CALC, reply)
