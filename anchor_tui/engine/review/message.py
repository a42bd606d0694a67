"""How a plan's work will appear in the trunk's history, and a person's choices about that."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.git.commits import Commit
from anchor_tui.engine.journal.events import LandingChosen
from anchor_tui.engine.plans import lanes
from anchor_tui.engine.plans.model import Plan
from anchor_tui.engine.plans.trailers import PLAN_TRAILER, UNFINISHED, digest, read_trailers
from anchor_tui.engine.project import Project
from anchor_tui.engine.review.evidence import Evidence
from anchor_tui.engine.review.record import open_record
from anchor_tui.engine.runs.subject import is_bookkeeping, only_names_files, subject_from_files
from anchor_tui.engine.text import count, one_line

MAX_MESSAGE = 8000

_OUR_TRAILER = re.compile(r"^[ \t]*Anchor-(?:Plan|Step|Goal): .*\n?", re.M)
_CREDIT = re.compile(r"^(?:Co-authored-by|Signed-off-by): .+", re.M | re.I)
_ENDS_IN_TRAILERS = re.compile(r"\n(?:\n[\w-]+: .+)+\Z")


class Landing(NamedTuple):
    way: Literal["fast-forward", "merge", "squash"]
    message: str  # of the new commit, without our trailers; a fast-forward makes none
    is_edited: bool


def landing_of(evidence: Evidence) -> Landing:
    """Editing the message of a lone commit rewrites that commit. Several get a merge above them."""
    edited, squash = evidence.choice.message, evidence.choice.squash
    if squash is None:
        squash = evidence.squashes_by_default or bool(edited and len(evidence.commits) == 1)
    if squash:
        return Landing("squash", edited or _squash_message(evidence), bool(edited))
    if evidence.can_fast_forward and not edited:
        return Landing("fast-forward", _merge_message(evidence), is_edited=False)
    return Landing("merge", edited or _merge_message(evidence), bool(edited))


def landing_in_words(evidence: Evidence) -> str:
    commits = count(len(evidence.commits), "commit")
    last = f", with {commits} that end in this" if evidence.commits[1:] else ", as this commit"
    return {
        "fast-forward": f"Lands by fast-forward{last}",
        "merge": f"Lands with {commits}, under this merge",
        "squash": "Lands as this one commit",
    }[landing_of(evidence).way]


def landing_lines(evidence: Evidence) -> list[str]:
    """Return the message that the trunk's newest commit will have, without our trailers."""
    landing = landing_of(evidence)
    is_kept = landing.way == "fast-forward" and evidence.commits
    text = _OUR_TRAILER.sub("", evidence.commits[-1].message) if is_kept else landing.message
    return text.strip().split("\n")


def message_to_edit(evidence: Evidence) -> str:
    """Return the message that an edit would replace."""
    is_lone = len(evidence.commits) == 1 and evidence.choice.squash is None
    landing = landing_of(evidence)
    return _squash_message(evidence) if is_lone and not landing.is_edited else landing.message


def choose_landing(
    project: Project,
    plan: Plan,
    evidence: Evidence,
    *,
    message: str | None = None,
    squash: bool | None = None,
) -> None:
    """Remember how the work is to land. None keeps a choice, and an empty message restores ours."""
    lanes.APPROVE.require(plan.rel)
    if not (evidence.state == "unmerged" and evidence.commit):
        raise AnchorError(f"{plan.slug} has no unmerged commits, so it would make no commit")
    text = evidence.choice.message if message is None else checked_message(message)
    squash = evidence.choice.squash if squash is None else squash
    open_record(project, plan.key).record(LandingChosen(evidence.commit, text, squash))


def checked_message(message: str) -> str:
    if len(message) > MAX_MESSAGE:
        raise AnchorError(f"a commit message may be {MAX_MESSAGE:,} characters")
    if re.search("[\0\ud800-\udfff]", message):
        raise AnchorError("a commit message must be UTF-8 text, with no NUL character")
    return message.replace("\r\n", "\n").strip()


def with_trailers(message: str, commits: Sequence[Commit], slug: str) -> str:
    """Add the trailers of the commits that this one stands for."""
    steps = (t for c in commits for t in read_trailers(c.message) if t.step != UNFINISHED)
    ours = "".join(step.text for step in dict.fromkeys(steps)) or f"{PLAN_TRAILER}{digest(slug)}\n"
    credits = dict.fromkeys(line for c in commits for line in _CREDIT.findall(c.message))
    text = _OUR_TRAILER.sub("", message).strip()
    missing = "".join(f"{line}\n" for line in credits if line not in text)
    # Git reads trailers from the last paragraph only.
    return text + ("\n" if _ENDS_IN_TRAILERS.search(text) else "\n\n") + missing + ours


def subjects_of(commits: Sequence[Commit]) -> list[str]:
    """Return the subjects that tell of a change, those that say the most first."""
    found = (c.subject for c in commits if len(c.parents) < 2 or read_trailers(c.message))
    told = (subject for subject in found if subject and not is_bookkeeping(subject))
    return sorted(dict.fromkeys(told), key=only_names_files)


def _subject(evidence: Evidence) -> str:
    # A private plan's title must stay out of history. Its commits' subjects were chosen for that.
    if not lanes.is_private(evidence.rel):
        return one_line(evidence.title)
    from_files = subject_from_files([file.path for file in evidence.files])
    return next(iter(subjects_of(evidence.own_commits)), from_files or "Change no file")


def _merge_message(evidence: Evidence) -> str:
    # A branch is named after its plan.
    named = (evidence.commit or "")[:10] if lanes.is_private(evidence.rel) else evidence.branch
    return f"Merge {named}: {_subject(evidence)}"


def _squash_message(evidence: Evidence) -> str:
    commits, subjects = evidence.own_commits, subjects_of(evidence.own_commits)
    if len(commits) == len(subjects) == 1 and not only_names_files(subjects[0]):
        return _OUR_TRAILER.sub("", commits[0].message).strip()
    subject = _subject(evidence)
    others = (f"- {other}" for other in subjects if other != subject and len(subjects) > 1)
    return "\n".join([subject, "", *others]).strip()
