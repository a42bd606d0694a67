from pathlib import Path

import pytest

from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.keys.actions import ACTIONS
from anchor_tui.keys.choices import choices_for
from anchor_tui.keys.keymap import key, keymap, keys_file
from tests.app.driver import SMALL, make_app, running


def save_keys(text):
    path = Path(keys_file())
    path.parent.mkdir(parents=True)
    path.write_bytes(text.encode())


def test_the_defaults_could_be_written_in_the_file():
    save_keys("\n".join({f"{a.name}: {a.keys.split()}" for a in ACTIONS}))
    assert keymap() == (list(ACTIONS), [])


@pytest.mark.parametrize(
    ("typed", "shown"),
    [("Ctrl-R", "Ctrl+R"), ("shift+z", "Z"), ("7", "7"), ("F5", "F5"), ('","', ","),
     ("[é, Del]", "é"), ("[]", "Ctrl+P")],
)  # fmt: skip
def test_a_key_is_read_as_people_write_it(typed, shown):
    save_keys(f"\ufeffrun: {typed}\r\n")
    assert (key("run"), keymap().faults) == (shown, [])


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("runn: z", "runn: no such action (did you mean run?)"),
        ("run: ctlr+r", "run: no key is called ctlr+r"),
        ("run: ctrl+m", "run: terminals send ctrl+m as Enter"),
        ("run: #", "put a symbol in quotes"),
        ("quit: f2", "F2 is also the key of"),
        ("run: pageup", "run: PgUp is also the key of page_up"),
        ("help: ctrl+p", "help: Ctrl+P is also the key of command_palette"),
        ("down: []", "down: this action needs a key"),
    ],
)
def test_a_faulty_line_is_named_and_the_others_hold(line, fault):
    save_keys(f"new: f2\n{line}\n")
    assert fault in keymap().faults[-1]
    assert [a for a in keymap().actions if a not in ACTIONS] == [
        a._replace(keys="f2") for a in ACTIONS if a.name == "new"
    ]


def test_a_key_is_taken_from_the_default_actions_of_its_own_pages_only():
    save_keys("run: c\nnew: j\nsweep: s")
    keys = {action.name: action.keys for action in keymap().actions}
    assert not keymap().faults
    assert [keys[name] for name in ("run", "claim", "down", "discover")] == ["c", "", "down", ""]
    assert (keys["critic"], keys["shell"]) == ("c", "s")


@pytest.mark.parametrize(("text", "fault"), [("run: *", "line 1"), ("run z", "expected lines")])
def test_a_file_that_cannot_be_read_changes_nothing(text, fault):
    save_keys(text)
    assert keymap().actions == list(ACTIONS)
    assert fault in keymap().faults[0]


async def test_the_whole_app_follows_the_file(box):
    save_keys("run: c\nclaim: r\nescalate: E\ncommand_palette: ':'\ngo_fleet: f4\nqiut: Q")
    box.plan("bugs/a.md")
    async with running(box.project, SMALL) as app:
        await app.see("keep their defaults", "qiut: no such action")
        await app.press("escape")
        await app.see("c run", "Press F4", "1 2 3 F4 5")
        await app.press("ctrl+p", "4", "E")
        await app.see("waits under Questions")
        await app.press("escape")
        await app.until(lambda: "waits under Questions" not in app.text)
        await app.press("?")
        await app.until(lambda: any(" c " in row and "Run the plan" in row for row in app.rows))
        await app.press("?", ":")
        await app.see("retry it if it failed  (c)")
        await app.press("escape", "r")
        await app.on("in-progress/a.md")
    snapshot = take_snapshot(box.project)
    choices = choices_for(snapshot, snapshot.plan("in-progress/a.md"), "someone")
    assert {c.next_action.action: c.keys for c in choices}["escalate"] == ["E"]


async def test_the_theme_is_remembered(box):
    box.plan("bugs/a.md")
    async with running(box.project, SMALL) as app:
        await app.press("T")
        await app.until(lambda: make_app(box.project).theme == "anchor-light")
