"""A scripted OpenAI-style server on loopback.

    with ModelServer(["first reply", Fail(429), Say("slowly", delay=0.05)]) as server:
        ...  # server.base_url, server.endpoint(), server.requests, server.peak

A list is answered in order, and its last item repeats. A function gets each `Received` request.
"""

import itertools
import json
import select
import socket
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from anchor_tui.engine.fleet.quirks import Quirks
from anchor_tui.engine.fleet.registry import Endpoint

_IDS = itertools.count()


@dataclass
class Say:
    """A completion. `text` may be a list of the exact pieces to stream."""

    text: str | list[str] = ""
    reasoning: str = ""
    finish_reason: str = "stop"
    usage: dict | None = None  # None: counts guessed from the lengths; {}: no usage
    delay: float = 0  # seconds before each piece
    cut_after: int | None = None  # end the stream after this many pieces
    hold_after: int | None = None  # wait for `release()` after this many pieces
    stream: bool = True  # False: ignore the request's `stream`
    deltas: list[dict] = field(default_factory=list)  # streamed as they are, after the text
    fingerprint: str = ""


def calls(*each, text="", **options):
    """A completion with tool calls, each a name and its arguments, streamed in fragments."""
    deltas = []
    for index, (name, arguments) in enumerate(each):
        given = arguments if isinstance(arguments, str) else json.dumps(arguments)
        opening = {"id": f"call_{next(_IDS)}", "type": "function", "function": {"name": name}}
        parts = [opening, *({"function": {"arguments": p}} for p in _pieces(given))]
        deltas += [{"tool_calls": [{"index": index, **part}]} for part in parts]
    return Say(text, deltas=deltas, **{"finish_reason": "tool_calls", **options})


def call(name, **arguments):
    return calls((name, arguments))


@dataclass
class Fail:
    """Any status and body, sent as they are. A dict goes as JSON."""

    status: int = 500
    body: object = field(default_factory=lambda: {"error": {"message": "scripted failure"}})
    headers: dict = field(default_factory=dict)


@dataclass
class Hang:
    """Say nothing until the client leaves or `release()` is called."""


@dataclass
class Received:
    path: str
    headers: dict  # lower-case names
    body: dict | None

    @property
    def prompt(self):
        return "\n".join(str(message["content"] or "") for message in self.body["messages"])

    @property
    def last(self):
        return self.body["messages"][-1]["content"]

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", ())]


def closed_url():
    """A loopback base URL on which nothing listens."""
    with ModelServer() as server:
        return server.base_url


class ModelServer:
    def __init__(self, replies=("ok",), *, models=None):
        """`models` is a `Fail` or `Hang` to answer /v1/models with, instead of a list."""
        self.replies = replies
        self.models = models
        self.pages = {}  # further GET paths, each with its JSON, text, `Fail`, `Hang` or function
        self.posts = {}  # further POST paths, each with a function that returns its JSON
        self.requests = []  # chat requests
        self.probes = []  # GET requests
        self.active = 0
        self.peak = 0
        self.connections = set()  # of the active requests
        self.released = threading.Event()
        self.lock = threading.Lock()
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.script = self
        self.base_url = f"http://127.0.0.1:{self._http.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._http.shutdown()
        self._http.server_close()

    def release(self):
        self.released.set()

    def endpoint(self, name="mock", tier="executor", **quirks):
        return Endpoint(name, tier, self.base_url, "mock-model", Quirks(**quirks))

    def registry(self, name="mock", tier="executor", roles=None, **quirks):
        """The text of an endpoints.yaml that names this server. An executor is no critic."""
        if roles is None:
            roles = {"critic": []} if tier == "executor" else {}
        entry = {"name": name, "tier": tier, "base_url": self.base_url, "model": "mock-model"}
        return json.dumps({"endpoints": [{**entry, "quirks": quirks}], "roles": roles})


