import subprocess

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from anchor_tui.engine.executors.edits.model import EditError

AWKWARD = [
    *["", " ", "x", "    y = 1", "\ty", "é\u2028\x0c", "File: b.py", "## Result", "\\ x"],
    *["```", "```py", "~~~", "=======", "<<<<<<< SEARCH", ">>>>>>> REPLACE", "<<<<<<< HEAD"],
    *["-- a", "++ b", "--- a/f.md", "+++ b/f.md", "@@ -1 +1 @@", "+x", "-x", "diff --git a/x b/x"],
]
lines = st.lists(st.sampled_from(AWKWARD), max_size=14)
endings = st.sampled_from(["", "\n"])


def text(some):
    return "".join(f"{line}\n" for line in some)


@given(lines)
def test_any_document_round_trips_in_a_longer_fence(tree, body):
    content = text(["Title", *body])
    assert tree.after({}, f"File: f.md\n````\n{content}````\nDone.") == {"f.md": content}


@given(lines, lines, lines, st.sampled_from(["\n", "\r\n"]))
def test_a_block_with_longer_markers_changes_only_its_lines(tree, around, old, new, end):
    old = ["unique", *old]
    reply = f"f.md\n<<<<<<<<< SEARCH\n{text(old)}=========\n{text(new)}>>>>>>>>> REPLACE"
    before, after = (text([*around, *part, *around]).replace("\n", end) for part in (old, new))
    assert tree.after({"f.md": before}, reply) == {"f.md": after}


@given(lines, lines, lines, endings, endings, st.sampled_from(["{}", "```diff\n{}```"]))
def test_what_git_prints_gives_the_new_file(tree, shared, old, new, old_end, new_end, wrapper):
    before = "\n".join(["top", *old, *shared, "1", "2", "3", *new]) + old_end
    after = "\n".join(["top", *new, *shared, "1", "2", "3", *old]) + new_end
    assume(before != after)
    tree.lay_out({"a/é f.md": before, "b/é f.md": after})
    command = ["git", "diff", "--no-index", "--no-prefix", "-U1", "a/é f.md", "b/é f.md"]
    diff = subprocess.run(command, cwd=tree.root, capture_output=True).stdout.decode()
    assert tree.after({"é f.md": before}, wrapper.format(diff)) == {"é f.md": after}


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*AWKWARD, "f.md", "```diff", "+++ /dev/null", "@@"]), max_size=20))
def test_any_reply_applies_or_is_refused_whole(tree, reply):
    files = {"f.md": "x\n    y = 1\n"}
    try:
        after = tree.after(files, text(reply))
    except EditError:
        assert tree.read() == files
    else:
        changed = {path for path in {*files, *after} if files.get(path) != after.get(path)}
        assert changed == {change.path for change in tree.changes}
