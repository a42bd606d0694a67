"""The events of a run's journal. To add one, add a subclass of `Event` here.

A journal line is one JSON object: `v` (the format's version), `time`, `event` (the class's tag) and
the event's own fields. Journals outlive releases, so give a new field a default.
"""

import functools
from dataclasses import asdict, dataclass
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from anchor_tui.engine.text import count, literal, one_line
from anchor_tui.engine.verification.model import Grade, Proof

VERSION = 1
MESSAGE_STAGE = "message"  # the tries that answer a message which came after the last step

# A larger number is damage. Below this limit, a time is still a valid date.
Count = Annotated[int, msgspec.Meta(gt=-(10**11), lt=10**11)]
Number = Annotated[float, msgspec.Meta(gt=-1e11, lt=1e11)]

Phase = Literal["plan", "execute", "verify", "review"]
EndState = Literal["passed", "failed", "stopped"]
FailureKind = Literal["conflict", "check", "hook", "overlap"]
Side = Literal["base", "new-tests", "old-tests", "change"]
LogKind = Literal["info", "good", "bad", "output", "tokens", "reasoning", "pending", "turn"]
_Words = tuple[LogKind, str]


@dataclass(frozen=True, slots=True)
class LogEntry:
    """An event in words. `tokens` and `reasoning` are fragments to join; `output` is lines.

    A `turn` sums up the fragments and the `pending` line before it.
    """

    time: float
    kind: LogKind
    text: str


class Event(msgspec.Struct, frozen=True, kw_only=True, tag_field="event"):
    time: Number = 0  # set by the journal
    racer: Count | None = None  # set by the journal, under `--race`

    opens_phase: ClassVar[Phase | None] = None
    status_fields: ClassVar[tuple[str, ...]] = ()  # copied into the run's `RunStatus`
    omitted_if_none: ClassVar[tuple[str, ...]] = ()  # not written as null
    is_in_report: ClassVar[bool] = False  # listed under `events` in the run's report

    @property
    def name(self) -> str:
        return str(self.__struct_config__.tag)

    def words(self) -> _Words | None:
        """Return the event's line in the run log, or None if it has none."""
        return None

    def log_entry(self) -> LogEntry | None:
        if (words := self.words()) is None:
            return None
        kind, text = words
        if self.racer is not None:
            text = "\n".join(f"racer {self.racer}: {line}" for line in text.split("\n"))
        return LogEntry(self.time, kind, literal(text))

    def fields(self) -> dict[str, Any]:
        """Return the fields as they are written, apart from `time`."""
        values = msgspec.structs.asdict(self)
        del values["time"]
        for name in ("racer", *self.omitted_if_none):
            if values[name] is None:
                del values[name]
        return values

    def as_json(self) -> dict[str, Any]:
        return {"v": VERSION, "time": self.time, "event": self.name, **self.fields()}


class UnknownEvent(Event, frozen=True, tag="unknown"):
    """Stands for an event that a later release added."""


# The start and the end of a run


class Started(Event, frozen=True, kw_only=True, tag="started"):
    run: str = ""
    pid: Count | None = None
    agent_id: str
    rel: str | None = None
    steps: Count
    branch: str
    base: str
    base_name: str
    scoped: bool | None = None  # None for a goal, whose scope is not known yet
    replay: bool
    stall_after: Number | None = None
    plan_file: str | None = None
    options: dict[str, Any] | None = None  # the `RunOptions`, for `runs resume`

    status_fields = ("agent_id", "steps", "replay", "branch", "stall_after")

    def words(self) -> _Words:
        work = count(self.steps, "step") if self.steps else "a goal"
        parts = [f"{work} on {self.branch}", f"from {self.base_name} at {self.base[:7]}"]
        if self.replay:
            parts.append("replaying recorded answers")
        if self.scoped is False:
            parts.append("unscoped")
        return "info", ", ".join(parts)


class PlanLoaded(Event, frozen=True, tag="plan-loaded"):
    plan_file: str

    is_in_report = True


class PlanMoved(Event, frozen=True, tag="moved"):
    rel: str

    def words(self) -> _Words:
        return "info", f"plan moved to {self.rel}"


