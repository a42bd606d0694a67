"""Messages from the operator to a live run.

They are kept in the run's folder, which no confined command can reach.
"""

import contextlib
import json
from typing import Literal, NamedTuple

from anchor_tui.engine.config import load_settings
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.files import append_line, read_bytes
from anchor_tui.engine.journal.events import (
    MESSAGE_STAGE,
    AttemptStarted,
    Ended,
    MessageReceived,
    MessagesDelivered,
    Started,
)
from anchor_tui.engine.journal.reader import (
    MESSAGES_FILE,
    JournalReader,
    run_file,
    run_ids,
    slug_of_run,
)
from anchor_tui.engine.journal.status import RunFollower
from anchor_tui.engine.locks import locked
from anchor_tui.engine.plans.edit import checked_text
from anchor_tui.engine.project import Project
from anchor_tui.engine.secrets import secrets_of

_MOST_CHARACTERS = 16_000  # in all of a plan's messages, since every prompt holds them


class NoLiveRun(Unavailable):
    pass


class Receipt(NamedTuple):
    run: str
    reaches: Literal["next-turn", "next-try"]

    @property
    def in_words(self) -> str:
        if self.reaches == "next-try":
            return "an outside agent is at work, and gets it at its next try"
        return "the model gets it at its next turn"


def send_message(project: Project, run_id: str, text: str) -> Receipt:
    text = checked_text(text, "message")
    with messages_locked(project, run_id):
        status, events = RunFollower(project, run_id).read()
        if status.state != "running":
            raise NoLiveRun(f"{status.slug} has no live run, so nothing would read the message")
        if status.replay:
            raise AnchorError("this run replays recorded answers, so no model would read a message")
        options = next((e.options for e in events if isinstance(e, Started)), None) or {}
        text = secrets_of(project, options.get("registry")).hide(text)
        sent = [*earlier_messages(project, run_id).texts, *read_messages(project, run_id)]
        if sum(map(len, [*sent, text])) > _MOST_CHARACTERS:
            raise AnchorError(
                f"the messages to this plan would pass {_MOST_CHARACTERS:,} characters;"
                " put it in the plan instead"
            )
        agents = {agent.name for agent in load_settings(project).agents}
        append_line(run_file(project, run_id, MESSAGES_FILE), json.dumps(text).encode())
    return Receipt(run_id, "next-try" if status.endpoint in agents else "next-turn")


def messages_locked(project: Project, run_id: str) -> contextlib.AbstractContextManager[None]:
    """A run holds this from its last look until it has ended, so it accepts no message unseen."""
    return locked(run_file(project, run_id, "messages.lock"))


def read_messages(project: Project, run_id: str) -> list[str]:
    try:
        lines = read_bytes(run_file(project, run_id, MESSAGES_FILE)).splitlines()
    except FileNotFoundError:
        return []
    texts = []
    for line in lines:
        with contextlib.suppress(ValueError):  # It is still being written, or was torn by a kill.
            texts.append(str(json.loads(line)))
    return texts


class EarlierMessages(NamedTuple):
    texts: list[str]
    are_read: bool  # by a model


def earlier_messages(project: Project, run_id: str) -> EarlierMessages:
    """Return what was sent to the plan's runs before this one, since one of them last passed."""
    slug = slug_of_run(run_id)
    runs = [run for run in run_ids(project) if slug_of_run(run) == slug and run < run_id]
    sent = {run: read_messages(project, run) for run in runs}
    texts: list[str] = []
    are_read = True
    for run in runs:
        if not (texts or sent[run]):
            continue
        texts += sent[run]
        events = JournalReader(project, run).read()
        if any(isinstance(e, Ended) and e.state == "passed" for e in events):
            texts, are_read = [], True
        elif deliveries := [n for n, e in enumerate(events) if isinstance(e, MessagesDelivered)]:
            delivered = sum(isinstance(e, MessageReceived) for e in events[: deliveries[-1]])
            # No step of the plan stands for an unfinished answer to a message, so it is due again.
            stages = [e.stage for e in events if isinstance(e, AttemptStarted)]
            are_read = delivered == len(sent[run]) and stages[-1:] != [MESSAGE_STAGE]
        elif sent[run]:
            are_read = False
    return EarlierMessages(texts, are_read)
