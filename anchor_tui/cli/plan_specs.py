"""`plan`'s actions for specs, revisions and the dependency graph."""

import argparse

from anchor_tui.cli import flags, notices, output
from anchor_tui.cli.parser import Actions
from anchor_tui.cli.plan_actions import add_plan, report
from anchor_tui.engine.errors import Exit
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.graph import Node, dependency_graph
from anchor_tui.engine.plans.snapshot import take_snapshot
from anchor_tui.engine.project import Project
from anchor_tui.engine.text import count

_WIDEST = 40


def configure(actions: Actions) -> None:
    split = actions.add("split", _split, "have the planner turn a spec into drafts")
    split.add_argument("spec", metavar="FILE", type=flags.nonempty, help="a markdown or text file")
    split.add_argument("--public", action="store_true", help="tracked .md files, not .local.md")
    flags.add_registry(split)

    revise = actions.add("revise", _revise, "have the planner revise a draft, and print the diff")
    add_plan(revise, lanes.REVISE.sources)
    revise.add_argument(
        "notes", metavar="NOTES", nargs="+", type=flags.nonempty, help="what should change"
    )
    revise.add_argument(
        "--apply",
        action="store_true",
        help="write the diff last shown for these notes, or a new one",
    )
    flags.add_registry(revise)

    actions.add("graph", _graph, "draw what waits on what, and the critical path")


def _split(project: Project, args: argparse.Namespace) -> Exit:
    import asyncio

    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.specs.split import split_spec

    registry = load_registry(project, args.registry)
    split = asyncio.run(
        split_spec(project, registry, args.spec, private=not args.public, on_notice=notices.tell)
    )
    if args.json:
        areas, plans = ([row._asdict() for row in rows] for rows in (split.areas, split.plans))
        output.say_json({"spec": args.spec, "areas": areas, "plans": plans, "notes": split.notes})
    else:
        for area in split.areas:
            output.say(f"{area.state:<10} area {area.name}")
        for plan in split.plans:
            output.say(f"{plan.state:<10} {plan.rel or plan.slug}")
    for note in split.notes:
        output.warn(f"warning: {note}")
    for area in split.failed:
        output.warn(f"error: area {area.name}: {area.cause}; run this again to retry it alone")
    return Exit.NOT_PASSED if split.failed else Exit.DONE


def _revise(project: Project, args: argparse.Namespace) -> None:
    import asyncio

    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.specs import revise

    plan, notes = take_snapshot(project).resolve(args.plan), " ".join(args.notes)
    revision = revise.proposed_revision(project, plan, notes) if args.apply else None
    if revision is None:
        registry = load_registry(project, args.registry)
        revision = asyncio.run(
            revise.propose_revision(project, registry, plan, notes, notices.tell)
        )
    diff = revision.diff
    if applied := bool(args.apply and diff):
        revise.apply_revision(project, revision)
    if args.json:
        report(project, plan.rel, args, diff=diff, applied=applied)
    elif diff:
        output.say(diff.removesuffix("\n"))
        output.warn(f"applied to {plan.rel}" if applied else "add --apply to write this diff")
    else:
        output.warn("the planner changed nothing")


def _graph(project: Project, args: argparse.Namespace) -> None:
    graph = dependency_graph(take_snapshot(project))
    if args.json:
        plans = map(_node_json, graph.nodes)
        output.say_json(
            {"critical_path": graph.critical_path, "plans": plans, "independent": graph.independent}
        )
        return
    width = min(max((len(node.drawn) for node in graph.nodes), default=0), _WIDEST)
    rows = [
        f"{node.drawn:<{width}}  {node.plan.lane:<13}  ← {node.remark}".rstrip("← ")
        for node in graph.nodes
    ]
    rest = f"Not drawn: {count(graph.independent, 'independent plan')}."
    output.say("\n".join([graph.headline, *rows, *[rest] * bool(graph.independent)]))


def _node_json(node: Node) -> dict[str, object]:
    return {
        "slug": node.plan.slug,
        "rel": node.plan.rel,
        "lane": node.plan.lane,
        "stage": node.stage,
        "waits_on": node.waits_on,
        "critical": node.critical,
        "problem": node.problem or None,
    }
