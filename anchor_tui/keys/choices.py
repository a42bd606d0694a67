"""A plan's next actions with their keys, for the app and for `flow next`."""

from typing import NamedTuple

from anchor_tui.engine.flows.drawing import Row
from anchor_tui.engine.flows.next_actions import NextAction, NextActions
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.text import one_line
from anchor_tui.keys.actions import REVIEW
from anchor_tui.keys.keymap import (
    action_named,
    key,
)

_KEY_COLUMN = 8


class Choice(NamedTuple):
    next_action: NextAction
    title: str
    keys: list[str]  # the keys to press in order, with the plan selected on the board


def choices_for(snapshot: Snapshot, plan: Plan, agent_id: str) -> list[Choice]:
    found = []
    for next_action in NextActions(snapshot, plan, agent_id).all():
        action = action_named(next_action.action)
        way = (["review"] if action.place == REVIEW else []) + [action.name]
        found.append(Choice(next_action, action.title, [key(name) for name in way]))
    return found


def draw_choices(plan: Plan, choices: list[Choice]) -> list[Row]:
    rows = [Row("", one_line(f"{plan.rel} · {plan.label}"), "strong"), Row()]
    indent = " " * _KEY_COLUMN
    refused: dict[str, list[str]] = {}
    for next_action, title, keys in choices:
        if next_action.refusal:
            refused.setdefault(next_action.refusal, []).append(title)
            continue
        text = f"{title} ─► {next_action.lane}" if next_action.lane else title
        rows += [
            Row(f"{' '.join(keys)} ".ljust(_KEY_COLUMN), text),
            Row(indent, next_action.command, "muted"),
        ]
    for refusal, titles in refused.items():
        if rows[-1].text:
            rows.append(Row())
        rows.append(Row("Not now ", one_line(refusal), "warn"))
        rows += (Row(indent, title, "muted") for title in titles)
    return rows