class Ended(Event, frozen=True, kw_only=True, tag="ended"):
    state: EndState
    cause: str  # why it did not pass, or why it is not verified
    verified: bool
    checks_passed: bool | None = None  # None from 0.1.0, whose `verified` meant this
    exit_code: Count | None = None
    commit: str | None = None
    added: Count
    removed: Count

    status_fields = ("state", "cause", "grade", "commit", "added", "removed", "exit_code")
    omitted_if_none = ("checks_passed",)

    @property
    def grade(self) -> Grade:
        if self.verified and self.checks_passed:
            return "verified"
        return "checks-pass" if self.verified or self.checks_passed else "unchecked"

    def words(self) -> _Words:
        if self.state != "passed":
            return "bad", f"{self.state}: {self.cause}"
        size = f"(+{self.added} −{self.removed})"
        if self.grade == "verified":
            return "good", f"passed and verified {size}"
        words = "checks pass" if self.grade == "checks-pass" else "passed but unchecked"
        return "info", ": ".join(filter(None, [f"{words} {size}", self.cause]))


class Note(Event, frozen=True, tag="note"):
    text: str
    endpoint: str | None = None  # set while the run waits for a slot there

    omitted_if_none = ("endpoint",)

    def words(self) -> _Words:
        return "info", self.text


# Stepping in


class MessageReceived(Event, frozen=True, tag="message"):
    text: str

    def words(self) -> _Words:
        return "info", f"message: {self.text}"


class MessagesDelivered(Event, frozen=True, tag="message-delivered"):
    """Messages, or edits of the plan, went into the prompt that is sent next."""

    new: Count  # to this try

    def words(self) -> _Words:
        return "good", f"gave the model {count(self.new, 'message')}"


class PlanEdited(Event, frozen=True, tag="plan-edited"):
    has_new_work: bool

    def words(self) -> _Words:
        what = "steps, checks or files were" if self.has_new_work else "text was"
        return "info", f"the plan's {what} edited"


class WorkHandedBack(Event, frozen=True, tag="handed-back"):
    """The run starts from a person's work."""

    commit: str
    files: tuple[str, ...]

    def words(self) -> _Words:
        return "info", f"starting from work by hand on {count(len(self.files), 'file')}"


class Restarted(Event, frozen=True, tag="restarted"):
    """The run goes on from its branch, with an edited plan or a message that came late."""

    steps: Count

    status_fields = ("steps",)

    def words(self) -> _Words:
        return "info", "going on from the work so far"


# Roles


class RoleStarted(Event, frozen=True, tag="role-start"):
    role: str

    is_in_report = True


class RoleChanged(Event, frozen=True, tag="role-transition"):
    role_from: str
    role_to: str
    note: str

    is_in_report = True


class RoleViolated(Event, frozen=True, tag="role-violation"):
    role: str
    offending: str  # paths, with commas between

    is_in_report = True


class Planning(Event, frozen=True, tag="planning"):
    endpoint: str

    opens_phase = "plan"
    status_fields = ("endpoint",)

    def words(self) -> _Words:
        return "info", f"asking the planner ({self.endpoint})"


class Planned(Event, frozen=True, tag="planned"):
    steps: Count
    file: str

    status_fields = ("steps",)

    def words(self) -> _Words:
        return "info", f"planned {count(self.steps, 'step')}, kept as {self.file}"


class Reviewing(Event, frozen=True, tag="reviewing"):
    endpoint: str
    label: str = "review"

    opens_phase = "review"
    status_fields = ("endpoint",)

    def words(self) -> _Words:
        return "info", f"asking the critic ({self.endpoint})"


class Reviewed(Event, frozen=True, kw_only=True, tag="reviewed"):
    verdict: str | None = None
    cause: str  # why there is no verdict
    commit: str | None = None  # None within a run, where the critic reads the last commit
    label: str = "review"  # of the turn that gave the verdict

    opens_phase = "review"
    status_fields = ("verdict",)
    omitted_if_none = ("commit",)

    def words(self) -> _Words:
        if self.verdict is None:
            return "info", f"no verdict: {self.cause}"
        return "good" if self.verdict == "ACCEPT" else "bad", f"critic says {self.verdict}"


# Calls to a model or an agent


class Sending(Event, frozen=True, tag="sending"):
    endpoint: str

    status_fields = ("endpoint",)


class EndpointFailed(Note, frozen=True, tag="outage"):
    """An endpoint failed. `endpoint` is set if the same request will be sent again."""


class Streamed(Event, frozen=True):
    """Text that arrives in pieces, and is written in batches."""

    text: str
    pieces: Count = 0


class ReplyText(Streamed, frozen=True, tag="tokens"):
    def words(self) -> _Words:
        return "tokens", self.text


class ReasoningText(Streamed, frozen=True, tag="reasoning"):
    def words(self) -> _Words:
        return "reasoning", self.text


class CommandOutput(Streamed, frozen=True, tag="output"):
    def words(self) -> _Words:
        return "output", self.text.removesuffix("\n")


