import random

import pytest
from rich.cells import cell_len
from textual.app import App

from anchor_tui.engine.diff.hidden import with_names
from anchor_tui.engine.diff.model import parse_patch
from anchor_tui.engine.git.diff import split_patch
from anchor_tui.styles.themes import DARK
from anchor_tui.widgets.document import Document, Passage, lay_out_passage


def staged_patch(box):
    box.git("add", "--all")
    return parse_patch(box.git("-c", "core.quotePath=false", "diff", "--cached", "-M"))


def test_every_kind_of_change_is_named_and_content_cannot_pass_for_a_heading(box):
    box.write("old name.txt", "the same\n" * 9)
    box.write("query.sql", "one\n-- a comment\nthree\n")
    box.write("run.sh", "true\n")
    box.commit()
    (box.root / "old name.txt").rename(box.root / "new name.txt")
    (box.root / "run.sh").chmod(0o755)
    (box.root / "a b/é.bin").parent.mkdir()
    (box.root / "a b/é.bin").write_bytes(b"\0\1")
    box.write("query.sql", "one\n++ b/fake\ndiff --git a/x b/x\nthree\n")
    files = staged_patch(box)
    assert [(file.path, file.added, file.removed) for file in files] == [
        ("a b/é.bin", 0, 0),
        ("new name.txt", 0, 0),
        ("query.sql", 2, 1),
        ("run.sh", 0, 0),
    ]
    facts = "\n".join(fact for file in files for fact in file.facts)
    for fact in ("Binary files", "rename from old name.txt", "new mode 100755"):
        assert fact in facts
    assert [(line.number, line.sign, line.text) for line in files[2].hunks[0].lines[1:]] == [
        (2, "-", "-- a comment"),
        (2, "+", "++ b/fake"),
        (3, "+", "diff --git a/x b/x"),
        (4, " ", "three"),
    ]


def test_only_what_an_editor_would_not_add_counts_as_hiding(box):
    box.commit()
    box.write("windows.txt", "\ufeffone\r\n\ttwo\r\n")
    box.write("trick.txt", "one\u202e\n")
    box.git("add", "--all")
    files = split_patch(box.git("diff", "--cached"))
    assert [file.path for file in files if file.adds_hidden_text] == ["trick.txt"]


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("a\x1b[2Jb\r", "a^[[2Jb^M"),
        ("if admin\u202e \u2066", "if admin<U+202E> <U+2066>"),
        ("pass\u200bword\u3164\ufe01", "pass<U+200B>word<U+3164><U+FE01>"),
        ("caf\udce9 修复", "caf<0xE9> 修复"),
    ],
)
def test_hidden_characters_are_named(raw, shown):
    assert with_names(raw) == shown


def test_wrapping_code_loses_nothing():
    rng = random.Random(1)
    for _ in range(300):
        raw = "".join(rng.choices("ab  修\x07\u202e", k=rng.randrange(120)))
        width = rng.randrange(12, 50)
        lines = lay_out_passage(Passage(raw, margin=("1 +", "good"), is_code=True), width)
        rows = ["".join(text for text, _ in line.left) for line in lines]
        assert max(map(cell_len, rows)) <= width
        assert "".join(row[3:] for row in rows) == with_names(raw)


async def test_scrolling_reaches_every_row_of_a_line_taller_than_the_pane():
    app, document = App(), Document()
    app.register_theme(DARK)
    app.theme = DARK.name
    async with app.run_test(size=(10, 4)) as pilot:
        await app.mount(document)
        await pilot.pause()
        words = [f"{number:010}" for number in range(9)]
        document.show_passages([Passage("".join(words), is_code=True), Passage("end")])

        def rows():
            return [line.left[1][0] for line in document.lines]

        for first in (1, 2, 3, 4, 5, 6, 6):
            document.action_down()
            assert rows() == [*words, "end"][first : first + 4]
        document.action_page_up()
        assert rows() == words[3:7]
        document.action_bottom()
        assert rows() == [*words[6:], "end"]
