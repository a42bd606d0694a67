"""Ways of writing an edit that models bring along from other tools."""

import pytest

OLD = "def add(a, b):\n    return a - b\n"
NEW = OLD.replace("-", "+")
FIX = f"File: calc.py\n```python\n{NEW}```\n"


def block(opener, closer):
    return f"{opener}\n    return a - b\n=======\n    return a + b\n{closer}\n"


@pytest.mark.parametrize(
    "reply",
    [
        block("------- SEARCH", "+++++++ REPLACE"),
        block("<<<<<<< ORIGINAL", ">>>>>>> UPDATED"),
        block("<<<<<<< search", ">>>>>>> replace"),
        block("<<<<<<< SEARCH>", ">>>>>>> REPLACE"),
        block("<<<<<<< SEARCH", ">>>>>>>"),
        block("<<<<<<< SEARCH\n:start_line:2\n-------", ">>>>>>> REPLACE"),
        "*** Begin Patch\n*** Update File: calc.py\n@@ def add(a, b):\n"
        "-    return a - b\n+    return a + b\n*** End Patch\n",
        f"```python\n# calc.py\n{NEW}```\n",
        f"File: calc.py\n```python\n# calc.py\n{NEW}```\n",
        f"File: calc.py\n```python\n# File: calc.py\n{NEW}```\n",
        f"File: calc.py\n```python\nFile: calc.py\n{NEW}```\n",
        f"**Before:**\n```python\n{OLD}```\n**After:**\n```python\n{NEW}```\n",
        f"{FIX}\n## Result\nDone.\n## How to verify\n`calc.py`\n```\n>>> add(1, 2)\n3\n```\n",
        f"{FIX}\n## Result\n```diff\n-    return a - b\n+    return a + b\n```\n",
        f"{FIX}\n## How to verify\nCreate `try.py`:\n```python\nimport calc\n```\n",
        f"{FIX}\nYou could create `try.py` to see it:\n```python\nimport calc\n```\n",
    ],
)
def test_each_makes_the_one_change(tree, reply):
    assert tree.after({"calc.py": OLD}, reply) == {"calc.py": NEW}


@pytest.mark.parametrize(
    "second",
    [
        "```python\n# lib/new.py\nA = 1\n```",
        "Create `lib/new.py`:\n```python\nA = 1\n```",
        "### 2. Create a new file `lib/new.py` with the following content:\n```python\nA = 1\n```",
        "**lib/new.py** (new file)\n```python\nA = 1\n```",
        "File: lib/new.py\nIt holds the constant.\n\n```python\nA = 1\n```",
        "*** Begin Patch\n*** Add File: lib/new.py\n+A = 1\n*** End Patch",
    ],
)
def test_a_second_file_is_not_dropped(tree, second):
    after = tree.after({"calc.py": OLD}, f"{FIX}\n{second}\n")
    assert after == {"calc.py": NEW, "lib/new.py": "A = 1\n"}


def test_a_file_that_opens_with_its_own_name_keeps_that_line(tree):
    after = tree.after({"calc.py": f"# calc.py\n{OLD}"}, f"```python\n# calc.py\n{NEW}```")
    assert after == {"calc.py": f"# calc.py\n{NEW}"}


@pytest.mark.parametrize(
    "body",
    [
        "    # ... (rest of the code remains the same)",
        "    pass  # unchanged",
        "    ...  # same as before",
        "    # (no changes)",
        "    # [previous implementation]",
        "    # existing implementation goes here",
        "    # ... (omitted)",
        "    # ... (truncated)",
        "<<<<<<< HEAD\n    return a - b\n=======\n    return a + b\n>>>>>>> fix",
    ],
)
def test_a_body_is_not_replaced_by_a_stand_in(tree, body):
    tree.refusal({"calc.py": OLD}, f"File: calc.py\n```python\ndef add(a, b):\n{body}\n```\n")


def test_a_remark_beside_real_code_is_no_stand_in(tree):
    new = NEW.replace("+ b", "+ b  # unchanged") + "# no changes\n"
    assert tree.after({"calc.py": OLD}, f"File: calc.py\n```\n{new}```")["calc.py"] == new


def test_line_numbers_and_diff_signs_do_not_become_content(tree):
    files = {"a.ini": "[a]\nx = 1\ny = 2\n"}
    for body in ("1 | [a]\n2 | x = 3\n3 | y = 2", " [a]\n-x = 1\n+x = 3\n y = 2"):
        tree.refusal(files, f"File: a.ini\n```ini\n{body}\n```\n")
