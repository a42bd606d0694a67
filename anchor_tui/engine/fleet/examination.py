"""Find out from a URL what a server offers, and find the servers on this host."""

import asyncio
import re
from dataclasses import dataclass, replace

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.fleet.dispatch import Dispatcher
from anchor_tui.engine.fleet.known import context_of, learn, served_family
from anchor_tui.engine.fleet.messages import EndpointError, Message, Reply, Request, ToolsRefused
from anchor_tui.engine.fleet.probe import Prober, inspect_unregistered
from anchor_tui.engine.fleet.readings import UNKNOWN, EndpointReading, figure
from anchor_tui.engine.fleet.registry import Endpoint

# LM Studio, Jan, vLLM and NIM, llama.cpp and MLX, llama.cpp's newer default, Ollama and SGLang.
USUAL_PORTS = (1234, 1337, 8000, 8080, 9931, 11434, 30000)

# These batch requests without saying how many they can take.
_BATCHING_SERVERS, _BATCHED_SLOTS = ("vLLM", "SGLang", "NIM"), 4
_CANNOT_CHAT = re.compile(r"embed|rerank|whisper|\btts\b|\bbge\b|minilm", re.I)
_COMFORTABLE_CONTEXT = 32_768
_MOST_NAMED = 20

_PATIENCE = 120
_GREETING = Request([Message("user", "Reply with the word: ready")], max_tokens=16)
_READ = {
    "name": "read",
    "description": "Read a file of the project.",
    "parameters": {"type": "object", "properties": {"path": {"type": "string"}}},
}
_ERRAND = Request(
    [Message("user", "Call the tool `read` on README.md.")],
    max_tokens=512,
    tools=[{"type": "function", "function": _READ}],
)


class SeveralModels(AnchorError):
    def __init__(self, url: str, models: list[str]) -> None:
        more = f", and {len(models) - _MOST_NAMED} more" if len(models) > _MOST_NAMED else ""
        named = ", ".join(models[:_MOST_NAMED])
        super().__init__(f"{url} serves several models; choose one with --model: {named}{more}")
        self.models = models


@dataclass(frozen=True)
class TrialRequest:
    """The result of a trial chat request. `cause` is empty if it passed."""

    cause: str = ""
    seconds: float | None = None


@dataclass(frozen=True)
class Examined:
    endpoint: Endpoint  # with the model and the slots filled in
    reading: EndpointReading
    trial: TrialRequest
    uses_tools: bool | None  # None if the trial did not show

    @property
    def context(self) -> int | None:
        return context_of(self.endpoint)

    @property
    def family(self) -> str | None:
        return family.name if (family := served_family(self.endpoint)) else None

    @property
    def facts(self) -> dict[str, str]:
        tools = {True: "called one", False: "not used; edits come as text", None: UNKNOWN}
        return {
            "Server": self.reading.server or UNKNOWN,
            "Model": self.endpoint.model,
            "Family": self.family or "not recognised",
            "Context": figure(self.context, "{:,} tokens"),
            "Slots": str(self.endpoint.slots),
            "Reply": self.trial.cause or figure(self.trial.seconds, "in {:.1f} s"),
            "Tools": tools[self.uses_tools],
            **({"Left out": ", ".join(f)} if (f := self.reading.known.left_out) else {}),
        }

    @property
    def warnings(self) -> list[str]:
        found = self.reading.warnings
        if self.context and self.context < _COMFORTABLE_CONTEXT:
            how = " with OLLAMA_CONTEXT_LENGTH" if self.reading.server == "Ollama" else ""
            found.append(
                f"real repositories need more context: serve {_COMFORTABLE_CONTEXT:,}{how}"
            )
        return found


@dataclass(frozen=True)
class FoundServer:
    base_url: str
    server: str | None
    models: list[str]
    cause: str  # why it lists none


class _Keyless(Endpoint):
    """Any user's program may listen on a port, so a search sends no key."""

    def read_key(self) -> str:
        return ""


