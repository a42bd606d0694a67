"""The actions of `review`, called once its flags have been checked."""

import argparse
from collections.abc import Callable, Iterable
from dataclasses import asdict

from anchor_tui.cli import output
from anchor_tui.cli.output import aligned
from anchor_tui.engine.errors import AnchorError, Exit
from anchor_tui.engine.git.commits import Commit
from anchor_tui.engine.journal.events import LogEntry
from anchor_tui.engine.plans.leases import synchronise_shared_leases
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.scan import Snapshot
from anchor_tui.engine.project import Project, open_project
from anchor_tui.engine.review import approval, decisions
from anchor_tui.engine.review.care import care_reason, in_order_of_care
from anchor_tui.engine.review.commented_code import parse_comment
from anchor_tui.engine.review.concerns import grade_and_concerns, state_in_words
from anchor_tui.engine.review.confirmation import ConfirmationNeeded
from anchor_tui.engine.review.evidence import (
    Evidence,
    diff_text,
    gather_evidence,
    queue_evidence,
    review_queue,
)
from anchor_tui.engine.review.merge_queue import recover_landing
from anchor_tui.engine.review.merged_elsewhere import complete_merged_plans
from anchor_tui.engine.review.message import choose_landing, landing_of
from anchor_tui.engine.review.needs_work import needs_work
from anchor_tui.engine.review.order import whole_stack
from anchor_tui.engine.review.promotion import promote
from anchor_tui.engine.review.publish import push_trunk
from anchor_tui.engine.review.record import BranchMoved, LandingFailed
from anchor_tui.engine.review.text import evidence_lines
from anchor_tui.engine.verification.model import GRADE_WORDS, grade_as_json


def act(args: argparse.Namespace) -> int:
    project = open_project(args.project)
    if recovery := recover_landing(project):
        output.warn(recovery)
    try:
        if args.promote:
            landed = promote(project, args.yes, _print_progress, will_push=args.push)
            _report_landing(project, landed, args)
        elif args.plans:
            return _act_on_named(project, args)
        elif args.push:
            name = push_trunk(project, None, args.yes, _print_progress)
            _report(args, f"pushed {name}", target=name, pushed=True)
        else:
            _list_queue(project, args)
    except ConfirmationNeeded as needed:
        _report_refusal(args, needed)
        raise _with_ways_on(needed) from None
    except BranchMoved as moved:
        _report_refusal(args, moved)
        advice = f"\nthen name it with --commit {moved.tip[:10]}" if moved.tip else ""
        raise AnchorError(f"{moved}{advice}") from None
    except LandingFailed as failed:
        _report_refusal(args, failed)
        if failed.kind == "conflict":  # A check's output was already printed as it ran.
            output.warn(failed.failure.output)
        output.warn(f"error: {failed}")
        if args.approve and failed.failure.needs_rework:
            output.warn("nothing was merged; go on with --retry, --synthesise or --resolve")
        return failed.exit_code
    return Exit.DONE


def _with_ways_on(needed: ConfirmationNeeded) -> AnchorError:
    ways = ["to move only the plan's own commits, use --rebase"] if needed.doubts.can_rebase else []
    return AnchorError("\n".join([str(needed), *ways, "to go ahead all the same, add --yes"]))


def _act_on_named(project: Project, args: argparse.Namespace) -> int:
    snapshot = Snapshot(project)
    plans = [snapshot.resolve_typed(name) for name in args.plans]
    if args.stack:
        plans = [member for plan in plans for member in whole_stack(snapshot, plan)]
    if not args.revert and (args.message is not None or args.squash is not None):
        for plan, evidence in queue_evidence(project, plans):
            # Work that is merged already makes no commit, and its approval says so.
            if isinstance(evidence, Evidence) and not (
                args.approve and evidence.state != "unmerged"
            ):
                choose_landing(project, plan, evidence, message=args.message, squash=args.squash)
    if args.plans[1:] or args.stack:
        return _approve_together(project, plans, args)
    return _act(project, plans[0], args)


