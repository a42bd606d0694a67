"""One question to a model, with its prompt, its reply and its cost kept in the journal."""

from anchor_tui.engine.fleet.dispatch import Notice
from anchor_tui.engine.fleet.messages import Message, Request
from anchor_tui.engine.runs.prompting.prompts import transcript
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.runs.work.answerers import Answer, Answerer

_MAX_TOKENS = 8192


async def ask(
    journal: Journal,
    who: Answerer,
    role: str,
    label: str,
    messages: list[Message],
    temperature: float | None = None,
) -> Answer:
    def on_delta(text: str, is_reasoning: bool) -> None:
        journal.stream("reasoning" if is_reasoning else "tokens", text)

    def on_notice(notice: Notice) -> None:
        if notice.kind == "sending":
            journal.record("sending", endpoint=notice.endpoint)
        else:
            event = "note" if notice.kind == "waiting" else "outage"
            journal.record(event, endpoint=notice.endpoint, text=notice.text)

    journal.keep(f"{label}.prompt.md", transcript(messages))
    request = Request(messages, _MAX_TOKENS, role != "executor", temperature)
    answer = await who.answer(label, request, on_delta, on_notice)
    reply = answer.reply
    journal.keep(f"{label}.reply.md", reply.text)
    journal.record(
        "replied",
        role=role,
        label=label,
        endpoint=answer.endpoint,
        model=answer.model,
        prompt_tokens=reply.prompt_tokens,
        completion_tokens=reply.completion_tokens,
        cached_tokens=reply.cached_tokens,
        cost=answer.cost,
        seconds=round(reply.seconds, 3),
    )
    return answer