class Replied(Event, frozen=True, kw_only=True, tag="replied"):
    role: str
    label: str
    endpoint: str
    model: str
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    cached_tokens: Count | None = None
    cost: Number | None = None
    seconds: Number
    estimated: bool | None = None  # the counts are ours: the call was cut off, or none came
    slug: str | None = None  # the plan, for a call that no run made

    omitted_if_none = ("estimated", "slug")


def turn_label(attempt: str, turn: int) -> str:
    """Name the files of a turn, counted from 1, in the run's folder."""
    return f"{attempt}-turn-{turn}" if turn > 1 else attempt


def earlier_label(label: str) -> str:
    """Return the name that 0.1.0 gave the same turn."""
    attempt, mark, turn = label.rpartition("-turn-")
    return f"{attempt}-look-{int(turn) - 1}" if mark else label


class CommandStarted(Event, frozen=True, tag="command"):
    """A model's own command, as opposed to a check."""

    command: str

    def words(self) -> _Words:
        return "pending", f"$ {self.command}"


class ToolUsed(Event, frozen=True, tag="tool"):
    label: str  # of the turn
    summary: str
    is_error: bool = False

    def words(self) -> _Words:
        return "turn", self.summary


class SentBack(Event, frozen=True, tag="sent-back"):
    """The work was handed in, and the conversation goes on."""

    cause: str
    is_failure: bool = True

    opens_phase = "execute"

    def words(self) -> _Words:
        return "info", f"sent back: {self.cause}"


class LookedUp(Event, frozen=True, tag="looked-up"):
    """What 0.1.0 wrote in place of `ToolUsed`."""

    verb: str
    subject: str

    def words(self) -> _Words:
        return "info", f"the model asked to {self.verb} {self.subject}"


# Steps


class Skipped(Event, frozen=True, tag="skipped"):
    step: Count
    why: str

    status_fields = ("step",)

    def words(self) -> _Words:
        return "info", f"step {self.step} {self.why}"


class AttemptStarted(Event, frozen=True, tag="attempt"):
    step: Count
    attempt: Count
    endpoint: str
    task: str
    stage: str | None = None  # in place of `step-N`, for work that the plan does not list

    opens_phase = "execute"
    status_fields = ("step", "attempt", "endpoint")
    omitted_if_none = ("stage",)

    @property
    def label(self) -> str:
        return f"{self.stage or f'step-{self.step}'}-try-{self.attempt}"

    def words(self) -> _Words:
        again = f", try {self.attempt}" if self.attempt > 1 else ""
        name = self.stage or f"step {self.step}"
        return "info", f"{name}{again} ({self.endpoint}): {one_line(self.task)[:200]}"


class Edited(Event, frozen=True, tag="edited"):
    action: str  # `edited` or `created`
    path: str
    added: Count
    removed: Count

    def words(self) -> _Words:
        return "info", f"{self.action} {self.path} (+{self.added} −{self.removed})"


class CheckStarted(Event, frozen=True, tag="check"):
    command: str

    opens_phase = "verify"

    def words(self) -> _Words:
        return "info", f"$ {self.command}"


class CheckEnded(Event, frozen=True, kw_only=True, tag="checked"):
    command: str
    tree: str  # a tree's id, or `COMMIT^{tree}`
    exit_code: Count | None = None
    failure: str  # how it failed; empty if it passed
    seconds: Number
    known_failures: Count | None = None  # tests that fail on the base too, and so do not count

    omitted_if_none = ("known_failures",)

    def words(self) -> _Words:
        if self.failure:
            return "bad", f"check {self.failure}"
        known = f", but for {count(self.known_failures or 0, 'test')} that the base fails too"
        return "good", f"check passed in {self.seconds:.1f} s{known if self.known_failures else ''}"


class Compared(Event, frozen=True, kw_only=True, tag="compared"):
    """A check on a tree other than the change's own. It starts with no `result`."""

    command: str
    side: Side
    result: str | None = None
    reused: bool = False  # the result was known, so the command did not run

    def words(self) -> _Words:
        place = {
            "base": "on the base",
            "new-tests": "with the new tests on the old code",
            "old-tests": "with the old tests on the new code",
            "change": "on the change, outside your checkout",
        }[self.side]
        if self.result is None:
            return "info", f"{place}: $ {self.command}"
        subject = f"`{self.command}` has already" if self.reused else "it"
        return "info", f"{place}, {subject} {self.result}"


class Proved(Event, frozen=True, tag="proved"):
    proof: Proof

    def as_json(self) -> dict[str, Any]:
        return {**super().as_json(), "proof": asdict(self.proof)}


