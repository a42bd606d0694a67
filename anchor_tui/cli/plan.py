"""`plan`: what a person does with one plan."""

import argparse

from anchor_tui.cli import flags, output
from anchor_tui.cli.board import card_json
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.plan_decisions import add_decision_actions
from anchor_tui.cli.plan_fields import add_field_actions
from anchor_tui.cli.plan_flags import (
    add_agent_id,
    add_field_flags,
    add_plan,
    add_step_flags,
    place,
    report,
)
from anchor_tui.cli.plan_retry import add_retry_action
from anchor_tui.cli.plan_take_over import add_take_over_actions
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.dependencies import GraphNode, dependency_graph
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.lint import plan_findings, proofread
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.moves import Mover
from anchor_tui.engine.plans.scan import Snapshot, take_snapshot
from anchor_tui.engine.plans.spare_copies import update_spare_copies
from anchor_tui.engine.plans.undo import promote_all
from anchor_tui.engine.project import Project, open_project
from anchor_tui.engine.review.grades import card_grades
from anchor_tui.engine.text import count

EXAMPLES = """
  anchor-tui plan new "Fix the login loop" --touches app/login.py --verify "pytest -q"
  anchor-tui plan new --from "people get logged out when they change their email"
  anchor-tui plan import specs/001-billing/tasks.md --phases
  anchor-tui plan import --label ready-for-agents
  anchor-tui plan show dark-mode
  anchor-tui plan list
  anchor-tui plan list "login loop" --all --json
  anchor-tui plan set dark-mode --priority P1 --depends-on theme-tokens
  anchor-tui plan set dark --assignee ""
  anchor-tui plan graph
  anchor-tui plan split docs/billing.spec.md
  anchor-tui plan revise dark-mode "check it with a test" --apply
  anchor-tui plan promote fix-the-login-loop --to bugs
  anchor-tui plan move fix-the-login-loop blocked --reason "needs the new keys"
  anchor-tui plan escalate dark-mode "Follow the system theme, or a switch?"
  anchor-tui plan decide dark-mode "A switch"
  anchor-tui plan retry dark-mode --advice "The colours are in theme.py" --stronger
  anchor-tui plan unblock dark-mode "Move the colours into variables"
  anchor-tui plan discard dark-mode "the browser does it"
  anchor-tui plan discarded
  anchor-tui plan restore dark-mode
  anchor-tui plan restore
  anchor-tui plan take-over dark-mode
  anchor-tui plan hand-back dark-mode
  anchor-tui plan prompt dark-mode --agent-id codex
  anchor-tui plan deliver dark-mode "Added the switch" --agent-id codex --file app/theme.py
"""

_WIDEST = 40


def configure(parser: argparse.ArgumentParser) -> None:
    actions = Actions(parser, flags.add_project, flags.add_json)
    actions.point(("ls",), "plans are listed by `anchor-tui plan list`")
    parser.set_defaults(open_project=open_project)
    new = actions.add("new", _new, "write a draft")
    new.add_argument("title", nargs="*", metavar="TITLE", help="it gives the slug too")
    new.add_argument(
        "--from", dest="idea", type=flags.nonempty, help="have the planner write it from an idea"
    )
    flags.add_registry(new)
    add_step_flags(new)
    add_field_flags(new)
    new.set_defaults(priority="P2", value="medium", preferred="", depends_on=[])
    new.add_argument("--public", action="store_true", help="a tracked .md, not a private .local.md")

    importing = actions.add("import", _import, "make drafts from files, folders or issues")
    importing.add_argument(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a path, an issue's URL, or - for input",
    )
    importing.add_argument(
        "--label",
        action="append",
        default=[],
        type=flags.nonempty,
        help="this repository's open issues with the label, through gh or glab",
    )
    importing.add_argument(
        "--phases", action="store_true", help="a plan for each phase, waiting on the one before"
    )
    importing.add_argument("--public", action="store_true", help="tracked .md files, not .local.md")

    add_plan(actions.add("show", _show, "print a plan, what it waits on and what it unblocks"))

    add_field_actions(actions)

    promote = actions.add("promote", _promote, "make drafts ready")
    add_plan(promote, lanes.PROMOTE.sources, "+")
    promote.add_argument(
        "--to", "--lane", choices=lanes.READY, default=lanes.FEATURES, help="default: features"
    )

    move = add_plan(actions.add("move", _move, "put a plan in any lane"))
    move.add_argument("lane", choices=lanes.LANES, metavar="LANE", help=", ".join(lanes.LANES))
    move.add_argument("--reason", default="", help="a note to add to the plan")
    move.add_argument("--force", action="store_true", help="take it from another agent")
    add_agent_id(move)

    _add_spec_actions(actions)
    add_decision_actions(actions)
    add_retry_action(actions)
    add_take_over_actions(actions)


