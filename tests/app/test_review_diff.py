"""Reading a diff and commenting on it, by keys."""

import os

import pytest

from anchor_tui.engine.review.comments import read_comments
from tests.app.deliveries import hand_in
from tests.app.driver import SMALL, running
from tests.support.projects import wait_until
from tests.support.server import ModelServer
from tests.support.terminal import Terminal

NEXT_CHANGE, NEXT_FILE = "right_curly_bracket", "right_square_bracket"
LONG = "".join(f"line_{number} = {number}\n" for number in range(1, 61))


@pytest.fixture
def long_file(repo):
    repo.write("long.py", LONG)
    repo.git("branch", "-f", "dev", repo.commit())
    return repo


def style_of(app, line, word):
    strip = next(s for s in app.app.screen._compositor.render_strips() if line in s.text)
    start = strip.text.index(line) + line.index(word)
    return next(iter(strip.crop(start, start + 1))).style


def places(repo, slug):
    return [(c.path, c.first, c.last, c.text) for c in read_comments(repo.project, slug)]


@pytest.mark.parametrize("no_color", [False, True])
async def test_only_the_changed_word_stands_out(repo, monkeypatch, no_color):
    if no_color:
        monkeypatch.setenv("NO_COLOR", "1")
    hand_in(repo, "greet", {"app.py": "def greet(name):\n    return names\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("+    return names")
        same, changed = (style_of(app, "+    return names", word) for word in ("return", "names"))
        if no_color:
            assert (changed.reverse, changed.underline) != (same.reverse, same.underline)
        else:
            assert changed.bgcolor != same.bgcolor
            keyword, name = (style_of(app, "def greet(name)", word) for word in ("def", "name"))
            assert keyword.color != name.color


async def test_a_wide_terminal_has_the_sides_together_until_a_key_parts_them(repo):
    hand_in(repo, "greet", {"app.py": "def greet(name):\n    return names\n"})

    def is_split():
        return any("-    return name " in row and "+    return names" in row for row in app.rows)

    async with running(repo.project, (220, 50)) as app:
        await app.press("3")
        await app.until(is_split)
        await app.press("vertical_line")
        await app.until(lambda: not is_split())


async def test_more_context_and_hidden_whitespace_are_announced(long_file):
    new = LONG.replace("line_30 = 30", "line_30  =  30").replace("= 50", "= 55")
    hand_in(long_file, "tidy", {"long.py": new})
    async with running(long_file.project, (120, 80)) as app:
        await app.press("3")
        await app.see("+line_30  =  30", "+line_50 = 55")
        assert "line_42" not in app.text
        await app.press("plus")
        await app.see("line_42", "10 lines of context")
        await app.press("w")
        await app.see("Whitespace hidden", "+line_50 = 55")
        assert "line_30" not in app.text


async def test_a_lock_file_is_folded_but_found_by_a_search_and_listed(repo):
    hand_in(repo, "deps", {"a.txt": "one\n", "uv.lock": "name = 'leftpad'\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("1 generated file folded")
        assert "leftpad" not in app.text
        await app.press("f")
        await app.see("uv.lock  (folded")
        await app.press("enter", "slash", *"leftp", "enter")
        await app.see("match 1 of 1", "File 2 of 2")
        await app.press("enter")
        await app.see("+name = 'leftpad'")


async def test_comments_outlast_the_app_and_start_the_next_round(long_file):
    repo, new = long_file, LONG.replace("line_30 = 30\n", "thirty = 30\nmore = 1\n")
    hand_in(repo, "name", {"long.py": new})
    async with running(repo.project, SMALL) as app:
        await app.press("3")
        await app.see("Concerns")
        await app.press(NEXT_CHANGE, "j", "v", "j", "enter", *"No [b]", "ctrl+j", *"really")
        await app.until(lambda: places(repo, "name") == [("long.py", 30, 31, "No [b]\nreally")])
    with ModelServer(["I cannot."] * 9) as server:
        repo.write(".anchor/endpoints.yaml", server.registry())
        async with running(repo.project, SMALL) as app:
            await app.press("3")
            await app.see("1 comment to send")
            await app.press("C", *"nowhere.py:3", "enter")
            await app.see("has no file nowhere.py")
            await app.answer("app.py:2")
            await app.see("Comment on app.py:2")
            await app.press(*"Here too", "enter")
            await app.see("2 comments to send")
            await app.press("n")
            await app.see("2 comments and any notes")
            await app.press("ctrl+r")
            await app.until(lambda: server.requests and repo.lane("blocked"))
    prompt = server.requests[0].prompt
    assert all(part in prompt for part in ("thirty = 30\nmore = 1", "No [b]\nreally", "Here too"))
    assert places(repo, "name") == []


async def test_a_comment_is_edited_and_deleted(repo):
    hand_in(repo, "greet", {"a.txt": "one\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("+one")
        await app.press(NEXT_CHANGE, "enter", *"Two", "enter")
        await app.see("Comment on a.txt:1", "1 comment to send")
        await app.press("j", "enter", *"!", "enter")
        await app.see("Two!", "1 comment to send")
        assert places(repo, "greet") == [("a.txt", 1, 1, "Two!")]
        await app.press("x")
        await app.see("Delete the comment")
        await app.press("y")
        await app.until(lambda: "comment to send" not in app.text)
    assert places(repo, "greet") == []


async def test_since_the_last_look_has_neither_the_old_work_nor_the_trunks(repo):
    hand_in(repo, "greet", {"a.txt": "round one\n"})
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("+round one")
        await app.press(NEXT_FILE)
        await app.until(lambda: list(repo.runs.glob(".review/**/looks.json")))
    hand_in(repo, "other", {"trunk.txt": "landed meanwhile\n"})
    repo.cli("review", "other", "--approve")
    repo.git("switch", "-q", "feature/greet")
    repo.git("merge", "-q", "--no-edit", "dev")
    repo.write("b.txt", "round two\n")
    repo.commit()
    repo.git("switch", "-q", "main")
    async with running(repo.project) as app:
        await app.press("3")
        await app.see("Changed since your last look", "+round one")
        await app.press("L")
        await app.see("Only what changed since your last look", "+round two")
        assert "round one" not in app.text and "landed meanwhile" not in app.text


def test_the_editor_opens_at_the_line_and_the_pager_gets_a_harmless_diff(long_file, tmp_path):
    repo, told, paged = long_file, tmp_path / "told", tmp_path / "paged"
    hand_in(repo, "name", {"long.py": LONG.replace("= 30", "= 33 \x1b[2J")})
    editor = f'sh -c \'echo "$1" > {told}.new; cat "$2" >> {told}.new; mv {told}.new {told}\' -'
    env = {**os.environ, "VISUAL": editor, "GIT_PAGER": f"cat > {paged}"}
    with Terminal(repo.root, env=env) as terminal:
        for keys, shown in [("", "Name"), ("3", "Concerns"), ("p", "Press Enter to return")]:
            terminal.type(keys)
            terminal.wait_for(shown)
        assert "+line_30 = 33 ^[[2J" in paged.read_text()
        terminal.type("\r")
        terminal.wait_for("Concerns")
        terminal.type("}e")
        wait_until(lambda: terminal.read(0.02) is not None and told.exists())
    assert told.read_text().startswith("+30\n") and "line_30 = 33" in told.read_text()