class _Http(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.script = self.server.script
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True

    def do_GET(self):
        self.script.probes.append(self.received(None))
        if self.path in self.script.pages:
            page = self.script.pages[self.path]
            page = page(self.script.probes[-1]) if callable(page) else page
            self.answer(page if isinstance(page, Fail | Hang) else Fail(200, page))
            return
        listing = Fail(200, {"object": "list", "data": [{"id": "mock-model", "object": "model"}]})
        self.answer((self.script.models or listing) if self.path == "/v1/models" else Fail(404))

    def do_POST(self):
        script = self.script
        request = self.received(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if self.path in script.posts:
            self.answer(Fail(200, script.posts[self.path](request)))
            return
        if self.path != "/v1/chat/completions":
            self.answer(Fail(404))
            return
        with script.lock:
            turn = len(script.requests)
            script.requests.append(request)
            script.active += 1
            script.connections.add(self.connection)
            # A client that was killed has left, though its handler may not have noticed yet.
            script.peak = max(script.peak, sum(not _has_left(c, 0) for c in script.connections))
        self.counted = True
        try:
            if callable(script.replies):
                reply = script.replies(request)
            else:
                reply = script.replies[min(turn, len(script.replies) - 1)]
            self.answer(Say(reply) if isinstance(reply, str) else reply, request)
        finally:
            self.leave()

    def leave(self):
        """Called before the last bytes, so that a client's next request never overlaps this one."""
        with self.script.lock:
            self.script.active -= self.__dict__.pop("counted", False)
            self.script.connections.discard(self.connection)

    def received(self, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        return Received(self.path, headers, body)

    def answer(self, reply, request=None):
        if isinstance(reply, Hang):
            self.hold()
        elif isinstance(reply, Fail):
            self.send(reply)
        elif reply.stream and request.body.get("stream"):
            self.stream(reply, request)
        else:
            message = {"content": "".join(reply.text), "reasoning_content": reply.reasoning}
            choice = {"message": message, "finish_reason": reply.finish_reason}
            self.send(Fail(200, {"choices": [choice], "usage": _usage(reply, request)}))

    def send(self, reply):
        body = reply.body if isinstance(reply.body, str) else json.dumps(reply.body)
        self.leave()
        self.start(reply.status, {"Content-Length": len(body.encode()), **reply.headers})
        self.wfile.write(body.encode())

    def start(self, status, headers):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def stream(self, reply, request):
        self.start(200, {"Content-Type": "text/event-stream"})
        deltas = [{"reasoning_content": piece} for piece in _pieces(reply.reasoning)]
        deltas += [{"content": piece} for piece in _pieces(reply.text)] + reply.deltas
        for sent, delta in enumerate([*deltas, None]):
            if sent == reply.cut_after:
                return
            if sent == reply.hold_after:
                self.hold()
            if delta:
                self.pause(reply.delay)
                self.event({"choices": [{"delta": delta, "finish_reason": None}]})
        self.leave()
        self.event({"choices": [{"delta": {}, "finish_reason": reply.finish_reason}]})
        usage = _usage(reply, request)
        self.event({"choices": [], "usage": usage, "system_fingerprint": reply.fingerprint})
        self.wfile.write(b"data: [DONE]\n\n")

    def event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def hold(self):
        while not self.script.released.is_set():
            self.pause(0.005)

    def pause(self, seconds):
        if _has_left(self.connection, seconds):
            raise ConnectionResetError


def _has_left(connection, seconds):
    readable, _, _ = select.select([connection], [], [], seconds)
    try:
        return bool(readable) and not connection.recv(1, socket.MSG_PEEK)
    except ConnectionError:
        return True


def _pieces(text):
    return text if isinstance(text, list) else [text[i : i + 8] for i in range(0, len(text), 8)]


def _usage(reply, request):
    if reply.usage is not None:
        return reply.usage
    written = len("".join(reply.text) + reply.reasoning)
    return {"prompt_tokens": len(request.prompt) // 3 + 1, "completion_tokens": written // 4 + 1}
