"""Which hunks are source, and what undoing one leaves."""

import pytest

from anchor_tui.engine.git.command import git
from anchor_tui.engine.git.repository import open_repository
from anchor_tui.engine.git.trees import tree_entries, tree_of
from anchor_tui.engine.verification.hunks import changed_files
from anchor_tui.engine.verification.source_lines import may_be_source

LONG = b"".join(b"line %d\n" % n for n in range(20))
RUST = b"fn a() -> u8 {\n    %d\n}\n\n#[cfg(test)]\nmod tests {\n    const N: u8 = %d;\n}\n"


def undone(box, old, new):
    """Return, for each hunk of source, the files that are left when it is undone."""
    commits = []
    for files in (old, new):
        for name in old.keys() - files.keys():
            (box.root / name).unlink()
        for name, data in files.items():
            (box.root / name).write_bytes(data)
        commits.append(box.commit())
    repo = open_repository(str(box.root))

    def read(tree):
        git(repo.top, "read-tree", "-u", "--reset", tree)
        return {name: (box.root / name).read_bytes() for name in tree_entries(repo, tree)}

    tip = tree_of(repo, commits[1])
    changed = changed_files(repo, *commits)
    return [read(file.undo(tip, hunk)) for file in changed for hunk in file.source_hunks()]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (b"a\r\nb\r\nc\r\n", b"A\r\nb\r\nC\r\n", [b"a\r\nb\r\nC\r\n", b"A\r\nb\r\nc\r\n"]),
        (b"a\nb\nc", b"A\nb\nC\n", [b"a\nb\nC\n", b"A\nb\nc"]),
        (b"a\nb\nc\n", b"x\na\nc\n", [b"a\nc\n", b"x\na\nb\nc\n"]),
        (b"\xff\x0c\r1\nb\nc\n", b"\xfe\nb\nC\n", [b"\xff\x0c\r1\nb\nC\n", b"\xfe\nb\nc\n"]),
        (b"", b"a\n", [b""]),
        (b"a\n", b"", [b"a\n"]),
        (b"\0a", b"\0b", []),
    ],
)
def test_every_other_byte_stays(box, old, new, expected):
    name = 'é "odd"\tname'
    assert undone(box, {name: old}, {name: new}) == [{name: data} for data in expected]


def test_new_deleted_and_renamed_files(box):
    old = {"gone": b"g\n", "moved": b"m\n", "was": LONG}
    new = {"is": LONG + b"more\n", "new": b"n\n", "place": b"m\n"}
    assert undone(box, old, new) == [
        {**new, "gone": b"g\n"},
        {**new, "is": LONG},
        {"is": new["is"], "place": b"m\n"},
    ]


@pytest.mark.parametrize(
    ("name", "old", "new", "is_source"),
    [
        ("a.py", b"x = 1\n", b"# Why.\n\nx = 1  # one\n", False),
        (
            "a.py",
            b'def f():\n    """A\n    b\n    """\n',
            b'def f():\n    """A\n\n    c\n    """\n',
            False,
        ),
        (
            "a.py",
            b'f(\n    """A\n    # b\n    """\n)\n',
            b'f(\n    """A\n    # c\n    """\n)\n',
            True,
        ),
        ("a.py", b'x = """A\nb"""\n', b'x = """A\n\nb"""\n', True),
        ("a.py", b"if x:\n    y\nz\n", b"if x:\n    y\n    z\n", True),
        ("a.py", b'def f(): "A"\n', b'def g(): "A"\n', True),
        ("a.js", b"/*\nOld\n*/\nx;\n", b"/*\nNew\n*/\nx; // y\n", False),
        ("a.c", b"#define N 1\n", b"#define N 2\n", True),
        ("a.c", b"x;\n*p = 1;\n", b"x;\n*p = 2;\n", True),
        ("a.rs", RUST % (1, 1), RUST % (1, 2), False),
        ("pyproject.toml", b"[tool.ruff]\na = 1\n", b"[tool.ruff]\na = 2\n", False),
    ],
)
def test_comments_blank_lines_and_tests_are_not_source(box, name, old, new, is_source):
    assert undone(box, {name: old}, {name: new}) == ([{name: old}] if is_source else [])


def test_a_file_of_code_and_tests_keeps_its_new_tests(box):
    assert undone(box, {"a.rs": RUST % (1, 1)}, {"a.rs": RUST % (2, 2)}) == [
        {"a.rs": RUST % (1, 2)}
    ]


def test_a_new_file_of_code_and_tests_loses_only_its_code(box):
    [files] = undone(box, {"b": b""}, {"b": b"", "a.rs": RUST % (2, 2)})
    assert b"mod tests" in files["a.rs"] and b"fn a" not in files["a.rs"]


def test_hunks_that_only_parse_together_are_undone_together(box):
    old, new = b"x = [\n    1,\n]\n", b"x = (\n    1,\n)\n"
    assert undone(box, {"a.py": old}, {"a.py": new}) == [{"a.py": old}] * 2


def test_documents_locks_and_settings_are_not_source():
    others = ["docs/conf.py", "a/README", "CHANGES.rst", "uv.lock", ".github/ci.yml"]
    source = ["src/docs/a.py", "CMakeLists.txt", "lock.py", "../lib/a.py", "history.py"]
    assert list(filter(may_be_source, others + source)) == source
