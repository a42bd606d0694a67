"""The planner's phase of a run that starts from a goal."""

from anchor_tui.engine.errors import Unavailable
from anchor_tui.engine.fleet.messages import Message
from anchor_tui.engine.runs.prompting.planner import read_plan
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.runs.replies.documents import UnusableReply, whole_text
from anchor_tui.engine.runs.work.answerers import Answerer
from anchor_tui.engine.runs.work.asking import ask

_TRIES = 2


async def ask_for_plan(who: Answerer, messages: list[Message], journal: Journal) -> str:
    """The plan's text. Nothing else in the reply is acted on."""
    journal.record("role-start", role="planner")
    question = messages
    for attempt in range(1, _TRIES + 1):
        journal.record("planning", endpoint=who.name)
        answer = await ask(journal, who, "planner", f"plan-try-{attempt}", question)
        try:
            return journal.secrets.hide(read_plan(whole_text(answer.reply)))
        except UnusableReply as error:
            journal.record("refused", cause=(cause := str(error)))
        again = f"{messages[-1].content}\n\nAn earlier try was refused: {cause}."
        question = [*messages[:-1], Message("user", again)]
    raise Unavailable(f"no plan: {cause}; reword the goal, or write the plan yourself")
