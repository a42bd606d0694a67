import errno

import pytest

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.executors.edits import apply
from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.edits.parse import parse_edits


def whole(path, text):
    return f"File: {path}\n```\n{text}```\n"


def swap(path, old, new):
    return f"File: {path}\n<<<<<<< SEARCH\n{old}\n=======\n{new}\n>>>>>>> REPLACE\n"


@pytest.mark.parametrize("reply", [whole("f", "é\nnew\nend\n"), swap("f", "old", "new")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", ["é\r\nold\r\nend\r\n", "é\nold\nend", "é\r\nold\nend\n", "é\rold\rend\r"]
)
def test_bytes_and_mode_are_kept(tree, reply, encoding, text):
    tree.lay_out({})
    file = tree.root / "f"
    file.write_bytes(text.encode(encoding))
    file.chmod(0o775)
    tree.apply(reply, ["f"])
    assert file.read_bytes() == text.replace("old", "new").encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o775


def test_a_file_in_another_encoding_is_left_alone(tree):
    assert "not UTF-8" in tree.refusal({"f": "caf\udce9\nold\n"}, swap("f", "old", "new"))


@pytest.mark.parametrize(
    "line",
    [
        "# ... rest of the code unchanged",
        "// ... existing code ...",
        "# rest unchanged",
        "/* keep existing code */",
        "<!-- Rest of the file remains the same -->",
        "# (other functions remain unchanged)",
        "pass  # existing implementation here",
        "...",
    ],
)
def test_placeholders_are_refused(tree, line):
    files = {"f": "one\ntwo\nthree\nfour\n"}
    assert "placeholder" in tree.refusal(files, whole("f", f"one\n{line}\n"))
    assert "placeholder" in tree.refusal(files, swap("f", "two\nthree", line))


@pytest.mark.parametrize(
    "line",
    [
        "# The rest of the file is parsed lazily.",
        "# Keep existing entries sorted",
        "const {a, ...rest} = b  // split",
        "...rest,",
        "...other.values,",
        "# other threads see the same value",
        "...",
    ],
)
def test_ordinary_lines_are_not_placeholders(tree, line):
    assert tree.after({"f": "one\n"}, whole("f", f"one\n{line}\n")) == {"f": f"one\n{line}\n"}


def test_a_rewrite_that_guts_a_file(tree):
    files = {"f": "".join(f"line {n}\n" for n in range(300))}
    assert "5 of the file's 300" in tree.refusal(files, whole("f", "line\n" * 5))
    assert "0 of the file's 1" in tree.refusal({"f": "x\n"}, whole("f", ""))


@pytest.mark.parametrize(
    "definition",
    [
        "async def gone(): pass",
        "    def gone(self): pass",
        "GONE = 1",
        "export const gone = 1",
        "func (s *S) gone() {}",
        "pub fn gone() {}",
        "static int *gone(void) {}",
    ],
)
def test_only_a_block_may_delete_a_definition(tree, definition):
    files = {"f": f"class Kept:\n{definition}\n"}
    assert "drops gone" in tree.refusal(files, whole("f", "class Kept:\n")).lower()
    assert tree.after(files, swap("f", files["f"].rstrip(), "class Kept:")) == {
        "f": "class Kept:\n"
    }


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../out.py", "outside"),
        ("a/../../out.py", "outside"),
        ("..\\out.py", "outside"),
        (".git/config", ".git"),
        ("sub/.GIT/hooks/x", ".git"),
        (".git./config", ".git"),
        ("a\x1b.py", "usable"),
        ("x" * 300, "usable"),
        ("dir", "not a regular file"),
        ("dir/f/below", "Not a directory"),
        ("nested/x.py", "another repository"),
    ],
)
def test_paths_that_may_not_be_written(tree, path, cause):
    assert cause in tree.refusal({"dir/f": "x\n", "nested/.git": "\n"}, whole(path, "y\n"))


@pytest.mark.parametrize("path", ["folder/f", "folder/new", "link", "{outside}/f"])
def test_nothing_is_written_outside_the_tree(tree, tmp_path, path):
    (tmp_path / "f").write_text("x\n")
    tree.lay_out({})
    (tree.root / "folder").symlink_to(tmp_path)
    (tree.root / "link").symlink_to(tmp_path / "f")
    with pytest.raises(EditError, match=r"symbolic link|outside"):
        tree.apply(whole(path.format(outside=tmp_path), "y\n"), [])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["x\n"]


def test_an_error_never_quotes_a_file_that_was_not_shown(tree):
    files = {".env": "TOKEN = hunter2\n"}
    assert "hunter2" not in tree.refusal(files, swap(".env", "TOKEN = x", "y"), shown=[])
    assert "hunter2" in tree.refusal(files, swap(".env", "TOKEN = x", "y"))


FILES = {"a": "one\n", "z": "two\n"}
REPLY = whole("a", "1\n") + whole("new/deep/b", "b\n") + whole("z", "2\n")


def prepared(tree):
    tree.lay_out(FILES)
    changes = apply.prepare_changes(tree.root, parse_edits(REPLY, []))
    assert tree.read() == FILES
    return changes


def test_a_full_disk_leaves_nothing_half_done(tree, monkeypatch):
    changes, real = prepared(tree), apply.replace_file

    def replace_file(path, *rest):
        if path.endswith("/z"):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(path, *rest)

    monkeypatch.setattr(apply, "replace_file", replace_file)
    with pytest.raises(AnchorError, match="No space"):
        apply.write_changes(tree.root, changes)
    assert tree.read() == FILES
    assert not (tree.root / "new").exists()


def test_a_file_that_changed_meanwhile_is_not_overwritten(tree):
    changes = prepared(tree)
    (tree.root / "z").write_text("mine\n")
    with pytest.raises(AnchorError, match="z changed"):
        apply.write_changes(tree.root, changes)
    assert tree.read() == {**FILES, "z": "mine\n"}
