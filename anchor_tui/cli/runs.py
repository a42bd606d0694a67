"""`runs`: follow, stop, resume and account for runs."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from anchor_tui.cli import flags, output
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.output import aligned
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.fleet.readings import figure
from anchor_tui.engine.journal import usage
from anchor_tui.engine.journal.reader import JournalReader, latest_runs, run_ids
from anchor_tui.engine.journal.usage import (
    LISTED_STATES,
    RunHistory,
    RunRecord,
    Totals,
    find_run,
    read_records,
    totals,
    usage_of,
)
from anchor_tui.engine.project import Project, locate_project
from anchor_tui.engine.text import count

if TYPE_CHECKING:
    from anchor_tui.engine.runs.clean import Leftover, StorageUse


EXAMPLES = """
  anchor-tui runs
  anchor-tui runs list --limit 5
  anchor-tui runs top
  anchor-tui runs trace fix-login
  anchor-tui runs events fix-login --follow --json
  anchor-tui runs usage --json
  anchor-tui runs wait fix-login --timeout 600
  anchor-tui runs say fix-login "Keep the old cookie name"
  anchor-tui runs stop fix-login
  anchor-tui runs resume fix-login --detach
  anchor-tui runs clean --older-than 7 --apply
"""

_STOP_SECONDS = 30

_LISTED = 20
_RECENT_SECONDS = 3600
_USAGE_DAYS = 14
_STATUS_KEYS = (
    *("id", "slug", "agent_id", "phase", "step", "steps", "attempt", "endpoint", "ended"),
    *("exit_code", "grade", "verified", "checks_passed", "verdict"),
    *("cause", "branch", "commit", "added", "removed", "node", "suspended"),
)


def configure(parser: argparse.ArgumentParser) -> None:
    actions = Actions(parser, flags.add_project, flags.add_json, default=show_list)
    parser.set_defaults(run=None)
    _add_filters(parser)

    def on_run(
        name: str, action: object, summary: str, nargs: str | None = None
    ) -> argparse.ArgumentParser:
        sub = actions.add(name, action, summary)
        about = "an id, the start of one, or a plan's slug for its newest run"
        sub.add_argument("run", nargs=nargs, type=flags.nonempty, metavar="RUN", help=about)
        return sub

    def switch(sub: argparse.ArgumentParser, *names: str, help: str) -> None:
        sub.add_argument(*names, action="store_true", help=help)

    actions.add("list", show_list, "list runs, the newest first (the default)", _add_filters)
    top = actions.add("top", show_top, "watch live runs, and those of the last hour")
    switch(top, "--once", help="print one frame")
    events = on_run("events", show_events, "print a run's journal")
    switch(events, "--follow", "-f", help="go on until the run ends")
    traced = on_run("trace", show_trace, "show each attempt's prompt, turns, reply and check")
    switch(traced, "--turns", help="show each turn's calls and results, not a line for it")
    on_run("usage", show_usage, "total the calls, tokens and cost", "?")
    wait = on_run("wait", _wait, "wait for a run, and exit with its code")
    wait.add_argument("--timeout", type=flags.seconds, metavar="SECONDS", help="then exit 1")
    say = on_run("say", _say, "send a live run a message, for its next turn")
    say.add_argument("text", nargs="+", metavar="TEXT", help="the message")
    on_run("stop", _stop, "stop a run; its branch and its claim stay")
    resume = on_run("resume", _resume, "go on from the last passed step, with the same flags")
    switch(resume, "--detach", help="start it in the background, and print its id")
    switch(resume, "--as-detached", help=argparse.SUPPRESS)
    clean = actions.add("clean", _clean, "remove old runs, merged branches and idle worktrees")
    switch(clean, "--apply", help="remove them (default: only say what would go)")
    clean.add_argument(
        "--older-than", type=flags.days, metavar="DAYS", help="for a run's folder (default: 30)"
    )


def _add_filters(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--state", choices=LISTED_STATES, help="list only these")
    add("--limit", type=flags.positive, metavar="N", help="default: 20; all with --json")


def run(args: argparse.Namespace) -> int:
    project = locate_project(args.project)
    args.run = args.run and find_run(project, _whole_slug(project, args.run))
    return args.action(project, args) or Exit.DONE


def _wait(project: Project, args: argparse.Namespace) -> int:
    from anchor_tui.engine.journal.trace import wait_for

    code = wait_for(project, args.run, args.timeout).exit_code
    show_one(project, read_records(project, [args.run])[0], args.json)
    return Exit.ERROR if code is None else code


def _say(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.runs.messages import send_message

    receipt = send_message(project, args.run, " ".join(args.text))
    if args.json:
        output.say_json(receipt._asdict())
    else:
        output.say(f"sent to run {receipt.run}: {receipt.in_words}")


def _stop(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.journal.trace import wait_for
    from anchor_tui.engine.runs.launch import stop_run

    stop_run(project, args.run)
    wait_for(project, args.run, _STOP_SECONDS)
    show_one(project, read_records(project, [args.run])[0], args.json)


def _resume(project: Project, args: argparse.Namespace) -> int:
    from anchor_tui.cli.run import print_run, run_detached
    from anchor_tui.engine.runs.launch import resume_arguments, resume_detached
    from anchor_tui.engine.supervisor.capacity import with_fitting_executors

    if args.detach:
        run_id = resume_detached(project, args.run)
        output.say(output.json_line({"run": run_id}) if args.json else run_id)
        return Exit.DONE
    plan, options = resume_arguments(project, args.run)
    options = with_fitting_executors(project, plan, options)
    if args.as_detached:
        return run_detached(project, plan, options)
    return print_run(project, plan, options, as_json=args.json)


def _clean(project: Project, args: argparse.Namespace) -> int:
    from anchor_tui.engine.runs.clean import DEFAULT_DAYS, clean, storage

    days = DEFAULT_DAYS if args.older_than is None else args.older_than
    items = clean(project, days=days, apply=args.apply)
    show_cleaning(items, storage(project), args)
    return Exit.ERROR if any(item.error for item in items) else Exit.DONE


def show_list(project: Project, args: argparse.Namespace) -> None:
    limit = args.limit or (None if args.json else _LISTED)
    records = RunHistory(project).poll(None if args.state else limit and limit + 1)
    if args.state:
        records = [r for r in records if usage.listed_state(r.status) == args.state]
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


def show_one(project: Project, record: RunRecord, as_json: bool) -> None:
    if as_json:
        output.say_json(_json(project, record))
    else:
        output.say(f"{record.status.id} {record.status.state}: {usage.summary(record.status)}")


def show_top(project: Project, args: argparse.Namespace) -> None:
    history = RunHistory(project)
    while True:
        since = time.time() - _RECENT_SECONDS
        recent = [
            record
            for record in history.poll()
            if record.status.state == "running" or (record.status.ended or 0) > since
        ]
        recent.sort(key=lambda record: usage.LISTED_STATES.index(usage.listed_state(record.status)))
        found = Counter(usage.listed_state(record.status) for record in recent)
        counts = {name: found[name] for name in usage.LISTED_STATES}
        if args.json:
            return output.say_json(
                {**counts, "runs": (_json(project, record) for record in recent)}
            )
        lines = [", ".join(f"{n} {name}" for name, n in counts.items()) + " in the last hour"]
        if recent:
            lines += aligned(_rows(recent))
        if args.once or not sys.stdout.isatty():
            return output.say("\n".join(lines))
        _repaint(lines)
        time.sleep(1)


def show_events(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.journal.trace import follow_events

    reader = JournalReader(project, args.run)
    for event, line in follow_events(project, args.run) if args.follow else reader.read_json():
        if args.json:
            output.say(output.json_line(line))
        elif (entry := event.log_entry()) and entry.kind not in ("tokens", "reasoning"):
            stamp = time.strftime("%H:%M:%S", time.localtime(entry.time))
            output.say("\n".join(f"{stamp} {line}" for line in entry.text.split("\n")))
    if (run := read_records(project, [args.run])[0].status).state == "died":
        output.warn(f"died: {run.cause}")


def show_trace(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.journal.trace import RunDetailsFollower, as_markdown, trace

    attempts = trace(project, args.run)
    if args.json:
        phases = [span._asdict() for span in RunDetailsFollower(project, args.run).poll().spans]
        output.say_json({"run": args.run, "timeline": phases, "attempts": map(asdict, attempts)})
    else:
        pages = (
            f"# {attempt.label}\n\n{as_markdown(attempt, opens_turns=args.turns)}"
            for attempt in attempts
        )
        output.say("\n".join(pages) or f"run {args.run} made no attempt")


def show_usage(project: Project, args: argparse.Namespace) -> None:
    records = read_records(project, [args.run] if args.run else None)
    spent = usage_of(records)
    groups = {"role": spent.by_role, "model": spent.by_model, "plan": spent.by_plan}
    if args.json:
        parts = {f"by_{k}": {name: _totals(t) for name, t in v.items()} for k, v in groups.items()}
        days = [day._asdict() for day in usage.by_day(records, _USAGE_DAYS)]
        return output.say_json({**_totals(spent), "runs": spent.runs, **parts, "by_day": days})
    rows = [["", "Calls", "Prompt", "Completion", "Cached", "Cost"]]
    rows.append(_usage_row(count(spent.runs, "run"), spent))
    for kind, group in groups.items():
        largest = sorted(group, key=lambda name: -(group[name].prompt_tokens or 0))[:_LISTED]
        rows += [
            _usage_row(f"{kind} {name}" if name else f"no {kind}", group[name]) for name in largest
        ]
    _print_table(rows)
    if len(spent.by_plan) > _LISTED:
        output.say(f"and {count(len(spent.by_plan) - _LISTED, 'smaller plan')}: see --json")
    if spent.uncounted_calls:
        output.say(f"{count(spent.uncounted_calls, 'call')} came without token counts")
    if spent.unpriced_calls > spent.uncounted_calls:
        output.say("for a cost, give each endpoint the quirk `prices`")
    return None


def show_cleaning(
    items: "Sequence[Leftover]", places: "Sequence[StorageUse]", args: argparse.Namespace
) -> None:
    gone = [item for item in items if not item.kept_because and not item.error]
    kept = [item for item in items if item.kept_because]
    failed = [item for item in items if item.error]
    if args.json:
        lists: dict[str, Sequence[Leftover | StorageUse]]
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


def _json(project: Project, record: RunRecord) -> dict[str, object]:
    run, state = record.status, usage.listed_state(record.status)
    return {
        **{key: getattr(run, key) for key in _STATUS_KEYS},
        "folder": f"{project.runs}/{run.id}",
        "state": state,
        "outcome": run.state if state == "finished" else None,
        "started": run.started or None,
        "seconds": usage.seconds_taken(run),
        **_totals(totals(record.calls)),
    }


def _totals(spent: Totals) -> dict[str, object]:
    return {key: getattr(spent, key) for key in Totals.__slots__}


def _rows(records: Sequence[RunRecord]) -> list[list[str]]:
    rows = [["Run", "State", "Took", "Tokens", "Cost", ""]]
    for run, calls in records:
        spent, state = totals(calls), usage.listed_state(run)
        words = (f"{run.state}: " if state == "finished" else "") + usage.summary(run)
        took = figure(usage.seconds_taken(run), "{:,.0f} s")
        costs = usage.tokens_in_words(spent), usage.cost_in_words(spent)
        rows.append([run.id, state, took, *costs, words])
    return rows


def _usage_row(name: str, spent: Totals) -> list[str]:
    counts = map(figure, (spent.calls, spent.prompt_tokens, spent.completion_tokens))
    return [name, *counts, figure(spent.cached_share, "{:.0%}"), usage.cost_in_words(spent)]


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


def _whole_slug(project: Project, typed: str) -> str:
    """Complete the slug of a plan that has run. A run's id, or a plan's whole slug, comes first."""
    from anchor_tui.engine.plans.lanes import key_of
    from anchor_tui.engine.plans.prefixes import complete_slug
    from anchor_tui.engine.plans.scan import take_snapshot

    is_id = any(run_id.startswith(typed) for run_id in run_ids(project))
    if is_id or take_snapshot(project).rels(key_of(typed)):
        return typed
    return complete_slug(typed, latest_runs(project))
