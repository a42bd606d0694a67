"""The actions of `plan` that decide its outcome: ask, answer, discard, hand out and deliver."""

import argparse
import contextlib
from collections.abc import Iterator

from anchor_tui.cli import output
from anchor_tui.cli.flags import Actions
from anchor_tui.cli.plan_flags import add_agent_id, add_plan, add_step_flags, place, report
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.dependencies import Dependencies
from anchor_tui.engine.plans.leases import operator_id
from anchor_tui.engine.plans.lost import lost_plans, open_project_with_lost_plans, restore_lost
from anchor_tui.engine.plans.moves import Mover, NotYours
from anchor_tui.engine.plans.prefixes import complete_slug
from anchor_tui.engine.plans.scan import discarded_copies, take_snapshot
from anchor_tui.engine.project import Project


def add_decision_actions(actions: Actions) -> None:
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
    restore = actions.add("restore", _restore, "bring back a discarded plan, or all that git took")
    add_plan(restore, lanes.RESTORE.sources, "?")
    restore.set_defaults(open_project=open_project_with_lost_plans)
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

    plan = take_snapshot(project).resolve_typed(args.plan)
    with _as_holder(project, args) as mover:
        report(project, inbox.escalate(mover, plan, _text(args)), args)


def _decide(project: Project, args: argparse.Namespace) -> None:
    from anchor_tui.engine.plans import inbox

    snapshot = take_snapshot(project)
    plan = snapshot.resolve_typed(args.plan)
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

    plan = take_snapshot(project).resolve_typed(args.plan)
    draft = Draft(_text(args), args.goal, touches=args.touches, verify=args.verify)
    rel = inbox.unblock(project, plan, draft, args.slug)
    if args.to:
        rel = Mover(project, operator_id()).promote(rel, args.to)
    report(project, rel, args, unblocks=plan.rel)


def _discard(project: Project, args: argparse.Namespace) -> None:
    from dataclasses import asdict

    from anchor_tui.engine.plans.discard import Discarder

    snapshot = take_snapshot(project)
    plan = snapshot.resolve_typed(args.plan)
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

    reference = args.plan
    if reference is not None and not take_snapshot(project).rels(lanes.key_of(reference)):
        lost = (lanes.slug_of(lanes.split_rel(rel)[1]) for rel in lost_plans(project))
        reference = complete_slug(reference, [*discarded_copies(project), *lost])
    rels = restore_lost(project, reference)
    if reference is not None:
        discarder = Discarder(project, args.agent_id or operator_id())
        report(project, rels[0] if rels else discarder.restore(reference), args)
    elif not rels:
        raise Unavailable("git has removed no plan; to restore a discarded one, name it")
    elif args.json:
        output.say_json({"restored": [place(project, rel) for rel in rels]})
    else:
        output.say("\n".join(place(project, rel)["path"] for rel in rels))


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
    plan = snapshot.resolve_typed(args.plan)
    prompt = work_prompt(snapshot, plan, args.agent_id)
    if args.json:
        report(project, plan.rel, args, prompt=prompt)
    else:
        output.say(prompt)


def _deliver(project: Project, args: argparse.Namespace) -> None:
    from dataclasses import asdict

    from anchor_tui.engine.review.delivery import deliver

    plan = take_snapshot(project).resolve_typed(args.plan)
    said = {"decisions": args.decision, "unproven": args.unproven, "files": args.file}
    with _as_holder(project, args) as mover:
        rel, delivery = deliver(mover, plan, _text(args), **said)
    report(project, rel, args, **asdict(delivery))
    for mismatch in delivery.mismatches:
        output.warn(f"warning: {mismatch}")
