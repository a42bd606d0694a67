"""GGUF files with a real header and sparse weights, and a stand-in for llama-server."""

import math
import os
import shlex
import struct
import sys
from pathlib import Path

LLAMA = {
    "block_count": 32,
    "embedding_length": 960,
    "context_length": 8192,
    "attention.head_count": 15,
    "attention.head_count_kv": 5,
}
_SERVER = """#!{python}
import os, sys, threading
sys.path.insert(0, {root!r})
from tests.support import server
flags = dict(zip(sys.argv[1:], sys.argv[2:]))
print("loading \\x1b[2J[/]", flags["-m"], "key:", os.environ.get("ANCHOR_API_KEY"), flush=True)
if "broken" in flags["-m"]:
    sys.exit("failed to load the model")
bind = server._Http.__init__
address = flags["--host"], int(flags["--port"])
server._Http.__init__ = lambda me, _, handler: bind(me, address, handler)
model = {{"id": flags["--alias"], "meta": {{"n_ctx": int(flags["-c"]) // int(flags["-np"])}}}}
reply = server.Say([f"{{n}}, " for n in range(12)], delay=0.002)
with server.ModelServer(lambda request: reply, models=server.Fail(200, {{"data": [model]}})):
    threading.Event().wait(120)
"""


def install_server(folder, monkeypatch):
    program = Path(folder) / "bin" / "llama-server"
    program.parent.mkdir()
    program.write_text(_SERVER.format(python=sys.executable, root=str(Path(__file__).parents[3])))
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")


def write_gguf(path, facts=LLAMA, tensors=None, family="llama", **more):
    """Tensors are shapes, at 16 bits."""
    tensors = {"token_embd.weight": (960, 49152)} if tensors is None else tensors
    fields = {"general.architecture": family, "tokenizer.ggml.tokens": ["a", "bc"], **more}
    fields |= {f"{family}.{key}": value for key, value in facts.items()}
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(fields))
    for key, value in fields.items():
        head += _packed(key) + struct.pack("<I", _kind(value)) + _packed(value)
    offset = 0
    for name, shape in tensors.items():
        head += _packed(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 1, offset)
        offset += 2 * math.prod(shape)
    path.write_bytes(head + bytes(-len(head) % 32))
    os.truncate(path, path.stat().st_size + offset)
    return path


def _kind(value):
    return {int: 4, bool: 7, str: 8, list: 9}[type(value)]


def _packed(value):
    if isinstance(value, list):
        return struct.pack("<IQ", _kind(value[0]), len(value)) + b"".join(map(_packed, value))
    if isinstance(value, str):
        return struct.pack("<Q", len(value.encode())) + value.encode()
    return struct.pack("<?" if isinstance(value, bool) else "<I", value)


def flag(command, name, default=None):
    words = shlex.split(command)
    return words[words.index(name) + 1] if name in words else default
