"""`plan`: what a person does with one plan."""

import argparse

from anchor_tui.cli import flags, notices, output, plan_decisions, plan_specs
from anchor_tui.cli.board import card_json
from anchor_tui.cli.parser import Actions
from anchor_tui.cli.plan_actions import add_agent_id, add_plan, add_step_flags, place, report
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.lint import plan_findings, proofread
from anchor_tui.engine.plans.moves import Mover, operator_id
from anchor_tui.engine.plans.plan import PRIORITIES, VALUES
from anchor_tui.engine.plans.promotion import promote_all
from anchor_tui.engine.plans.snapshot import take_snapshot
from anchor_tui.engine.project import Project, open_project

EXAMPLES = """
  anchor-tui plan new "Fix the login loop" --touches app/login.py --verify "pytest -q"
  anchor-tui plan new --from "people get logged out when they change their email"
  anchor-tui plan show dark-mode
  anchor-tui plan graph
  anchor-tui plan split docs/billing.spec.md
  anchor-tui plan revise dark-mode "check it with a test" --apply
  anchor-tui plan promote fix-the-login-loop --to bugs
  anchor-tui plan move fix-the-login-loop blocked --reason "needs the new keys"
  anchor-tui plan escalate dark-mode "Follow the system theme, or a switch?"
  anchor-tui plan decide dark-mode "A switch"
  anchor-tui plan unblock dark-mode "Move the colours into variables"
  anchor-tui plan discard dark-mode "the browser does it"
  anchor-tui plan discarded
  anchor-tui plan restore dark-mode
  anchor-tui plan prompt dark-mode --agent-id codex
  anchor-tui plan deliver dark-mode "Added the switch" --agent-id codex --file app/theme.py
"""


def configure(parser: argparse.ArgumentParser) -> None:
    actions = Actions(parser, flags.add_project, flags.add_json)
    actions.point(("list", "ls"), "plans are listed by `anchor-tui board` and `anchor-tui fit`")
    new = actions.add("new", _new, "write a draft")
    new.add_argument("title", nargs="*", metavar="TITLE", help="it gives the slug too")
    new.add_argument(
        "--from", dest="idea", type=flags.nonempty, help="have the planner write it from an idea"
    )
    flags.add_registry(new)
    add_step_flags(new)
    new.add_argument(
        "--priority", default="P2", type=str.upper, choices=PRIORITIES, help="default: P2"
    )
    new.add_argument(
        "--value", default="medium", type=str.lower, choices=VALUES, help="default: medium"
    )
    new.add_argument("--preferred", default="", metavar="MODELS", help="tiers or model names")
    new.add_argument(
        "--depends-on", action="append", default=[], metavar="PLAN", help="one to wait for"
    )
    new.add_argument("--public", action="store_true", help="a tracked .md, not a private .local.md")

    add_plan(actions.add("show", _show, "print a plan, what it waits on and what it unblocks"))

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

    plan_specs.configure(actions)
    plan_decisions.configure(actions)


def run(args: argparse.Namespace) -> int:
    return args.action(open_project(args.project), args) or Exit.DONE


def _new(project: Project, args: argparse.Namespace) -> Exit:
    from anchor_tui.engine.plans.authoring import Draft, draft_text, file_draft

    draft = Draft(
        " ".join(args.title),
        args.goal,
        args.priority,
        args.value,
        args.preferred,
        args.depends_on,
        args.touches,
        args.verify,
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


def _new_from_idea(project: Project, args: argparse.Namespace) -> Exit:
    import asyncio

    from anchor_tui.engine.fleet.registry import load_registry
    from anchor_tui.engine.specs.drafting import draft_from_idea

    registry = load_registry(project, args.registry)
    naming = {"slug": args.slug, "private": not args.public}
    drafted = asyncio.run(
        draft_from_idea(project, registry, args.idea, **naming, on_notice=notices.tell)
    )
    report(project, drafted.rel, args)
    if drafted.failure:
        output.warn(f"error: {drafted.failure}\nyour idea is saved in {drafted.rel}")
    return Exit.NOT_PASSED if drafted.failure else Exit.DONE


def _show(project: Project, args: argparse.Namespace) -> None:
    snapshot = take_snapshot(project)
    plan = snapshot.resolve(args.plan)
    board = Board(snapshot)
    card = board.card(plan)
    text = snapshot.text(plan)
    unblocks = [other.slug for other in board.dependencies.unblocks(plan)]
    if args.json:
        output.say_json({**card_json(card, project.plans), "unblocks": unblocks, "text": text})
        return
    facts = {
        "plan": plan.rel,
        "owner": card.holding.owner,
        "stale": card.holding.stale,
        "parked": plan.parked_for,
        "waits on": ", ".join(card.unmet),
        "unblocks": ", ".join(unblocks),
        "problems": "; ".join(card.problems),
    }
    output.say("".join(f"{name}: {fact}\n" for name, fact in facts.items() if fact))
    output.say(text.rstrip())


def _promote(project: Project, args: argparse.Namespace) -> None:
    snapshot = take_snapshot(project)
    drafts = [snapshot.resolve(reference).rel for reference in args.plan]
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
    plan = take_snapshot(project).resolve(args.plan)
    mover = Mover(project, args.agent_id or operator_id())
    report(project, mover.move_as_person(plan.rel, args.lane, args.reason, force=args.force), args)
