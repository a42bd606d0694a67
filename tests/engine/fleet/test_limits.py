import json
import socket
import threading
import time
import zlib

import pytest

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.fleet import client
from anchor_tui.engine.fleet.health import sweep
from anchor_tui.engine.fleet.messages import Message, Outage, Request
from anchor_tui.engine.fleet.metrics import read_metrics
from anchor_tui.engine.fleet.registry import Endpoint, load_registry
from anchor_tui.engine.fleet.stream import CompletionReader
from anchor_tui.engine.project import Project
from tests.support.server import Fail, ModelServer, Say

HELLO = Request([Message("user", "Hello")], max_tokens=1)


@pytest.mark.parametrize("filler", [b"x" * 64, b": " + b"x" * 61 + b"\n", b"data:  {}\n".rjust(64)])
def test_a_stream_with_no_text_in_it_is_refused(filler):
    reader = CompletionReader(Endpoint("e", "", "", ""), print)
    with pytest.raises(Outage, match="limit of 4 MiB"):
        for _ in range(65):
            reader.feed(filler * 1024)


async def test_a_compressed_reply_is_not_unpacked_past_the_limit():
    packer = zlib.compressobj(wbits=31)
    mebibyte = (b":" * 1023 + b"\n") * 1024
    first, more = (packer.compress(mebibyte) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))

    def serve():
        with listener.accept()[0] as peer:
            peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + first + more * 20)
            finished.wait(30)

    finished = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        with pytest.raises(Outage, match="limit of 4 MiB"):
            await client.chat(Endpoint("e", "", url, "m"), HELLO, print)
        finished.set()


async def test_a_reply_that_trickles_for_ever_is_ended(monkeypatch):
    monkeypatch.setattr(client, "SECONDS_PER_TOKEN", -29.5)  # half a second in all
    with ModelServer([Say(["x"] * 3000, delay=0.01)]) as server:
        started = time.monotonic()
        with pytest.raises(Outage, match="still coming at the limit"):
            await client.chat(server.endpoint(timeout=30), HELLO, lambda *_: None)
    assert time.monotonic() - started < 20


async def test_a_page_past_the_limit_is_not_read_in_part():
    with ModelServer(models=Fail(200, '{"data": []}' + " " * (4 << 20))) as server:
        [health] = await sweep([server.endpoint()])
    assert (health.status, health.cause) == ("down", "its model list passes the limit of 4 MiB")


@pytest.mark.parametrize(("series", "running"), [(2000, 2000), (2001, None)])
def test_too_many_metrics_are_unknown(series, running):
    page = "".join(f'vllm:num_requests_running{{engine="{n}"}} 1\n' for n in range(series))
    assert read_metrics(page).traffic.running == running


def test_too_many_endpoints(box):
    entry = {"tier": "executor", "base_url": "127.0.0.1:9", "model": "m"}
    entries = [{"name": f"e{n}", **entry} for n in range(201)]
    box.write(".anchor/endpoints.yaml", json.dumps({"endpoints": entries}))
    with pytest.raises(UnreadableFile, match="limit of 200 endpoints"):
        load_registry(Project(str(box.root)))
