"""Typed events against the lines that are stored."""

import json

import pytest

from anchor_tui.engine.journal.events import Event, Note, UnknownEvent, parse_event
from tests.support.rig import FIX, WRONG

NOTE = {"v": 1, "time": 1.5, "event": "note", "text": "hello"}


def test_every_line_of_a_real_run_is_a_known_event_and_is_written_back_the_same(rig):
    rig.serve(WRONG, FIX, "Verdict: ACCEPT", critic=True)
    run = rig.run()["run"]
    lines = (rig.box.runs / run / "journal.jsonl").read_text().splitlines()
    stored = list(map(json.loads, lines))
    assert len({line["event"] for line in stored}) > 12
    assert json.loads(json.dumps([parse_event(line).as_json() for line in stored])) == stored


@pytest.mark.parametrize(
    "damage",
    [{"text": 3}, {"time": "now"}, {"time": 1e300}, {"racer": True}, {"event": []}, {"v": "1"}],
)
def test_a_damaged_line_is_no_event(damage):
    assert parse_event(NOTE) == Note("hello", time=1.5)
    assert parse_event(NOTE | damage) is None


def test_a_later_releases_events_and_fields_are_tolerated():
    assert parse_event(NOTE | {"colour": "red"}) == Note("hello", time=1.5)
    assert parse_event(NOTE | {"event": "graded"}) == UnknownEvent(time=1.5)


def test_no_two_events_share_a_name():
    classes = [Event]
    for parent in classes:
        classes += parent.__subclasses__()
    names = [one.__struct_config__.tag for one in classes]
    assert len(set(names)) == len(names) > 30
