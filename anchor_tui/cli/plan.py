"""`plan`: what a person does with one plan."""

import argparse
import contextlib
from collections.abc import Iterator

from anchor_tui.cli import flags, output
from anchor_tui.cli.board import card_json
from anchor_tui.cli.flags import Actions
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.board import Board
from anchor_tui.engine.plans.dependencies import Dependencies, GraphNode, dependency_graph
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.lint import plan_findings, proofread
from anchor_tui.engine.plans.model import PRIORITIES, VALUES, Plan
from anchor_tui.engine.plans.moves import Mover, NotYours
from anchor_tui.engine.plans.scan import Snapshot, take_snapshot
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

_WIDEST = 40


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
    _add_decision_actions(actions)


def run(args: argparse.Namespace) -> int:
    return args.action(open_project(args.project), args) or Exit.DONE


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
    plan = snapshot.resolve(args.plan)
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
    plans = [snapshot.resolve(reference) for reference in args.plan]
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
    _show_imported_commands(snapshot, plan := snapshot.resolve(args.plan))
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

    plan, notes = take_snapshot(project).resolve(args.plan), " ".join(args.notes)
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


def _add_decision_actions(actions: Actions) -> None:
    escalate = actions.add("escalate", _escalate, "park a plan with a question for a person")
    add_plan(escalate, lanes.PARK.sources)
    _add_text(escalate, "question", "what a person must settle")

    decide = actions.add("decide", _decide, "answer a parked plan, and make it ready again")
    add_plan(decide, lanes.DECIDE.sources)
    _add_text(
        decide,
        "answer",
        "recorded under ## Decisions; it grants any files asked for, unless it may mean no",
    )

    unblock = actions.add("unblock", _unblock, "file a new plan that this one must wait for")
    add_plan(unblock, lanes.UNBLOCK.sources)
    _add_text(unblock, "title", "the new plan's title")
    add_step_flags(unblock)
    unblock.add_argument("--to", choices=lanes.READY, help="make it ready, not a draft")

    discard = actions.add("discard", _discard, "take a plan off the board, restorably")
    add_plan(discard, lanes.DISCARD.sources)
    _add_text(discard, "reason", "why it is not wanted")
    discard.add_argument("--force", action="store_true", help="take it from another agent")
    restore = actions.add("restore", _restore, "bring a discarded plan back")
    add_plan(restore, lanes.RESTORE.sources)
    actions.add("discarded", _discarded, "list the discarded plans")

    prompt = actions.add("prompt", _prompt, "print the work prompt for an outside agent")
    add_plan(prompt, lanes.OPEN_LANES)
    add_agent_id(prompt, "the holder, else agent-SLUG")

    deliver = actions.add("deliver", _deliver, "say what you did, and send your plan for review")
    add_plan(deliver, lanes.DELIVER.sources)
    _add_text(deliver, "summary", "what changed, and why")
    for names, metavar, about in (
        (("--file", "--files"), "PATH", "a file or folder that you changed"),
        (("--decision", "--decisions"), "TEXT", "a choice that you made alone"),
        (("--unproven",), "TEXT", "something that no check shows"),
    ):
        deliver.add_argument(
            *names, action="extend", nargs="+", default=[], metavar=metavar, help=about
        )
    for parser in (escalate, decide, discard, restore, deliver):
        add_agent_id(parser)


def _add_text(parser: argparse.ArgumentParser, name: str, about: str) -> None:
    words = parser.add_argument("words", nargs="+", default=[], metavar=name.upper(), help=about)
    words.required = False  # With nargs="*", argparse refuses words that follow a flag.
    parser.add_argument(f"--{name}", dest="text", metavar="TEXT", help="the same, as a flag")
    parser.set_defaults(text_name=name)


def _text(args: argparse.Namespace) -> str:
    if bool(args.words) == (args.text is not None):
        raise AnchorError(
            f"give the {args.text_name} once: after the plan, or as --{args.text_name}"
        )
    return str(args.text or " ".join(args.words))


@contextlib.contextmanager
def _as_holder(project: Project, args: argparse.Namespace) -> Iterator[Mover]:
    try:
        yield Mover(project, args.agent_id or operator_id())
    except NotYours as error:
        advice = "" if args.agent_id else "\nif that claim is yours, name it with --agent-id"
        raise NotYours(f"{error}{advice}") from None


