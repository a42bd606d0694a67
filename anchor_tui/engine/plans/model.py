"""A plan and its header, as the board knows them.

These are named tuples: 10,000 frozen dataclasses take longer to build than to read from disk.
"""

from typing import NamedTuple

from anchor_tui.engine.plans.lanes import BUGS, PARKED, is_private

PRIORITIES = ("P1", "P2", "P3")
VALUES = ("high", "medium", "low")
PROFILES = (
    "coding-agent",
    "terminal-agent",
    "critic",
    "planner",
    "general-chat",
    "multimodal",
    "swarm-local",
)

FAILED_RUN, PERSON_STEP, MODEL_QUESTION = "failed-run", "person-step", "model-question"
ASKS_FOR = " It asks to change: "  # before the files at the end of a model's question
GRANT_LABEL = "Also in scope:"  # before files under Decisions
ROUTE_LABEL = "Route to:"  # under Decisions, before the endpoint or agent that takes every step
SOURCE_LABEL = "- **Imported from:** "
CRITIC_LABEL = "The critic had said:"  # in review notes
_TITLE_ROOM = 48
_VALUE_RANK = {value: rank for rank, value in enumerate(VALUES)}


class MoveNote(NamedTuple):
    """The note that a move left under `## Progress`.

    A run writes `LABEL: SUBJECT [TAG]`. Only the tag decides the kind, so the words may change.
    """

    lane: str
    text: str  # without the tag
    kind: str = ""  # one of the tags above, or empty for a person's or an agent's own words
    step: str = ""  # the step's label, for PERSON_STEP

    @property
    def subject(self) -> str:
        return self.text.partition(": ")[2] if self.kind else self.text


class Header(NamedTuple):
    """What a plan's text says about it. `preferred` and `assignee` are as typed."""

    title: str
    priority: str = "P2"
    value: str = "medium"
    preferred: str | None = None
    tiers: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    profiles: tuple[str, ...] = ()
    assignee: str | None = None
    person: str | None = None
    depends_on: tuple[str, ...] = ()
    goal: str = ""
    # Why the file could not be read at all.
    unreadable: str | None = None
    # What could not be understood. Any of these keeps the plan from being claimed unasked.
    doubts: tuple[str, ...] = ()
    obsolete_fields: tuple[str, ...] = ()
    # The fields of the `MoveNote` of the last move that left one. The cache keeps only tuples.
    last_note: tuple[str, ...] | None = None
    source: str = ""  # where it was imported from
    # Names under a heading such as Dependencies. A snapshot adds those of plans to `depends_on`.
    may_depend_on: tuple[str, ...] = ()

    @property
    def agent_assignable(self) -> bool:
        return not self.person and not self.unreadable


class Plan(NamedTuple):
    lane: str
    name: str
    slug: str
    key: str
    mtime_ns: int
    header: Header

    @property
    def rel(self) -> str:
        return f"{self.lane}/{self.name}"

    @property
    def version(self) -> int:
        """Changes with an edit, even one to a field that keeps the mtime. Not for storing."""
        return hash((self.mtime_ns, self.header))

    @property
    def private(self) -> bool:
        return is_private(self.name)

    @property
    def park_note(self) -> MoveNote | None:
        """The note that the plan was parked with, if it is parked."""
        note = MoveNote._make(self.header.last_note) if self.header.last_note else None
        return note if note and note.lane == self.lane and self.lane in PARKED else None

    @property
    def files_asked_for(self) -> list[str]:
        """The files outside its scope that a model parked the plan to ask for."""
        note = self.park_note
        if not (note and note.kind == MODEL_QUESTION and ASKS_FOR in note.text):
            return []
        return note.text.rpartition(ASKS_FOR)[2].split("`")[1::2]

    @property
    def failure(self) -> str:
        """Why its run failed, if that is what parked it."""
        note = self.park_note
        return note.subject if note and note.kind == FAILED_RUN else ""

    @property
    def parked_for(self) -> str:
        return note.text if (note := self.park_note) else ""

    @property
    def label(self) -> str:
        """The title without the template's `Plan:` prefix."""
        return self.header.title.removeprefix("Plan:").strip() or self.slug

    @property
    def titled(self) -> str:
        """The plan as a message names it: its title in quotes, cut if it is long."""
        label = self.label
        return f"“{label if len(label) <= _TITLE_ROOM else label[: _TITLE_ROOM - 1] + '…'}”"


def board_order(plan: Plan) -> tuple[bool, str, int, int, str, str]:
    """Sort key: bugs first, then by priority, value, age and name."""
    header = plan.header
    return (
        plan.lane != BUGS,
        header.priority,
        _VALUE_RANK[header.value],
        plan.mtime_ns,
        plan.name.lower(),
        plan.name,
    )
