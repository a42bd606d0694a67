"""Handoffs: the parser, and runs that go on from one."""

import contextlib
import random

import pytest

from anchor_tui.engine.executors.edits.model import EditError
from anchor_tui.engine.executors.handoff import continuation, merged, read_handoff
from tests.support.rig import CHECK, FIX, WRONG, whole

WORDS = ["sum", "é", "`a.b`", "x:y", "修复", "(maybe)", "**so**", "a|b", "#1"]


def handoff(files="calc.py", done="Wrote notes", verify="look"):
    return (
        f"# Handoff: add\n## Done\n- {done}\n## Remaining\n### Mend add\n- Goal: it adds\n"
        f"- Files in scope: {files}\n- Verify by: {verify}\n## Decisions made\n- Keep ints\n"
        "## Files touched\n- notes.txt\n## Open concerns\n- none\n"
    )


def random_handoff(rng):
    """A text in any of the ways that a model may write it, and what it says."""

    def phrase():
        return "a " + " ".join(rng.choices(WORDS, k=rng.randint(1, 4)))

    def bullets(lines):
        return "".join(f"{rng.choice('-*')} {line}\n" for line in lines)

    names = ("Done", "Decisions made", "Files touched", "Open concerns")
    lists = {name: tuple(phrase() for _ in range(rng.randint(0, 3))) for name in names}
    items = [(phrase(), (f"{n}.py", "b/c.py"), phrase()) for n in range(rng.randint(1, 3))]
    sections = {name: bullets(lines) for name, lines in lists.items()}
    label = rng.choice(["{}:", "**{}:**", "**{}**:"]).format
    sections["Remaining"] = "".join(
        f"### {title}\n"
        + bullets([f"{label('Files in scope')} {rng.choice([', ', ' ']).join(files)}"])
        + bullets([f"{label('Verify by')} {verify}"])
        for title, files, verify in items
    )
    text = "".join(
        f"## {rng.choice([str.upper, str.lower, str])(name)}\n<!--\n- hidden\n-->\n{body}"
        for name, body in rng.sample(list(sections.items()), 5)
    )
    return text.replace("\n", rng.choice(["\n", "\r\n"])), lists, items


def test_any_wording_reads_back():
    rng = random.Random(1)
    for _ in range(300):
        text, lists, items = random_handoff(rng)
        read = read_handoff(text)
        assert (read.done, read.decisions, read.files, read.concerns) == tuple(lists.values())
        assert [(item.title, item.files, item.verify) for item in read.remaining] == items


def test_damage_gives_a_refusal_or_a_handoff_with_checks():
    rng, survivors = random.Random(2), []
    for _ in range(1000):
        text = random_handoff(rng)[0]
        cut = rng.randrange(len(text))
        text = text[:cut] + rng.choice(["", "```", "<!--", "\n###"]) + text[cut + 20 :]
        with contextlib.suppress(EditError):
            survivors += filter(None, [read_handoff(text)])
    assert 0 < len(survivors) < 1000
    assert all(each.remaining and all(i.verify for i in each.remaining) for each in survivors)


def test_merging_keeps_first_seen_order_and_the_newest_remaining():
    rng = random.Random(3)
    for _ in range(100):
        each = [read_handoff(random_handoff(rng)[0]) for _ in range(3)]
        lines = [line for one in each for line in one.done]
        assert list(merged(each).done) == sorted(set(lines), key=lines.index)
        assert merged(each).remaining == each[-1].remaining
        assert continuation("Task", each).startswith("CONTINUATION (window 4)\nTask\n")


@pytest.mark.parametrize("options", [{}, {"race": 2}, {"worktree": True}])
def test_a_continuation_keeps_the_work_and_gets_two_new_tries(rig, tmp_path, options):
    rig.plan(("Fix add", "calc.py, notes.txt", f"{CHECK} && test -f notes.txt"))
    first = whole("notes.txt", "hello\n", footer=handoff(verify=f"`touch {tmp_path}/ran`"))

    def reply(request):
        has_failed = "earlier try failed" in request.prompt
        if "CONTINUATION (window 2)" in request.prompt:
            return FIX if has_failed else WRONG
        return first if has_failed else WRONG

    server = rig.serve(reply, slots=2)
    report = rig.run(**({"worktree": str(rig.box.root)} if "worktree" in options else options))
    (result,) = report["results"]
    assert (result["attempts"], result["windows"], report["verified"]) == (4, 2, True)
    assert result["handoffs"] == [
        {"window": 1, "done": ("Wrote notes",), "remaining": ["Mend add"]}
    ]
    assert all(text in server.requests[-1].prompt for text in ("hello", "Keep ints", "Mend add"))
    assert rig.delivered() == ["calc.py", "notes.txt"] and len(rig.ledger()) == 1
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("files", "event", "windows"),
    [("calc.py", "handoff-cap-reached", 2), ("other.py", "handoff-scope-refused", 1)],
)
def test_a_handoff_that_cannot_go_on(rig, files, event, windows):
    rig.serve(handoff(files))
    report = rig.run(code=5, max_respawns=1)
    (result,) = report["results"]
    assert (result["status"], result["windows"]) == ("escalate", windows) and result["message"]
    assert report["events"][-1]["event"] == event and rig.ledger() == []


def test_a_broken_handoff_is_a_strike(rig):
    server = rig.serve(handoff(verify=""), FIX)
    assert "windows" not in rig.run()["results"][0]
    assert "needs a `- Verify by:`" in server.requests[1].prompt


@pytest.mark.parametrize(("words", "noticed"), [(10, False), (660, True)])
def test_a_nearly_full_window_asks_for_a_handoff(rig, words, noticed):
    rig.plan(goal="word " * words)
    server = rig.serve(handoff(), max_context=1400, tools=False)
    rig.run(code=5, max_respawns=0)
    assert ("BUDGET NOTICE:" in server.requests[0].prompt) == noticed
    assert all(text in server.requests[0].prompt for text in (("word " * words).strip(), "a - b"))
