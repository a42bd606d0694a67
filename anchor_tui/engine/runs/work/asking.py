"""One question to a model, with its prompt, its reply and its cost kept in the journal."""

import asyncio

from anchor_tui.engine.fleet.dispatch import Notice
from anchor_tui.engine.fleet.errors import EndpointError
from anchor_tui.engine.fleet.messages import Message, Reply, Request, tokens
from anchor_tui.engine.runs.prompting.prompts import transcript
from anchor_tui.engine.runs.record.journal import Journal
from anchor_tui.engine.runs.work.answerers import Answer, Answerer, Served

_MAX_TOKENS = 8192
_LONG_PROMPT_TOKENS = 2000  # about a minute's reading for a small model on a CPU


async def ask(
    journal: Journal,
    who: Answerer,
    role: str,
    label: str,
    messages: list[Message],
    temperature: float | None = None,
) -> Answer:
    request = Request(messages, _MAX_TOKENS, role != "executor", temperature)
    asked, pieces = "", list[str]()  # of the call that is under way

    def on_delta(text: str, is_reasoning: bool) -> None:
        pieces.append(text)
        journal.stream("reasoning" if is_reasoning else "tokens", text)

    def on_notice(notice: Notice) -> None:
        nonlocal asked
        if pieces:
            count_cut_call()
        asked = notice.endpoint if notice.kind == "sending" else ""
        if asked:
            if isinstance(who, Served) and request.size >= _LONG_PROMPT_TOKENS:
                text = f"sending about {round(request.size, -2):,} tokens"
                journal.record(
                    "note", text=f"{text}; nothing comes back until {asked} has read them"
                )
            journal.record("sending", endpoint=asked)
        else:
            event = "note" if notice.kind == "waiting" else "outage"
            journal.record(event, endpoint=notice.endpoint, text=notice.text)

    def count_cut_call() -> None:
        """A server charges for what it has read and written, but counts it only at the end."""
        written = tokens("".join(pieces)) if pieces else 0
        pieces.clear()
        if asked and isinstance(who, Served):
            guess = Reply("", prompt_tokens=request.size, completion_tokens=written)
            _record(journal, role, label, who.priced(asked, guess), estimated=True)

    journal.keep(f"{label}.prompt.md", transcript(messages))
    try:
        answer = await who.answer(label, request, on_delta, on_notice)
    except (asyncio.CancelledError, EndpointError) as error:
        if pieces or isinstance(error, asyncio.CancelledError):
            count_cut_call()
        raise
    journal.keep(f"{label}.reply.md", answer.reply.text)
    _record(journal, role, label, answer)
    return answer


def _record(journal: Journal, role: str, label: str, answer: Answer, **more: object) -> None:
    reply = answer.reply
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
        **more,
    )
