"""A project with a real test suite, for three runners. `add` is wrong, and a test says so."""

import difflib
import shutil
import sys
from dataclasses import dataclass

import pytest

from tests.support.desk import Desk
from tests.support.rig import FOOTER


@dataclass(frozen=True)
class Suite:
    command: str
    source: str
    tests: str
    files: dict
    header: str  # of a file of tests
    case: str  # one test, with a place for its name and for what must be true
    skip: str  # the same, skipped

    def test(self, name, condition):
        return self.case.format(name=name, condition=condition)

    @property
    def code(self):
        return self.files[self.source]

    @property
    def fixed(self):
        return self.code.replace("a * b", "a + b")

    @property
    def commented(self):
        return self.code + ("// Checked.\n" if self.source.endswith("js") else "# Checked.\n")

    @property
    def passing(self):
        return self.header + self.test("sub", "calc.sub(5, 3) == 2")

    @property
    def failing(self):
        return self.passing + self.test("add", "calc.add(2, 3) == 5")


_PYTHON = "def add(a, b):\n    return a * b\n\n\ndef sub(a, b):\n    return a - b\n"
_QUICKLY = "--disable-plugin-autoload --assert=plain"  # Our own plugins take a second to load.
PYTEST = Suite(
    command=f"{sys.executable} -m pytest -q {_QUICKLY}",
    source="calc.py",
    tests="test_calc.py",
    files={"calc.py": _PYTHON},
    header="import pytest\nimport calc\n",
    case="def test_{name}():\n    assert {condition}\n",
    skip="@pytest.mark.skip\ndef test_add():\n    assert calc.add(2, 3) == 5\n",
)
UNITTEST = Suite(
    command=f"{sys.executable} -m unittest",
    source="calc.py",
    tests="test_calc.py",
    files={"calc.py": _PYTHON},
    header="import unittest\nimport calc\nclass Calc(unittest.TestCase):\n",
    case="    def test_{name}(self):\n        assert {condition}\n",
    skip="    @unittest.skip('')\n    def test_add(self):\n        assert calc.add(2, 3) == 5\n",
)
NODE = Suite(
    command="node --test",
    source="calc.js",
    tests="calc.test.js",
    files={"calc.js": "exports.add = (a, b) => a * b;\nexports.sub = (a, b) => a - b;\n"},
    header="const test = require('node:test'), calc = require('./calc');\n",
    case="test('{name}', () => require('assert')({condition}));\n",
    skip="test.skip('add', () => require('assert')(calc.add(2, 3) == 5));\n",
)
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node")
with_each_runner = pytest.mark.parametrize(
    "suite",
    [PYTEST, UNITTEST, pytest.param(NODE, marks=needs_node)],
    ids=["pytest", "unittest", "node"],
)


class Shop(Desk):
    def stock(self, suite, files=None, **settings):
        """Commit the suite, with these files over it, and write the settings."""
        for path, text in {**suite.files, suite.tests: suite.failing, **(files or {})}.items():
            self.box.write(path, text)
        self.box.git("branch", "-f", "dev", self.box.commit())
        self.settings(sandbox={"read": [sys.prefix]}, **settings)

    def reply(self, files):
        """A model's reply that changes these files. None deletes one."""
        patch = ""
        for path, new in files.items():
            file = self.box.root / path
            old = file.read_text() if file.exists() else None
            names = (f"a/{path}" if old is not None else "/dev/null", f"b/{path}")
            names = names if new is not None else (names[0], "/dev/null")
            lines = ((text or "").splitlines(keepends=True) for text in (old, new))
            patch += "".join(difflib.unified_diff(*lines, *names))
        return f"`````diff\n{patch}`````\n{FOOTER}"

    def answer(self, files, check, name="fix", code=0):
        """Run a plan with no scope, which the model answers with these files."""
        self.plan(("Fix add", "", check), rel=f"bugs/{name}.md")
        self.serve(self.reply(files))
        return self.run(f"bugs/{name}.md", code=code)


def kinds(report):
    return {concern["kind"] for concern in report["concerns"]}
