"""What a terminal user expects, of every command and every action."""

import argparse
import errno
import json
import os
import pwd

import pytest

from anchor_tui.cli import main as entry
from anchor_tui.cli.main import SCRIPTS, SUMMARIES, build_parser, main

COMMANDS = [build_parser(name) for name in SUMMARIES]
PARSERS = {
    parser.prog.removeprefix("anchor-tui "): parser
    for command in COMMANDS
    for parser in (command, *command.actions.values())
}


@pytest.fixture
def ask(capsys, box, monkeypatch):
    monkeypatch.chdir(box.root)
    # The command tunes the collector for a process that is about to end.
    for name in ("set_threshold", "disable", "freeze"):
        monkeypatch.setattr(entry.gc, name, lambda *_: None)

    def ask(line, code):
        try:
            assert main(line.split()) == code, line
        except SystemExit as exit:
            assert exit.code == code
        return capsys.readouterr()

    return ask


def refusal(ask, line):
    out, err = ask(line, 2)
    assert out == "" and err.startswith("error: ") and err.count("\n") == 1
    return err


@pytest.mark.parametrize("name", PARSERS)
def test_help_has_examples_and_a_mistake_gets_a_suggestion(name, ask):
    parser = PARSERS[name]
    shown = ask(f"help {name}", 0)
    assert shown.err == "" and shown.out.startswith(f"usage: anchor-tui {name} ")
    assert "\nexamples:\n  anchor-tui" in shown.out
    assert f"--help?); see `anchor-tui {name} --help`" in refusal(ask, f"{name} --helpp")
    for action in parser.actions:
        assert f"did you mean {action}?" in refusal(ask, f"{name} {action[0]}{action}")
    for argument in parser._actions:
        assert argument.help or isinstance(argument, argparse._SubParsersAction), argument
        if argument.choices and argument.option_strings:
            flag = argument.option_strings[0]
            assert f"choose from {next(iter(argument.choices))}" in refusal(ask, f"{name} {flag} ?")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("bord", "did you mean board?"),
        ("help bord", "did you mean board?"),
        ("promote", "did you mean `plan promote`?"),
        ("scripts/plan_fit.py --tier mid", "`anchor-tui fit`"),
        ("plan", "name an action: new, import"),
        ("run --plan-fil a.md", "did you mean --plan-file?"),
        ("runs stop", "missing RUN"),
        ("runs wait a --timeout soon", "'soon' is not a number of seconds"),
        ("fit small", "'small' is one word too many"),
    ],
)
def test_a_mistake_gets_one_line(ask, line, words):
    assert words in refusal(ask, line)


def test_anchors_scripts_lead_to_commands():
    assert set(SCRIPTS.values()) <= set(SUMMARIES)


@pytest.mark.parametrize(
    "line",
    [
        *("board", "needs", "check", "fit", "next", "review", "merges", "fitness", "init"),
        *("plan show a", "plan graph", "plan discarded", "plan prompt a", "plan new Title"),
        *("flow build", "flow show", "flow next a", "runs", "runs usage", "runs top", "runs clean"),
        *("up status", "worktree list", "worktree ensure-integration", "scope"),
    ],
)
def test_json_stands_alone_wherever_its_flag_is(ask, box, line):
    box.plan("bugs/a.md")
    box.commit()
    json.loads(ask(f"{line} --json", 0).out)
    json.loads(ask(f"--json --project {box.root} {line.replace('Title', 'Other')}", 0).out)


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [
        (KeyboardInterrupt(), 130, ""),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "a"), 2, "; make room, then try again\n"),
        (OSError(errno.EROFS, os.strerror(errno.EROFS), "a"), 2, " can be written\n"),
    ],
)
def test_an_interruption_is_quiet_and_a_bad_disk_gets_a_remedy(ask, monkeypatch, error, code, said):
    def fail(_):
        raise error

    monkeypatch.setattr("anchor_tui.cli.check.run", fail)
    err = ask("check", code).err
    assert err.endswith(said) and bool(err) == bool(said)


def test_a_plan_of_a_missing_tree_is_an_error_and_not_idle(ask, box):
    box.plans.rmdir()
    assert "no .plans/ folder in" in refusal(ask, "run --plan-file .plans/bugs/a.md")


def test_a_deleted_working_folder_is_named(ask, box):
    (gone := box.root / "gone").mkdir()
    os.chdir(gone)
    gone.rmdir()
    assert "has been deleted" in refusal(ask, "next")
    assert "has been deleted" in ask("work", 2).err
    ask(f"check --project {box.root}", 0)


def test_a_user_without_a_home_leaves_nothing_in_the_project(ask, box, monkeypatch):
    box.plan("bugs/a.md")
    monkeypatch.delenv("HOME")
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert "HOME is not set" in refusal(ask, "next")
    assert os.listdir(box.root) == [".plans"]