def _approve_together(project: Project, plans: list[Plan], args: argparse.Namespace) -> int:
    from anchor_tui.engine.review.batch import approve_together

    shown = {
        plan: approval.commit_delivered(evidence) if isinstance(evidence, Evidence) else None
        for plan, evidence in queue_evidence(project, plans)
    }
    outcomes = approve_together(project, shown, args.yes, _print_progress, will_push=args.push)
    lines, rows, codes = [], [], [Exit.DONE]
    for plan, outcome in outcomes.items():
        if isinstance(outcome, AnchorError):
            lines.append(f"{plan.slug}: left out: {outcome}")
            rows.append({"slug": plan.slug, **_refusal_as_json(outcome), "error": str(outcome)})
            codes.append(outcome.exit_code if isinstance(outcome, LandingFailed) else Exit.ERROR)
        else:
            lines.append(f"{plan.slug}: {_landed_in_words(outcome)}")
            rows.append({"slug": plan.slug, **_landed_as_json(outcome)})
    _push_and_report(project, None, args, "\n".join(lines), plans=rows)
    return max(codes)


def _act(project: Project, plan: Plan, args: argparse.Namespace) -> int:
    moves: dict[str, Callable[[], str]] = {
        "needs_work": lambda: _send_back(project, plan, args),
        "defer": lambda: decisions.defer(project, plan, args.defer),
        "retry": lambda: decisions.retry_landing(project, plan),
    }
    asked = (move for name, move in moves.items() if getattr(args, name) not in (None, False))
    if move := next(asked, None):
        rel = move()
        _report(args, f"moved {plan.rel} to {rel}", rel=rel)
    elif args.synthesise:
        rel = decisions.synthesise(project, plan)
        _report(args, f"drafted {rel}; read it, then promote it", rel=rel)
    elif args.critic:
        critique = decisions.second_opinion(project, plan, _print_progress, args.registry)
        _report(args, critique.text, **asdict(critique))
    elif args.pr:
        commit = approval.commit_meant(project, plan, args.commit)
        url = decisions.open_pull_request(project, plan, commit, args.yes, _print_progress)
        _report(args, url, url=url)
    elif args.approve:
        commit = approval.commit_meant(project, plan, args.commit)
        landed = approval.approve(
            project, plan, commit, args.yes, _print_progress, will_push=args.push
        )
        _report_landing(project, landed, args)
    elif args.revert:
        from anchor_tui.engine.review.revert import revert

        message = args.message or ""
        landed = revert(
            project, plan, args.yes, _print_progress, message=message, will_push=args.push
        )
        _report_landing(project, landed, args)
    elif args.resolve:
        _resolve(project, plan, args)
    elif args.rebase:
        said = decisions.rebase(project, plan, _print_progress)
        moved = Snapshot(project).resolve(plan.slug)
        commit = gather_evidence(project, moved).commit
        _report(args, f"{plan.slug}: {said}", rel=moved.rel, commit=commit)
    elif args.probe is not None:
        from anchor_tui.engine.review.probe import DEFAULT_SECONDS, probe

        evidence = probe(project, plan, _print_progress, args.probe or DEFAULT_SECONDS)
        _report(args, "\n".join(evidence_lines(evidence)), **_as_json(evidence))
    elif args.check:
        from anchor_tui.engine.review.check import check_branch

        evidence = check_branch(project, plan, _print_progress)
        _report(args, "\n".join(evidence_lines(evidence)), **_as_json(evidence))
        return Exit.NOT_PASSED if evidence.has_failed_check else Exit.DONE
    else:
        evidence = gather_evidence(project, plan)
        diff = {"diff": diff_text(project, evidence)} if args.diff else {}
        text = "\n\n".join(["\n".join(evidence_lines(evidence)), *diff.values()])
        _report(args, text.rstrip("\n"), **_as_json(evidence), **diff)
    return Exit.DONE


def _send_back(project: Project, plan: Plan, args: argparse.Namespace) -> str:
    comments = [parse_comment(project, plan, place, text) for place, text in args.comment or ()]
    return needs_work(project, plan, args.needs_work, comments)


def _resolve(project: Project, plan: Plan, args: argparse.Namespace) -> None:
    from anchor_tui.engine.review import resolving

    if resolving.is_resolving(project, plan):
        commit = resolving.finish_resolving(project, plan)
        words = f"{plan.slug} has your merge, at {commit[:10]}; check it, or approve it"
        _report(args, words, outcome="resolved", commit=commit)
    else:
        worktree = resolving.start_resolving(project, plan)
        words = f"{worktree.folder}\n{worktree.note} Then run this command again."
        _report(args, words, outcome="resolving", folder=worktree.folder)


