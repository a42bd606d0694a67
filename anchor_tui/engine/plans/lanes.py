"""The lanes, the moves between them, and what a plan's file name says."""

from typing import NamedTuple

from anchor_tui.engine.errors import AnchorError

DRAFTS = "drafts"
BUGS = "bugs"
FEATURES = "features"
IN_PROGRESS = "in-progress"
AMBIGUOUS = "ambiguous"
BLOCKED = "blocked"
REVIEW = "review-needed"
COMPLETED = "completed"
DISCARDED = "discarded"  # not a lane; used in events, and for a dependency's location

READY = (BUGS, FEATURES)
PARKED = (AMBIGUOUS, BLOCKED)
LANES = (DRAFTS, *READY, IN_PROGRESS, *PARKED, REVIEW, COMPLETED)
OPEN_LANES = LANES[:-1]

COLUMNS = {
    "Drafts": (DRAFTS,),
    "Ready": READY,
    "In Progress": (IN_PROGRESS,),
    "Review Needed": (REVIEW,),
    "Completed": (COMPLETED,),
}
PARKED_COLUMNS = {"Ambiguous": (AMBIGUOUS,), "Blocked": (BLOCKED,)}


class Transition(NamedTuple):
    name: str
    sources: tuple[str, ...]
    targets: tuple[str, ...]  # none, if the plan stays where it is

    def require(self, rel: str) -> None:
        if split_rel(rel)[0] not in self.sources:
            raise AnchorError(f"cannot {self.name} {rel}: it must be in {', '.join(self.sources)}")

    def require_move(self, rel: str, lane: str) -> None:
        self.require(rel)
        if lane not in self.targets:
            raise AnchorError(f"cannot {self.name} into {lane}: use {' or '.join(self.targets)}")


PROMOTE = Transition("promote", (DRAFTS,), READY)
CLAIM = Transition("claim", READY, (IN_PROGRESS,))
DELIVER = Transition("deliver", (IN_PROGRESS,), (REVIEW,))
PARK = Transition("park", (*READY, IN_PROGRESS), PARKED)
RETURN = Transition("return", (IN_PROGRESS, *PARKED), READY)
APPROVE = Transition("approve", (REVIEW,), (COMPLETED,))
NEEDS_WORK = Transition("send back", (REVIEW,), READY)
DEFER = Transition("defer", (REVIEW,), (BLOCKED,))
REVERT = Transition("revert", (COMPLETED,), (REVIEW,))
DECIDE = Transition("decide", PARKED, READY)
SUPERSEDE = Transition("complete by synthesis", (BLOCKED,), (COMPLETED,))
DISCARD = Transition("discard", LANES, (DISCARDED,))
RESTORE = Transition("restore", (DISCARDED,), tuple(one for one in LANES if one != IN_PROGRESS))
REVISE = Transition("revise", (DRAFTS,), ())
UNBLOCK = Transition("unblock", OPEN_LANES, ())

# Every move, except that a person may also move a plan anywhere. The `lifecycle` flow is drawn from
# this.
TRANSITIONS = (
    *(PROMOTE, CLAIM, DELIVER, DECIDE, RETURN, PARK),
    *(APPROVE, NEEDS_WORK, DEFER, REVERT, SUPERSEDE, DISCARD, RESTORE),
)

_SUFFIXES = (".md", ".markdown")


def is_markdown(name: str) -> bool:
    """Return whether a file is markdown. Dot files belong to editors and macOS, and are skipped."""
    return name.lower().endswith(_SUFFIXES) and name[0] != "."


def is_plan_name(name: str) -> bool:
    return is_markdown(name) and name.lower() != "readme.md"


def slug_of(name: str) -> str:
    stem = name.rpartition(".")[0] if name.lower().endswith(_SUFFIXES) else name
    return stem[:-6] if stem[-6:].lower() == ".local" else stem


def is_private(name: str) -> bool:
    return name.rpartition(".")[0].lower().endswith(".local")


def key_of(slug: str) -> str:
    """Return the key by which slugs are compared: lower case, without a `YYYY-MM-DD-` prefix."""
    if not slug.isascii():  # macOS can store an accent apart from its letter.
        import unicodedata

        slug = unicodedata.normalize("NFC", slug)
    dated = slug[4:11:3] == "---" and (slug[:4] + slug[5:7] + slug[8:10]).isdecimal()
    return (slug[11:] if dated else slug).lower()


def split_rel(rel: str) -> tuple[str, str]:
    lane, _, name = rel.partition("/")
    return lane, name
