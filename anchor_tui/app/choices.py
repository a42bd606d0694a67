"""A plan's prospects with their keys. It loads no Textual, since `flow next` prints the same."""

from typing import NamedTuple

from anchor_tui.engine.flows.drawing import Row
from anchor_tui.engine.flows.prospects import Outlook, Prospect
from anchor_tui.engine.plans.plan import Plan
from anchor_tui.engine.plans.snapshot import Snapshot
from anchor_tui.engine.text import one_line
from anchor_tui.keys.actions import REVIEW
from anchor_tui.keys.keymap import (
    action_named,
    key,
)

_KEY_COLUMN = 8


class Choice(NamedTuple):
    prospect: Prospect
    title: str
    keys: list[str]  # to press in turn, with the plan selected on the board


def choices_for(snapshot: Snapshot, plan: Plan, agent_id: str) -> list[Choice]:
    found = []
    for prospect in Outlook(snapshot, plan, agent_id).prospects():
        action = action_named(prospect.action)
        way = ["review"] * (action.place == REVIEW) + [action.name]
        found.append(Choice(prospect, action.title, [key(name) for name in way]))
    return found


def draw_choices(plan: Plan, choices: list[Choice]) -> list[Row]:
    rows = [Row("", one_line(f"{plan.rel} · {plan.label}"), "strong"), Row()]
    indent = " " * _KEY_COLUMN
    refused: dict[str, list[str]] = {}
    for prospect, title, keys in choices:
        if prospect.refusal:
            refused.setdefault(prospect.refusal, []).append(title)
            continue
        text = f"{title} ─► {prospect.lane}" if prospect.lane else title
        rows += [
            Row(f"{' '.join(keys)} ".ljust(_KEY_COLUMN), text),
            Row(indent, prospect.command, "muted"),
        ]
    for refusal, titles in refused.items():
        rows += [Row()] * bool(rows[-1].text)
        rows.append(Row("Not now ", one_line(refusal), "warn"))
        rows += (Row(indent, title, "muted") for title in titles)
    return rows
