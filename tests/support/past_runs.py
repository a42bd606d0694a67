"""Journals of runs that are over, written as a run writes them."""

import json
import time

from anchor_tui.engine.journal.reader import JournalReader


def past_run(box, slug, started, state="passed", tries=1, tokens=(900, 120), cost=None):
    """With a state of None the journal just stops, as after a kill. Returns the id."""
    second, micros = divmod(round(started * 1e6), 10**6)
    run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(second))}-{micros:06}-{slug}"
    lines, now = [], started

    def record(event, after=0.05, **fields):
        nonlocal now
        lines.append(json.dumps({"v": 1, "time": now, "event": event, **fields}) + "\n")
        now += after

    where = {"branch": f"feature/{slug}", "base": "1a2b3c4d", "base_name": "dev"}
    size = {"commit": "5e6f7a8b", "added": 21, "removed": 2}
    counts = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "cached_tokens": None}
    record("started", 1, agent_id="a", steps=1, replay=False, scoped=True, stall_after=300, **where)
    for number in range(1, tries + 1):
        record("attempt", step=1, attempt=number, endpoint="desk", task="Write the rows")
        for text in ["def rows():\n", *["    yield row\n"] * 3]:
            record("tokens", 2, text=text, pieces=30)
        who = {"role": "executor", "endpoint": "desk", "model": "qwen3", "label": "step-1-try-1"}
        record("replied", **who, **counts, cost=cost, seconds=8)
        record("edited", action="edited", path="app/export.py", added=21, removed=2)
        record("check", 3, command="pytest -q")
        code = int(number < tries or state == "failed")
        ran = {"command": "pytest -q", "tree": "9c0d"}
        record(
            "checked", **ran, exit_code=code, failure="failed with exit code 1" * code, seconds=3
        )
    if state == "passed":
        record("committed", step=1, **size)
        record("reviewing", 4, endpoint="desk")
        record("reviewed", verdict="ACCEPT", cause="")
    if state:
        cause = "" if state == "passed" else "step 1: the check failed"
        record(
            "ended",
            state=state,
            cause=cause,
            verified=not cause,
            checks_passed=not cause,
            exit_code=5 * code,
            **size,
        )
    box.write(box.runs / f"{run_id}/journal.jsonl", "".join(lines))
    return run_id


def journal_lines(project, run_id):
    """A run's events as they are stored, so that tests hold the format to its names."""
    return [line for _, line in JournalReader(project, run_id).read_json()]