class Refused(Event, frozen=True, tag="refused"):
    cause: str

    def words(self) -> _Words:
        return "bad", self.cause


class RolledBack(Event, frozen=True, tag="rolled-back"):
    diff: str  # the name of its file in the run's folder
    tree: str = ""  # what was undone
    onto: str = ""  # the commit under it

    def words(self) -> _Words:
        return "info", f"rolled back; the diff is kept as {self.diff}"


class RaceWon(Event, frozen=True, tag="won"):
    def words(self) -> _Words:
        return "good", "won the race"


class Committed(Event, frozen=True, kw_only=True, tag="committed"):
    step: Count = 0
    commit: str
    added: Count  # by the whole branch, as is `removed`
    removed: Count
    said: str | None = None  # the executor's reply, without its edits

    status_fields = ("commit", "added", "removed")
    omitted_if_none = ("said",)

    def words(self) -> _Words:
        return "good", f"committed {self.commit[:7]}"


class Escalated(Event, frozen=True, tag="escalated"):
    step: Count
    to: str

    is_in_report = True

    def words(self) -> _Words:
        return "info", f"step {self.step} goes up to {self.to}, with its history"


class HandedOff(Event, frozen=True, tag="handoff"):
    window: Count
    remaining: Count

    is_in_report = True

    def words(self) -> _Words:
        return "info", f"handed off, with {count(self.remaining, 'item')} remaining"


class HandoffCapReached(Event, frozen=True, tag="handoff-cap-reached"):
    windows: Count

    is_in_report = True


class HandoffScopeRefused(Event, frozen=True, tag="handoff-scope-refused"):
    window: Count

    is_in_report = True


# A run on a cluster


class Queued(Event, frozen=True, tag="queued"):
    node: str = ""
    queued: bool = True

    status_fields = ("node", "queued")

    def words(self) -> _Words:
        return "info", "waiting for a free node"


class Placed(Event, frozen=True, tag="placed"):
    node: str
    queued: bool = False

    status_fields = ("node", "queued")

    def words(self) -> _Words:
        return "info", f"running on node {self.node}"


class NodeLost(Event, frozen=True, tag="node-lost"):
    node: str
    cause: str

    def words(self) -> _Words:
        return "bad", f"lost {self.node or 'a node that was starting it'}: {self.cause}"


# A plan's review record


class MergeFailed(Event, frozen=True, tag="landing-failed"):
    kind: FailureKind
    summary: str
    output: str
    files: tuple[str, ...]
    commit: str
    onto: str
    needs_amending: bool = False


class MergeLanded(Event, frozen=True, tag="landed"):
    """The plan's work was merged. Earlier events in the record no longer count."""

    commit: str = ""  # the approved one; these are empty if the merge was not ours
    before: str = ""  # the trunk's tip
    after: str = ""


class LandingChosen(Event, frozen=True, tag="landing-chosen"):
    """How a person wants the work to land. It holds while the branch has `commit`."""

    commit: str
    message: str  # empty for ours
    squash: bool | None  # None follows the setting


class Reverted(Event, frozen=True, tag="reverted"):
    """The landing was taken back, and `commit` brings the work again."""

    commit: str


class Resolved(Event, frozen=True, tag="resolved"):
    """A person merged the trunk into the branch, as `commit`."""

    commit: str
    files: tuple[str, ...]


class Retried(Event, frozen=True, tag="retried"):
    commit: str | None = None
    onto: str = ""


class Synthesises(Event, frozen=True, tag="synthesises"):
    """This plan replaces the plan at `rel`, which is completed when this one lands."""

    rel: str
    commit: str


def parse_event(line: object) -> Event | None:
    """Convert a journal line's JSON to its event. Return None if the line is damaged."""
    if not isinstance(line, dict) or type(line.get("v")) is not int or "time" not in line:
        return None
    if line["v"] > VERSION:
        text = "a line that a newer anchor-tui wrote; upgrade to read it"
        line = {"time": line["time"], "event": "note", "text": text}
    if not isinstance(name := line.get("event"), str):
        return None
    if name not in _classes_by_name():
        line, name = {"time": line["time"]}, "unknown"
    try:
        return msgspec.convert(line, _classes_by_name()[name])
    except msgspec.ValidationError:
        return None


@functools.cache
def _classes_by_name() -> dict[object, type[Event]]:
    classes = [Event]
    for parent in classes:
        classes += parent.__subclasses__()
    return {one.__struct_config__.tag: one for one in classes}