async def discover() -> list[FoundServer]:
    """List the model servers on this host's usual ports."""
    urls = [f"http://127.0.0.1:{port}/v1" for port in USUAL_PORTS]
    readings = await asyncio.gather(*(inspect_unregistered(_Keyless("", "", u, "")) for u in urls))
    return [
        FoundServer(r.endpoint.base_url, r.server, _chat_models(r), r.health.cause)
        for r in readings
        if r.health.status != "down"
    ]


async def chat_models(endpoint: Endpoint) -> list[str]:
    """Return the models that a server can chat with. Raise if it names none."""
    reading, url = await inspect_unregistered(endpoint), endpoint.base_url
    if reading.health.status != "up":
        advice = "start the server, or correct the URL" if reading.health.status == "down" else ""
        raise AnchorError("; ".join(filter(None, [f"{url}: {reading.health.cause}", advice])))
    if not (models := _chat_models(reading)):
        raise AnchorError(f"{url} lists no chat model: load one, or name it with --model")
    return models


def _chat_models(reading: EndpointReading) -> list[str]:
    return [name for name in reading.served.models if not _CANNOT_CHAT.search(name)]


async def examine(endpoint: Endpoint, dispatcher: Dispatcher, *, has_slots: bool) -> Examined:
    """Fill in what the user left out, then try a reply and a tool call.

    With no model, raise unless the server lists exactly one.
    """
    if not endpoint.model:
        if len(models := await chat_models(endpoint)) > 1:
            raise SeveralModels(endpoint.base_url, models)
        endpoint = replace(endpoint, model=models[0])
    [reading] = await dispatcher.survey([endpoint])
    trial = await send_trial(reading, dispatcher)
    uses_tools = None if trial.cause else await _try_tools(endpoint, dispatcher)
    if not trial.cause:  # The model is loaded now.
        [reading] = await Prober().sweep([endpoint], watched=False)
    if not has_slots:
        slots = reading.served.slots or (
            _BATCHED_SLOTS if reading.server in _BATCHING_SERVERS else 1
        )
        endpoint = replace(endpoint, quirks=replace(endpoint.quirks, slots=slots))
    return Examined(endpoint, reading, trial, uses_tools)


async def send_trial(reading: EndpointReading, dispatcher: Dispatcher) -> TrialRequest:
    """Send one short request, unless the server has just timed out or refused the key."""
    if reading.health.status == "unauthorized" or reading.health.latency is None:
        return TrialRequest(reading.health.cause)
    try:
        reply = await _ask_once(reading.endpoint, dispatcher, _GREETING)
    except TimeoutError:
        return TrialRequest(f"no free slot, or no reply, in {_PATIENCE} s")
    except EndpointError as error:
        return TrialRequest(error.cause)
    # A thinking model may use up so few tokens before it begins its answer.
    has_spoken = reply.text.strip() or reply.reasoning or reply.finish_reason == "length"
    return TrialRequest("" if has_spoken else "the reply was empty", reply.seconds)


async def _try_tools(endpoint: Endpoint, dispatcher: Dispatcher) -> bool | None:
    family = served_family(endpoint)
    advised = (
        endpoint.quirks.tools if endpoint.quirks.tools is not None else family and family.uses_tools
    )
    if advised is False:
        return False
    try:
        reply = await _ask_once(endpoint, dispatcher, _ERRAND)
    except ToolsRefused:
        learn(endpoint, tools=False)
        return False
    except (TimeoutError, EndpointError):
        return None
    has_called = any(call.name == "read" and not call.problem for call in reply.calls)
    if not has_called and (advised or reply.is_cut):
        return None  # One miss does not outweigh what is known of its family.
    learn(endpoint, tools=has_called)
    return has_called


async def _ask_once(endpoint: Endpoint, dispatcher: Dispatcher, request: Request) -> Reply:
    hasty = replace(endpoint, quirks=replace(endpoint.quirks, retry_seconds=0, busy_seconds=0))
    async with asyncio.timeout(_PATIENCE):
        return (await dispatcher.ask([[hasty]], request)).reply
