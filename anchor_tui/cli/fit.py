"""`fit`: which ready plans suit a model, and at what effort."""

import argparse

from anchor_tui.cli import flags, output, worker_flags
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.plans.fit import Worker, effort_advice, specialty_hint
from anchor_tui.engine.plans.scan import take_snapshot
from anchor_tui.engine.plans.triage import Assessment, Checks, Triage
from anchor_tui.engine.project import open_project

EXAMPLES = """
  anchor-tui fit --tier small
  anchor-tui fit --model "Qwen3 32B" --effort high --json
"""
_EFFORT_NOTES = {"wasteful": "overpaying", "underpowered": "underpowered"}


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_project(parser)
    worker_flags.add_model_flags(parser)
    parser.add_argument("--profile", help="your specialty, such as coding-agent; advice only")
    parser.add_argument("--eligible-only", action="store_true", help="leave out the skip: lines")
    parser.add_argument("--ignore-deps", action="store_true", help="ignore unmet dependencies")
    parser.add_argument("--next", action="store_true", help="print only the top plan's path")
    flags.add_json(parser)


def run(args: argparse.Namespace) -> int:
    project = open_project(args.project)
    me = worker_flags.worker(project, args, args.profile)
    triage = Triage(take_snapshot(project), me, checks=Checks(dependencies=not args.ignore_deps))
    if args.next:
        if top := next(triage.takeable(), None):
            output.say(triage.snapshot.path(top.plan))
        return Exit.DONE if top else Exit.IDLE
    assessed = list(triage.ready())
    eligible = [one for one in assessed if one.verdict == "take"]
    skipped = [one for one in assessed if one.verdict != "take"]
    if args.json:
        output.say_json(_as_json(me, eligible, skipped))
    elif not assessed:
        output.say("(no ready plans in bugs/ or features/)")
    else:
        lines = [_take_line(me, one) for one in eligible]
        if not args.eligible_only:
            lines += [f"skip: {one.plan.rel} — {one.reason}" for one in skipped]
        output.say("\n".join([*lines, *_summary(me, eligible, len(skipped))]))
    return Exit.DONE if eligible else Exit.IDLE


def _take_line(me: Worker, one: Assessment) -> str:
    advice = effort_advice(me.effort, one.plan.header.tiers)
    note = _EFFORT_NOTES.get(advice.verdict)
    change = f" → effort {me.effort}→{advice.suggested} ({note})" if note else ""
    return f"take: {one.plan.rel} — {one.reason}{change}"


def _summary(me: Worker, eligible: list[Assessment], skipped: int) -> list[str]:
    effort = f", effort {me.effort}" if me.effort else ""
    totals = f"{len(eligible)} eligible · {skipped} skipped  [you: {me.name}/{me.tier}{effort}]"
    if not eligible:
        return [totals, "none for you: every ready plan is skipped"]
    import shlex

    return [totals, f"claim: anchor-tui work --path {shlex.quote(eligible[0].plan.rel)}"]


def _as_json(
    me: Worker, eligible: list[Assessment], skipped: list[Assessment]
) -> dict[str, object]:
    return {
        "worker": {"name": me.name, "tier": me.tier, "effort": me.effort, "profile": me.profile},
        "eligible": [
            {
                "rel": plan.rel,
                "lane": plan.lane,
                "slug": plan.slug,
                "priority": plan.header.priority,
                "value": plan.header.value,
                "preferred": plan.header.preferred,
                "fit": fit,
                "specialty_hint": specialty_hint(me.profile, plan.header.profiles),
                "effort": effort_advice(me.effort, plan.header.tiers)._asdict(),
            }
            for plan, _, _, fit, _ in eligible
        ],
        "skipped": [
            {
                "rel": plan.rel,
                "lane": plan.lane,
                "slug": plan.slug,
                "preferred": plan.header.preferred,
                "fit": fit,
                "specialty_hint": specialty_hint(me.profile, plan.header.profiles),
                "deps_met": not unmet,
                "deps_unmet": unmet,
                "assignee": plan.header.assignee,
                "agent_assignable": plan.header.agent_assignable,
                "reason": reason,
            }
            for plan, _, reason, fit, unmet in skipped
        ],
        "next": eligible[0].plan.rel if eligible else None,
    }
