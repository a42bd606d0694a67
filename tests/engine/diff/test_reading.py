"""Changed words, paired lines, syntax and folding."""

import difflib
import random

import pytest

from anchor_tui.engine.diff import syntax
from anchor_tui.engine.diff.model import parse_patch
from anchor_tui.engine.diff.words import changed_words, pair_lines
from anchor_tui.engine.review.shown_diff import DiffOptions, read_diff


@pytest.mark.parametrize(
    ("old", "new", "gone", "come"),
    [
        ("if count < limit:", "if count <= limit:", [], ["="]),
        ("total = price * rate", "total = prices * rate", ["price"], ["prices"]),
        ("call(a, b, c)", "call(x, b, y)", ["a", "c"], ["x", "y"]),
        ("naïve = größe + 1", "naïve = grösse + 1", ["größe"], ["grösse"]),
        ("return None", "raise Unheard(of)", [], []),
    ],
)
def test_changed_words(old, new, gone, come):
    before, after = changed_words(old, new)
    assert [old[i:j] for i, j in before] == gone and [new[i:j] for i, j in after] == come


def test_a_line_is_paired_with_its_like_past_an_inserted_one():
    added = ["# A new remark", "width = left + right + 1"]
    assert list(pair_lines(["width = left + right"], added)) == [(0, 1)]


def test_side_by_side_has_every_line_once_in_order_with_its_own_number():
    rng = random.Random(7)
    for _ in range(200):
        old, new = ([f"{rng.choice('abc')} {rng.choice('xyz')}\n" for _ in range(12)] for _ in "12")
        patch = "".join(difflib.unified_diff(old, new, "a/f", "b/f", n=99))
        ((hunk,),) = (file.hunks for file in parse_patch(f"diff --git a/f b/f\n{patch}"))
        left, right = (list(filter(None, side)) for side in zip(*hunk.pairs(), strict=True))
        assert [(line.old, f"{line.text}\n") for line in left] == list(enumerate(old, 1))
        assert [(line.new, f"{line.text}\n") for line in right] == list(enumerate(new, 1))


def files_of(desk, **options):
    return read_diff(desk.project, "fix", desk.evidence(), DiffOptions(**options)).files


def test_a_hunk_deep_inside_a_string_is_coloured_as_one(desk):
    text = 'TEXT = """\n' + "for a while\n" * 20 + 'if %s\n"""\nif %s: pass\n'
    desk.commit_on("dev", {"text.py": text % ("old", "old")})
    desk.hand_in({"text.py": text % ("new", "new")})
    added = [line for line in files_of(desk)[0].hunks[0].lines if line.sign == "+"]
    syntax.colour(added)
    assert [line.syntax[0][1] for line in added] == ["string", "keyword"]


def test_only_the_base_says_what_is_generated_and_hidden_text_is_never_folded(desk):
    desk.commit_on("dev", {".gitattributes": "*.pb.py linguist-generated\n"})
    claims = "*.pb.py linguist-generated\nsly.py linguist-generated\n"
    files = dict.fromkeys(("api.pb.py", "sly.py", "Cargo.lock", "tests/test_a.pb.py"), "x = 1\n")
    desk.hand_in({**files, ".gitattributes": claims, "yarn.lock": "x\u202e\n"})
    assert {file.path for file in files_of(desk) if file.is_folded} == {"api.pb.py", "Cargo.lock"}


def test_a_file_with_only_whitespace_changed_is_still_listed(desk):
    desk.hand_in({"other.py": "KEEP  =  1\n"})
    (file,) = files_of(desk, hides_whitespace=True)
    assert file.hunks == [] and file.facts == ["only whitespace changed"]