def run(args: argparse.Namespace) -> int:
    project = args.open_project(args.project)
    code = args.action(project, args)
    update_spare_copies(project)  # The action may have written or edited a plan.
    return code or Exit.DONE


def _new(project: Project, args: argparse.Namespace) -> Exit:
    from anchor_tui.engine.plans.drafts import Draft, draft_text, file_draft

    draft = Draft(
        title=" ".join(args.title),
        goal=args.goal,
        priority=args.priority,
        value=args.value,
        preferred=args.preferred,
        depends_on=args.depends_on,
        touches=args.touches,
        verify=args.verify,
    )
    if args.idea:
        if draft != Draft("", depends_on=[], touches=[]):
            raise AnchorError("--from takes no title or plan fields; put them in the quoted idea")
        return _new_from_idea(project, args)
    if not args.title:
        raise AnchorError('give the plan a title, or an idea with --from "…"')
    rel = file_draft(
        project, draft.title, draft_text(draft), slug=args.slug, private=not args.public
    )
    report(project, rel, args)
    snapshot = take_snapshot(project)
    for finding in proofread(snapshot, filter(None, [snapshot.plan(rel)])):
        output.warn(f"warning: {finding.rel}: {finding.problem}")
    return Exit.DONE


def _import(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.files import read_standard_input
    from anchor_tui.engine.importing.drafts import import_plans

    if not (args.sources or args.label):
        raise AnchorError("name a file, a folder or an issue's URL, or give --label or -")
    pasted = read_standard_input() if "-" in args.sources else None
    named = [source for source in args.sources if source != "-"]
    results = import_plans(
        project,
        named,
        labels=args.label,
        pasted=pasted,
        by_phase=args.phases,
        private=not args.public,
    )
    made = [result.rel for result in results if result.rel and not result.left_out]
    if args.json:
        output.say_json({"plans": [result._asdict() for result in results]})
    else:
        for result in results:
            if result.left_out:
                output.warn(f"left out {result.source}: {result.left_out}")
        output.say("\n".join(place(project, rel)["path"] for rel in made) or "nothing to import")
    snapshot = take_snapshot(project)
    for finding in plan_findings(snapshot, filter(None, map(snapshot.plan, made))):
        output.warn(f"warning: {finding.rel}: {finding.problem}")


def _show_imported_commands(snapshot: Snapshot, plan: Plan) -> None:
    if plan.header.source:
        from anchor_tui.engine.verification.checklist import imported_commands

        for command in imported_commands(snapshot, plan):
            output.warn(f"{plan.slug} will run: {command}")


def _new_from_idea(project: Project, args: argparse.Namespace) -> Exit:
    import asyncio

    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.specs.drafting import draft_from_idea

    registry = load_registry(project, args.registry)
    naming = {"slug": args.slug, "private": not args.public}
    drafted = asyncio.run(
        draft_from_idea(project, registry, args.idea, **naming, on_notice=output.say_notice)
    )
    report(project, drafted.rel, args)
    if drafted.failure:
        output.warn(f"error: {drafted.failure}\nyour idea is saved in {drafted.rel}")
    return Exit.NOT_PASSED if drafted.failure else Exit.DONE


def _show(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans.body import read_body
    from anchor_tui.engine.verification.checklist import checks_of

    snapshot = take_snapshot(project)
    plan = snapshot.resolve_typed(args.plan)
    board = Board(snapshot)
    card = board.card(plan)
    text = snapshot.text(plan)
    unblocks = [other.slug for other in board.dependencies.unblocks(plan)]
    checks = checks_of(project, text)
    grades = card_grades(snapshot) if plan.lane == lanes.REVIEW else {}
    if args.json:
        listed = [{"command": command, "from": origin} for command, origin in checks.items()]
        more = {"unblocks": unblocks, "checks": listed, "text": text}
        output.say_json({**card_json(card, project.plans, grades), **more})
        return
    facts = {
        "plan": plan.rel,
        "owner": card.holding.owner,
        "stale": card.holding.stale,
        "parked": plan.parked_for,
        "waits on": ", ".join(card.unmet),
        "unblocks": ", ".join(unblocks),
        "problems": "; ".join(card.problems),
        "grade": plan.rel in grades and grades[plan.rel].in_words,
    }
    lines = [f"{name}: {fact}" for name, fact in facts.items() if fact]
    lines += [f"check, for {origin}: {command}" for command, origin in checks.items()]
    lines += [f"not run: {item}" for item in read_body(text).criteria if "`" in item]
    output.say("".join(f"{line}\n" for line in lines))
    output.say(text.rstrip())


def _promote(project: Project, args: argparse.Namespace) -> None:
    snapshot = take_snapshot(project)
    plans = [snapshot.resolve_typed(reference) for reference in args.plan]
    for plan in plans:
        _show_imported_commands(snapshot, plan)
    drafts = [plan.rel for plan in plans]
    rels, refusals = promote_all(Mover(project, operator_id()), drafts, args.to)
    if args.json and len(drafts) > 1:
        output.say_json([place(project, rel) for rel in rels])
    else:
        for rel in rels:
            report(project, rel, args)
    snapshot = take_snapshot(project)
    promoted = list(filter(None, map(snapshot.plan, rels)))
    for finding in (*plan_findings(snapshot, promoted), *proofread(snapshot, promoted)):
        output.warn(f"warning: {finding.rel}: {finding.problem}")
    for refusal in refusals[:-1]:
        output.warn(f"error: {refusal}")
    if refusals:
        raise refusals[-1]


def _move(project: Project, args: argparse.Namespace) -> None:
    snapshot = take_snapshot(project)
    _show_imported_commands(snapshot, plan := snapshot.resolve_typed(args.plan))
    mover = Mover(project, args.agent_id or operator_id())
    report(project, mover.move_as_person(plan.rel, args.lane, args.reason, force=args.force), args)


def _add_spec_actions(actions: Actions) -> None:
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
        split_spec(
            project, registry, args.spec, private=not args.public, on_notice=output.say_notice
        )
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
    from anchor_tui.engine.specs import drafting

    plan, notes = take_snapshot(project).resolve_typed(args.plan), " ".join(args.notes)
    revision = drafting.proposed_revision(project, plan, notes) if args.apply else None
    if revision is None:
        registry = load_registry(project, args.registry)
        revision = asyncio.run(
            drafting.propose_revision(project, registry, plan, notes, output.say_notice)
        )
    diff = revision.diff
    if applied := bool(args.apply and diff):
        drafting.apply_revision(project, revision)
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
    output.say("\n".join([graph.headline, *rows, *([rest] if graph.independent else [])]))


def _node_json(node: GraphNode) -> dict[str, object]:
    return {
        "slug": node.plan.slug,
        "rel": node.plan.rel,
        "lane": node.plan.lane,
        "stage": node.stage,
        "waits_on": node.waits_on,
        "critical": node.critical,
        "problem": node.problem or None,
    }