def _list_queue(project: Project, args: argparse.Namespace) -> None:
    found: list[dict[str, object]] = []
    rows = []
    queue = queue_evidence(project, review_queue(project))
    if completed := complete_merged_plans(project, queue):
        output.warn("\n".join(completed))
        synchronise_shared_leases(project)
        queue = queue_evidence(project, review_queue(project))
    for plan, evidence in queue if args.json else in_order_of_care(queue):
        if isinstance(evidence, AnchorError):
            found.append({"slug": plan.slug, "rel": plan.rel, "error": str(evidence)})
            rows.append([plan.slug, "error", "-", "-", "-", str(evidence)])
            continue
        if args.json:
            found.append(_as_json(evidence))
        verdict = evidence.critic.verdict if evidence.critic else None
        size = f"+{evidence.added} −{evidence.removed}"
        state, why = state_in_words(evidence), care_reason(evidence)
        rows.append([plan.slug, state, size, verdict or "-", why, evidence.title])
    if args.json:
        output.say_json(found)
    elif rows:
        headings = ["PLAN", "STATE", "SIZE", "CRITIC", "WHY", "TITLE"]
        output.say("\n".join(aligned([headings, *rows])))
    else:
        output.say("nothing awaits review")


def _report_landing(project: Project, landed: approval.Landed, args: argparse.Namespace) -> None:
    fields = _landed_as_json(landed)
    _push_and_report(project, landed.target, args, _landed_in_words(landed), **fields)


def _landed_in_words(landed: approval.Landed) -> str:
    grade, place = landed.grade and GRADE_WORDS[landed.grade], landed.rel
    return "; ".join(filter(None, [landed.summary, grade, place and f"plan moved to {place}"]))


def _landed_as_json(landed: approval.Landed) -> dict[str, object]:
    return asdict(landed) | (grade_as_json(landed.grade) if landed.grade else {})


def _push_and_report(
    project: Project, trunk: str | None, args: argparse.Namespace, words: str, /, **fields: object
) -> None:
    pushed = False
    try:
        if args.push:
            push_trunk(project, trunk, args.yes, _print_progress)
            pushed = True
    except ConfirmationNeeded as needed:
        raise _with_ways_on(needed) from None
    finally:  # Report the landing even if the push fails.
        _report(args, f"{words}; pushed" if pushed else words, **fields, pushed=pushed)


def _report(args: argparse.Namespace, words: str, /, **fields: object) -> None:
    if args.json:
        output.say_json(fields)
    else:
        output.say(words)


def _report_refusal(args: argparse.Namespace, error: AnchorError) -> None:
    if args.json:
        output.say_json(_refusal_as_json(error))


def _refusal_as_json(error: AnchorError) -> dict[str, object]:
    if isinstance(error, ConfirmationNeeded):
        reasons, commits = error.doubts.reasons, _commits_as_json(error.doubts.commits)
        return {"outcome": "confirmation-needed", "reasons": reasons, "commits": commits}
    if isinstance(error, BranchMoved):
        return {"outcome": "branch-moved", "commit": error.tip}
    if isinstance(error, LandingFailed):
        return {"outcome": "landing-failed", "failure": asdict(error.failure)}
    return {"outcome": "refused"}


def _as_json(evidence: Evidence) -> dict[str, object]:
    fields = asdict(evidence)
    del fields["findings"]  # They are among the concerns.
    for name in ("choice", "squashes_by_default", "can_fast_forward"):
        del fields[name]
    fields["landing"] = landing_of(evidence)._asdict() if evidence.state == "unmerged" else None
    size = {"added": evidence.added, "removed": evidence.removed}
    fields["commits"] = _commits_as_json(evidence.commits)
    fields["foreign"] = _commits_as_json(evidence.foreign)
    return {**fields, **grade_and_concerns(evidence), **size, "why": care_reason(evidence)}


def _commits_as_json(commits: Iterable[Commit]) -> list[dict[str, str]]:
    return [{"commit": c.id, "subject": c.subject, "author": c.author} for c in commits]


def _print_progress(entry: LogEntry) -> None:
    if entry.kind not in ("tokens", "reasoning"):
        output.warn(entry.text)