def _escalate(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans import inbox

    plan = take_snapshot(project).resolve(args.plan)
    with _as_holder(project, args) as mover:
        report(project, inbox.escalate(mover, plan, _text(args)), args)


def _decide(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans import inbox

    snapshot = take_snapshot(project)
    plan = snapshot.resolve(args.plan)
    answer = _text(args)
    rel = inbox.decide(Mover(project, args.agent_id or operator_id()), plan, answer)
    unmet, granted = Dependencies(snapshot).unmet(plan), inbox.granted_by(plan, answer)
    report(project, rel, args, deps_unmet=unmet, granted=granted)
    if asked := ", ".join(plan.files_asked_for):
        output.warn(f"note: the model may {'now' if granted else 'still not'} change {asked}")
    if unmet:
        output.warn(f"note: {plan.slug} still waits on {', '.join(unmet)}")


def _unblock(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans import inbox
    from anchor_tui.engine.plans.drafts import Draft

    plan = take_snapshot(project).resolve(args.plan)
    draft = Draft(_text(args), args.goal, touches=args.touches, verify=args.verify)
    rel = inbox.unblock(project, plan, draft, args.slug)
    if args.to:
        rel = Mover(project, operator_id()).promote(rel, args.to)
    report(project, rel, args, unblocks=plan.rel)


def _discard(project: Project, args: argparse.Namespace) -> None:
    from dataclasses import asdict

    from anchor_tui.engine.plans.discard import Discarder

    snapshot = take_snapshot(project)
    plan = snapshot.resolve(args.plan)
    waiting = [other.slug for other in Dependencies(snapshot).unblocks(plan)]
    discarder = Discarder(project, args.agent_id or operator_id())
    discarded = discarder.discard(plan.rel, _text(args), force=args.force)
    if args.json:
        output.say_json({**asdict(discarded), "dependents": waiting})
    else:
        output.say(f"discarded {plan.rel}; `plan restore` brings it back")
    if waiting:
        output.warn(f"warning: still waiting on it: {', '.join(waiting)}")


def _restore(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans.discard import Discarder

    report(project, Discarder(project, args.agent_id or operator_id()).restore(args.plan), args)


def _discarded(project: Project, args: argparse.Namespace) -> None:
    from dataclasses import asdict

    from anchor_tui.engine.plans.discard import list_discarded

    found = list_discarded(project)
    if args.json:
        output.say_json({"discarded": map(asdict, found)})
    else:
        lines = (f"{item.slug} (from {item.lane}): {item.reason}" for item in found)
        output.say("\n".join(lines) or "no plan has been discarded")


def _prompt(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.agent_api.work_prompt import work_prompt

    snapshot = take_snapshot(project)
    plan = snapshot.resolve(args.plan)
    prompt = work_prompt(snapshot, plan, args.agent_id)
    if args.json:
        report(project, plan.rel, args, prompt=prompt)
    else:
        output.say(prompt)


def _deliver(project: Project, args: argparse.Namespace) -> None:
    from dataclasses import asdict

    from anchor_tui.engine.review.delivery import deliver

    plan = take_snapshot(project).resolve(args.plan)
    said = {"decisions": args.decision, "unproven": args.unproven, "files": args.file}
    with _as_holder(project, args) as mover:
        rel, delivery = deliver(mover, plan, _text(args), **said)
    report(project, rel, args, **asdict(delivery))
    for mismatch in delivery.mismatches:
        output.warn(f"warning: {mismatch}")


def add_plan(
    parser: argparse.ArgumentParser, among: tuple[str, ...] = lanes.LANES, nargs: str | None = None
) -> argparse.ArgumentParser:
    """Add a plan argument, for which Tab offers the plans in the lanes `among`."""
    parser.add_argument("plan", nargs=nargs, metavar="PLAN", help="a slug or a path")
    parser.set_defaults(among=among)
    return parser


def add_agent_id(parser: argparse.ArgumentParser, default: str = "user@host") -> None:
    about = f"who you are (default: {default})"
    parser.add_argument("--agent-id", type=flags.nonempty, metavar="ID", help=about)


def add_step_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--goal", default="", help="the outcome, or a whole issue (default: the title)")
    add("--slug", help="the new file's name (default: from the title)")
    add("--touches", action="append", default=[], metavar="PATH", help="a file in scope")
    add("--verify", default="", metavar="COMMAND", help="the first step's check")


def place(project: Project, rel: str) -> dict[str, str]:
    lane, name = lanes.split_rel(rel)
    return {"slug": lanes.slug_of(name), "rel": rel, "lane": lane, "path": f"{project.plans}/{rel}"}


def report(project: Project, rel: str, args: argparse.Namespace, **more: object) -> None:
    if args.json:
        output.say_json(place(project, rel) | more)
    else:
        output.say(place(project, rel)["path"])
