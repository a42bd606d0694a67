"""What `runs` prints."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from anchor_tui.cli import output
from anchor_tui.cli.columns import aligned
from anchor_tui.engine.fleet.figures import figure
from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.history import listing
from anchor_tui.engine.runs.history.records import History, Record, read_records
from anchor_tui.engine.runs.history.usage import Totals, totals, usage_of
from anchor_tui.engine.runs.record.journal import JournalReader
from anchor_tui.engine.runs.record.wording import describe
from anchor_tui.engine.text import count

if TYPE_CHECKING:
    from anchor_tui.engine.runs.history.clean import Item, Place

_LISTED = 20
_RECENT_SECONDS = 3600
_USAGE_DAYS = 14
_STATUS_KEYS = (
    *("id", "slug", "agent_id", "phase", "step", "steps", "attempt", "endpoint", "ended"),
    *("exit_code", "verified", "verdict", "cause", "branch", "commit", "added", "removed", "node"),
)


def show_list(project: Project, args: argparse.Namespace) -> None:
    limit = args.limit or (None if args.json else _LISTED)
    records = History(project).poll(None if args.state else limit and limit + 1)
    if args.state:
        records = [r for r in records if listing.standing(r.status) == args.state]
    if args.json:
        output.say_json({"runs": (_json(project, record) for record in records[:limit])})
    elif records:
        _print_table(_rows(records[:limit]))
        if limit and len(records) > limit:
            output.say("there are older runs: raise --limit")
    else:
        output.say(
            f"no {args.state} runs" if args.state else "no runs yet: see `anchor-tui run -h`"
        )


def show_one(project: Project, record: Record, as_json: bool) -> None:
    if as_json:
        output.say_json(_json(project, record))
    else:
        output.say(f"{record.status.id} {record.status.state}: {listing.summary(record.status)}")


def show_top(project: Project, args: argparse.Namespace) -> None:
    history = History(project)
    while True:
        since = time.time() - _RECENT_SECONDS
        recent = [
            record
            for record in history.poll()
            if record.status.state == "running" or (record.status.ended or 0) > since
        ]
        recent.sort(key=lambda record: listing.STANDINGS.index(listing.standing(record.status)))
        found = Counter(listing.standing(record.status) for record in recent)
        counts = {name: found[name] for name in listing.STANDINGS}
        if args.json:
            return output.say_json(
                {**counts, "runs": (_json(project, record) for record in recent)}
            )
        lines = [", ".join(f"{n} {name}" for name, n in counts.items()) + " in the last hour"]
        lines += aligned(_rows(recent)) if recent else []
        if args.once or not sys.stdout.isatty():
            return output.say("\n".join(lines))
        _repaint(lines)
        time.sleep(1)


def show_events(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.runs.history.closeup import follow_events

    reader = JournalReader(project, args.run)
    for event in follow_events(project, args.run) if args.follow else reader.read():
        if args.json:
            output.say(output.json_line(event))
        elif (entry := describe(event)) and entry.kind not in ("tokens", "reasoning"):
            stamp = time.strftime("%H:%M:%S", time.localtime(entry.time))
            output.say("\n".join(f"{stamp} {line}" for line in entry.text.split("\n")))
    if (run := read_records(project, [args.run])[0].status).state == "died":
        output.warn(f"died: {run.cause}")


def show_trace(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.runs.history.closeup import Closeup
    from anchor_tui.engine.runs.history.trace import as_markdown, trace

    attempts = trace(project, args.run)
    if args.json:
        phases = [stretch._asdict() for stretch in Closeup(project, args.run).poll().stretches]
        output.say_json({"run": args.run, "timeline": phases, "attempts": map(asdict, attempts)})
    else:
        pages = (f"# {attempt.label}\n\n{as_markdown(attempt)}" for attempt in attempts)
        output.say("\n".join(pages) or f"run {args.run} made no attempt")


def show_usage(project: Project, args: argparse.Namespace) -> None:
    records = read_records(project, [args.run] if args.run else None)
    spent = usage_of(records)
    groups = {"role": spent.by_role, "model": spent.by_model, "plan": spent.by_plan}
    if args.json:
        parts = {f"by_{k}": {name: _totals(t) for name, t in v.items()} for k, v in groups.items()}
        days = [day._asdict() for day in listing.by_day(records, _USAGE_DAYS)]
        return output.say_json({**_totals(spent), "runs": spent.runs, **parts, "by_day": days})
    rows = [["", "Calls", "Prompt", "Completion", "Cached", "Cost"]]
    rows.append(_usage_row(count(spent.runs, "run"), spent))
    for kind, group in groups.items():
        largest = sorted(group, key=lambda name: -(group[name].prompt_tokens or 0))[:_LISTED]
        rows += [_usage_row(f"{kind} {name}", group[name]) for name in largest]
    _print_table(rows)
    if len(spent.by_plan) > _LISTED:
        output.say(f"and {count(len(spent.by_plan) - _LISTED, 'smaller plan')}: see --json")
    if spent.uncounted_calls:
        output.say(f"{count(spent.uncounted_calls, 'call')} came without token counts")
    if spent.unpriced_calls > spent.uncounted_calls:
        output.say("for a cost, give each endpoint the quirk `prices`")
    return None


def show_cleaning(
    items: "Sequence[Item]", places: "Sequence[Place]", args: argparse.Namespace
) -> None:
    gone = [item for item in items if not item.kept_because and not item.error]
    kept = [item for item in items if item.kept_because]
    failed = [item for item in items if item.error]
    if args.json:
        lists: dict[str, Sequence[Item | Place]]
        lists = {"remove": gone, "keep": kept, "failed": failed, "places": places}
        return output.say_json(
            {"applied": args.apply, **{key: map(asdict, some) for key, some in lists.items()}}
        )
    for item in gone:
        output.say(f"{'removed' if args.apply else 'would remove'} {item.kind} {item.name}")
    for item in kept:
        if item.kind != "run":
            output.say(f"kept {item.kind} {item.name}: {item.kept_because}")
    for why, number in Counter(i.kept_because for i in kept if i.kind == "run").items():
        output.say(f"kept {count(number, 'run')}: {why}")
    for item in failed:
        output.warn(f"error: cannot remove {item.kind} {item.name}: {item.error}")
    for place in places:
        output.say(place.in_words)
    if not gone and not failed:
        output.say("nothing to remove")
    elif not args.apply:
        output.say("nothing was removed; --apply does it, and a removed run leaves `usage` too")
    return None


def _json(project: Project, record: Record) -> dict[str, object]:
    run, state = record.status, listing.standing(record.status)
    return {
        **{key: getattr(run, key) for key in _STATUS_KEYS},
        "folder": f"{project.runs}/{run.id}",
        "state": state,
        "outcome": run.state if state == "finished" else None,
        "started": run.started or None,
        "seconds": listing.seconds_taken(run),
        **_totals(totals(record.calls)),
    }


def _totals(spent: Totals) -> dict[str, object]:
    return {key: getattr(spent, key) for key in Totals.__slots__}


def _rows(records: Sequence[Record]) -> list[list[str]]:
    rows = [["Run", "State", "Took", "Tokens", "Cost", ""]]
    for run, calls in records:
        spent, state = totals(calls), listing.standing(run)
        words = f"{run.state}: " * (state == "finished") + listing.summary(run)
        took = figure(listing.seconds_taken(run), "{:,.0f} s")
        costs = listing.tokens_in_words(spent), listing.cost_in_words(spent)
        rows.append([run.id, state, took, *costs, words])
    return rows


def _usage_row(name: str, spent: Totals) -> list[str]:
    counts = map(figure, (spent.calls, spent.prompt_tokens, spent.completion_tokens))
    return [name, *counts, figure(spent.cached_share, "{:.0%}"), listing.cost_in_words(spent)]


def _print_table(rows: list[list[str]]) -> None:
    heading, *lines = aligned(rows)
    output.say_heading(heading)
    output.say("\n".join(lines))


def _repaint(lines: list[str]) -> None:
    import shutil

    width, height = shutil.get_terminal_size()
    frame = "".join(f"{line[: width - 1]}\x1b[K\n" for line in lines[: height - 1])
    sys.stdout.write(f"\x1b[H{frame}\x1b[J")
    sys.stdout.flush()
