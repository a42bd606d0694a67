"""Problem replies recorded from SmolLM2-360M-Instruct."""

from pathlib import Path

import pytest

REPLIES = Path(__file__).parent / "replies"
FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "parity.py": "def is_even(n):\n    return n % 2 == 1\n",
    "text.py": "def shout(s):\n    return s.lower()\n\n\ndef whisper(s):\n    return s.lower()\n",
    "seq.py": "def first(xs):\n    return xs[0]\n\n\ndef last(xs):\n    return xs[1]\n",
    "stats.py": "def mean(xs):\n    return sum(xs) / len(xs)\n",
}
APPLIED = {
    "right-fix-then-echo-two-blocks": ("calc.py", "a - b", "a + b"),
    "prose-around-fence-no-path": ("stats.py", "len(xs)", "len(xs) if xs else 0"),
    # Well-formed, but on the wrong function: only the step's check can tell.
    "search-replace-wrong-line": ("seq.py", "xs[0]", "xs[-1]"),
}
NO_CHANGE = {
    "no-path-unchanged-file": "calc.py",
    "placeholder-path-prompt-echo-cut-off": "calc.py",
    "bare-code-no-fence": "calc.py",
    "anchor-repetition-loop": "calc.py",
    "json-ends-at-unescaped-quote": "text.py",
    "json-newlines-lost": "seq.py",
    "json-drops-a-function": "seq.py",
}
REFUSED = {
    "echoed-example-search-block": ("parity.py", "not closed"),
    "anchor-footer-quoted-no-work": ("calc.py", "not closed"),
    "whole-file-drops-a-function": ("text.py", "drops whisper"),
}


def reply(name):
    return (REPLIES / f"{name}.txt").read_text()


def test_every_recording_has_an_expectation():
    assert {file.stem for file in REPLIES.iterdir()} == {*APPLIED, *NO_CHANGE, *REFUSED}


@pytest.mark.parametrize("name", APPLIED)
def test_applied(tree, name):
    path, old, new = APPLIED[name]
    assert tree.after(FILES, reply(name), [path]) == {**FILES, path: FILES[path].replace(old, new)}


@pytest.mark.parametrize("name", NO_CHANGE)
def test_changes_nothing(tree, name):
    assert tree.after(FILES, reply(name), [NO_CHANGE[name]]) == FILES
    assert tree.changes == []


@pytest.mark.parametrize("name", REFUSED)
def test_refused(tree, name):
    path, cause = REFUSED[name]
    assert cause in tree.refusal(FILES, reply(name), [path])
