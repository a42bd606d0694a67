"""Naming a run, and saying how it stands."""

import time
from bisect import bisect
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.figures import figure
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.history.records import Record
from anchor_tui.engine.runs.history.usage import Totals
from anchor_tui.engine.runs.record.follow import RunStatus, latest_runs, run_ids
from anchor_tui.engine.text import count, did_you_mean

STANDINGS = ("running", "stalled", "died", "finished")


class Day(NamedTuple):
    date: str
    passed: int  # runs
    tokens: int | None  # prompts and replies together; None if no call of the day was counted


def find_run(project: Project, reference: str) -> str:
    """The run with this id, else this plan's newest, else the only one whose id begins so."""
    ids, latest = run_ids(project), latest_runs(project)
    if reference in ids:
        return reference
    if run_id := latest.get(reference) or latest.get(lanes.slug_of(reference)):
        return run_id
    found = [run_id for run_id in ids if run_id.startswith(reference)]
    if len(found) > 1:
        raise AnchorError(
            f"{count(len(found), 'run')} begin with {reference!r}, the newest {found[-1]}; "
            "give more of the id"
        )
    if not found:
        hint = did_you_mean(reference, list(latest))
        raise AnchorError(f"no run or plan run as {reference!r}{hint}; see `anchor-tui runs list`")
    return found[0]


def standing(run: RunStatus) -> str:
    if run.stalled:
        return "stalled"
    return run.state if run.state in STANDINGS else "finished"


def seconds_taken(run: RunStatus) -> float | None:
    return round((run.ended or time.time()) - run.started, 3) if run.started else None


def summary(run: RunStatus) -> str:
    """What it is doing, or how it ended."""
    said = _summary(run)
    return f"{said} · on {run.node}" if run.node else said


def _summary(run: RunStatus) -> str:
    if run.state == "running" and run.queued:
        return "waiting for a free node"
    if run.state == "running":
        step = f"{run.step}/{run.steps} " if run.step else ""
        doing = " · ".join(filter(None, (f"{step}{run.phase}", run.endpoint)))
        return f"no sign of work at {doing}" if run.stalled else doing
    if run.state == "passed":
        return f"{'verified' if run.verified else 'unverified'} +{run.added} −{run.removed}"
    return run.cause.partition("\n")[0]


def tokens_in_words(spent: Totals) -> str:
    known = [n for n in (spent.prompt_tokens, spent.completion_tokens) if n is not None]
    return _doubt(spent, spent.uncounted_calls) + figure(sum(known)) if known else figure(None)


def cost_in_words(spent: Totals) -> str:
    doubt = "" if spent.cost is None else _doubt(spent, spent.unpriced_calls)
    form = "{:,.2f}" if spent.cost and spent.cost >= 1 else "{:.4f}"
    return doubt + figure(spent.cost, form)


def _doubt(spent: Totals, calls_left_out: int) -> str:
    return "≥" if calls_left_out else "≈" if spent.estimated_calls else ""


def by_day(records: Sequence[Record], days: int) -> list[Day]:
    """The last so many local days, today last."""
    today = date(*time.localtime(time.time())[:3])
    dates = [today - timedelta(back) for back in reversed(range(days))]
    midnights = [time.mktime(day.timetuple()) for day in dates]
    passed, tokens = [0] * (days + 1), [0] * (days + 1)  # the first is for all that is older
    called = [False] * (days + 1)
    for run, calls in records:
        if run.state == "passed" and run.ended:
            passed[bisect(midnights, run.ended)] += 1
        for call in calls:
            called[day := bisect(midnights, call.time)] = True
            tokens[day] += (call.prompt_tokens or 0) + (call.completion_tokens or 0)
    known = [None if was and not n else n for was, n in zip(called, tokens, strict=True)]
    return list(map(Day, map(str, dates), passed[1:], known[1:]))
