"""The options of a run. Kept apart from the loop so that `--help` is quick."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import can_write_file
from anchor_tui.engine.plans.leases import DEFAULT_TTL

_MOST_RACERS = 16
_PATHS = ("registry", "scope_spec", "worktree", "out", "context", "metrics_ledger")


@dataclass(frozen=True, slots=True)
class RunOptions:
    agent_id: str | None = None  # None: the run gets an id of its own
    lease_ttl: float = DEFAULT_TTL
    registry: str | None = None
    endpoint: str | None = None
    allow_assigned: bool = False
    allow_unmet: bool = False
    verify: str | None = None  # a command to run after every step
    scope_spec: str | None = None
    worktree: str | None = None  # a checkout to work in, in place of a pooled one
    hold_on_fail: bool = False
    out: str | None = None  # a second place for the report
    goal: str | None = None  # for the planner, in place of a plan
    context: str | None = None  # a file of background
    insist: bool = False  # a model's SUGGEST-* costs it a try, and does not end the step
    metrics_ledger: str | None = None  # None: the project's; empty: none
    task_slug: str | None = None  # for the ledger, in place of the plan's slug
    max_respawns: int = 2  # continuations after a handoff
    race: int = 1  # tries at once
    executors: Sequence[str] = ()  # the endpoints and agents that fit the plan, if someone chose
    cluster: str | None = None  # the socket through which `up --ray` sends runs to its nodes


def options_as_json(options: RunOptions) -> dict[str, object]:
    """Convert the options to JSON, with absolute paths so that any folder can resume the run."""
    given = asdict(options)
    return given | {name: os.path.abspath(given[name]) for name in _PATHS if given[name]}


def check_options(options: RunOptions) -> None:
    if options.goal is not None and not options.goal.strip():
        raise AnchorError("--goal is empty: say what the run should achieve")
    if not 1 <= options.race <= _MOST_RACERS:
        raise AnchorError(f"--race must be from 1 to {_MOST_RACERS}")
    if options.race > 1 and options.worktree:
        raise AnchorError("--race needs a worktree for each racer: leave out --worktree")
    if options.max_respawns < 0:
        raise AnchorError("--max-respawns must be 0 or more")
    _check_writable(options.out, "the report", "--out")
    _check_writable(options.metrics_ledger, "the ledger", "--metrics-ledger")


def _check_writable(out: str | None, what: str, flag: str) -> None:
    if out and not can_write_file(out):
        raise AnchorError(f"cannot write {what} to {out}: choose another {flag}")
