"""Calls, tokens and cost, from the journals. What no server or price list told us is None."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from anchor_tui.engine.project import Project
from anchor_tui.engine.runs.history.records import Call, Record, read_records


@dataclass(frozen=True, slots=True)
class Totals:
    """Each figure sums the calls that have it, so it is a lower bound if some do not."""

    calls: int
    prompt_tokens: int | None
    completion_tokens: int | None
    cached_tokens: int | None
    cached_share: float | None  # of the prompt tokens of calls that reported their cache
    cost: float | None  # in the currency of the registry's `prices`
    uncounted_calls: int
    unpriced_calls: int
    estimated_calls: int  # cut off, as a losing racer's is, so counted by us and not the server


@dataclass(frozen=True, slots=True)
class Usage(Totals):
    runs: int
    by_role: dict[str, Totals]
    by_model: dict[str, Totals]
    by_plan: dict[str, Totals]


def usage(project: Project, run_ids: Iterable[str] | None = None) -> Usage:
    """Of these runs, live ones included; of all, if None."""
    return usage_of(read_records(project, run_ids))


def usage_of(records: Sequence[Record]) -> Usage:
    calls = [call for record in records for call in record.calls]
    whole = totals(calls)
    return Usage(
        **{name: getattr(whole, name) for name in Totals.__slots__},
        runs=sum(bool(record.status.id) for record in records),
        by_role=_grouped(records, lambda _, call: call.role),
        by_model=_grouped(records, lambda _, call: call.model),
        by_plan=_grouped(records, lambda record, _: record.status.slug),
    )


def totals(calls: Sequence[Call]) -> Totals:
    prompts = [call.prompt_tokens for call in calls if call.prompt_tokens is not None]
    replies = [call.completion_tokens for call in calls if call.completion_tokens is not None]
    costs = [call.cost for call in calls if call.cost is not None]
    reported = [call for call in calls if call.cached_tokens is not None and call.prompt_tokens]
    cached = sum(call.cached_tokens or 0 for call in reported)
    cacheable = sum(call.prompt_tokens or 0 for call in reported)
    return Totals(
        calls=len(calls),
        prompt_tokens=sum(prompts) if prompts or not calls else None,
        completion_tokens=sum(replies) if replies or not calls else None,
        cached_tokens=cached if reported else None,
        cached_share=round(cached / cacheable, 4) if reported else None,
        cost=round(sum(costs), 9) if costs else None,
        uncounted_calls=len(calls) - min(len(prompts), len(replies)),
        unpriced_calls=len(calls) - len(costs),
        estimated_calls=sum(bool(call.estimated) for call in calls),
    )


def _grouped(records: Sequence[Record], key: Callable[[Record, Call], str]) -> dict[str, Totals]:
    groups: defaultdict[str, list[Call]] = defaultdict(list)
    for record in records:
        for call in record.calls:
            groups[key(record, call)].append(call)
    return {name: totals(groups[name]) for name in sorted(groups)}
