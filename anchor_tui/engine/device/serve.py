"""The commands that serve a model, and starting and stopping such a server."""

import contextlib
import fcntl
import functools
import glob
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import threading
from dataclasses import asdict, dataclass
from typing import Any

from anchor_tui.engine.device.catalogue import DATA, Weights
from anchor_tui.engine.device.fit import LLAMA, MLX, OLLAMA, VLLM, Fit, Server
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.files import read_text, remove_file, replace_file
from anchor_tui.engine.fleet.editing import typed_endpoint
from anchor_tui.engine.fleet.registry import Endpoint
from anchor_tui.engine.locks import LockBusy, is_locked, locked
from anchor_tui.engine.project import user_dir
from anchor_tui.engine.secrets import DEFAULT_KEY_VARIABLE
from anchor_tui.engine.text import literal
from anchor_tui.engine.yamlfile import read_yaml

HOST = "127.0.0.1"
_HUB = "https://huggingface.co"
_MOST_OF_A_CARD = 0.92  # vLLM's own default share
_INSTALL = {
    LLAMA: "`brew install llama.cpp`, or conda-forge's llama.cpp, or a build for your GPU from"
    " https://github.com/ggml-org/llama.cpp/releases",
    OLLAMA: "`brew install ollama`, or https://ollama.com/download",
    VLLM: "`uv tool install vllm`; for AMD cards see https://docs.vllm.ai",
    MLX: "`uv tool install mlx-lm`, on Apple silicon",
}

_TAIL_BYTES = 1 << 15
_STOP_SECONDS = 10


@dataclass(frozen=True)
class Recipe:
    """The shell commands that serve a model.

    `command` starts the server, and `then` runs once it listens.
    """

    server: Server
    port: int
    command: str
    then: str
    weights: str  # a link, or a local path
    install: str
    endpoint: Endpoint
    # Identifies the choices made; the command also depends on the memory that was free.
    signature: str

    @property
    def script(self) -> str:
        """Both commands as one script, which runs as long as the server does."""
        if not self.then:
            return self.command
        listens = f"OLLAMA_HOST={HOST}:{self.port} ollama list >/dev/null 2>&1"
        return (
            f"{self.command} &\n"
            f"until {listens} || ! kill -0 $!; do sleep 0.2; done\n"
            f"{self.then} || kill $!\nwait"
        )


def endpoint_name(fit: Fit) -> str:
    return f"{_alias(fit)}-local"


def recipe_for(fit: Fit, port: int | None = None, name: str | None = None) -> Recipe:
    server, port = fit.settings.server, port or fit.settings.server.port
    if not 0 < port < 65536:
        raise AnchorError("a port is a number from 1 to 65535")
    if not fit.weights:
        raise AnchorError(missing_weights(fit))
    source, then = _source(fit, fit.weights), ""
    model = _alias(fit)
    if server is OLLAMA:
        command, then, model = _ollama(fit, fit.weights, port)
    else:
        words = {LLAMA: _llama, VLLM: _vllm, MLX: _mlx}[server](fit, source)
        command = shlex.join(map(str, [server.program, *words, "--host", HOST, "--port", port]))
        model = source if server is MLX else model  # MLX loads whichever model a request names
    url = f"http://{HOST}:{port}/v1"
    endpoint = typed_endpoint(name or endpoint_name(fit), fit.model.tier, url, model, _quirks(fit))
    link = source if fit.weights.is_local else f"{_HUB}/{source}"
    signature = f"{source} {port} {asdict(fit.settings) | {'quant': fit.quant}}"
    return Recipe(server, port, command, then, link, _INSTALL[server], endpoint, signature)


def missing_weights(fit: Fit) -> str:
    name, server = fit.model.name, fit.settings.server.name
    if fit.model.gguf:
        return f"{server} is not offered for a GGUF file; serve it with llama.cpp or ollama"
    if fit.model.checkpoint:
        return f"{server} needs a GGUF file; convert {name}, or serve it with vllm or mlx"
    return f"{name} has no weights beside its config.json; download them, or name a GGUF file"


def _alias(fit: Fit) -> str:
    return re.sub(r"[^a-z0-9.]+", "-", fit.model.name.lower()).strip("-.") or "model"


def _source(fit: Fit, weights: Weights) -> str:
    if fit.settings.server is not MLX or weights.is_local:
        return weights.source
    return f"mlx-community/{fit.model.name}-{'MXFP4-Q4' if weights.size else fit.quant}"


def _llama(fit: Fit, source: str) -> list[object]:
    settings, machine = fit.settings, fit.machine
    keys, values = settings.cache_types
    words: list[object] = ["-m", source]
    if not os.path.isabs(source):
        words = ["-hf", f"{source}:{fit.quant}", "--no-mmproj"]
    words += ["--alias", _alias(fit), "-c", settings.context, "-np", settings.slots]
    words += ["-ctk", keys, "-ctv", values, "-fa", "on" if settings.flash_attention else "off"]
    if settings.slots > 1 and fit.model.shape.sliding_widths:
        words.append("--kv-unified")  # separate caches would each need room for a whole batch
    if settings.ubatch != 512:
        words += ["-ub", settings.ubatch, "-b", max(settings.ubatch, 2048)]
    if settings.swa_full:
        words.append("--swa-full")
    if machine:
        words += ["-ngl", 0 if machine.backend == "cpu" else 999]
        if machine.unified or machine.backend == "cpu":
            # Saved prompts may take 8 GiB by default, out of the same memory as the model.
            words += ["--cache-ram", int(min(_spare_mib(fit) / 2, 8192)) // 256 * 256]
    return [*words, "--metrics"]


def _spare_mib(fit: Fit) -> float:
    return max((fit.room_mib or 0) - fit.estimate.total_mib, 0)


def _vllm(fit: Fit, source: str) -> list[object]:
    settings, machine = fit.settings, fit.machine
    words: list[object] = ["serve", source, "--served-model-name", _alias(fit)]
    words += ["--max-model-len", settings.request_context, "--max-num-seqs", settings.slots]
    if fit.quant == "FP8":
        words += ["--quantization", "fp8"]
    if settings.kv_type == "fp8":
        words += ["--kv-cache-dtype", "fp8"]
    if parser := _family(fit).get("parser"):
        words += ["--reasoning-parser", parser]
    if machine:
        cards = len(machine.pools)
        if cards > 1:
            split = "pipeline" if fit.model.shape.heads % cards else "tensor"
            words += [f"--{split}-parallel-size", cards]
        # vLLM fills whatever share it is given, which would starve a system on unified memory.
        spare = _spare_mib(fit) / (4 if machine.unified else 1)
        need, total = fit.estimate.total_mib, sum(pool.total_mib for pool in machine.pools)
        share = max(need / total, min((need + spare) / total, _MOST_OF_A_CARD))
        words += ["--gpu-memory-utilization", f"{min(share, 0.99):.3f}"]
    return words


def _mlx(fit: Fit, source: str) -> list[object]:
    return ["--model", source, "--decode-concurrency", fit.settings.slots]


def _ollama(fit: Fit, weights: Weights, port: int) -> tuple[str, str, str]:
    settings, host = fit.settings, f"OLLAMA_HOST={HOST}:{port}"
    command = (
        f"{host} OLLAMA_CONTEXT_LENGTH={settings.request_context}"
        f" OLLAMA_NUM_PARALLEL={settings.slots} OLLAMA_FLASH_ATTENTION=1"
        f" OLLAMA_KV_CACHE_TYPE={settings.cache_types[0]} OLLAMA_NO_CLOUD=1 OLLAMA_NOPRUNE=1"
        " ollama serve"
    )
    if not weights.is_local:
        model = f"hf.co/{weights.source}:{fit.quant}"
        return command, f"{host} ollama pull {shlex.quote(model)}", model
    if re.search(r'["\n]|-\d{5}-of-\d{5}\.gguf$', weights.source):
        raise AnchorError("ollama cannot load a split GGUF, or a path with a quote; use llama.cpp")
    # `ollama create` replaces a model of the same name, so choose a name that no pulled model has.
    model = f"{_alias(fit)}:local-gguf"
    modelfile = shlex.join(["printf", r'FROM "%s"\n', weights.source])
    return command, f"{modelfile} | {host} ollama create {model} -f /dev/stdin", model


@functools.cache
def _families() -> Any:
    return read_yaml(os.path.join(DATA, "families.yaml"))


def _family(fit: Fit) -> dict[str, Any]:
    return next((f for f in _families() if re.search(f["match"], _alias(fit))), {})


def _quirks(fit: Fit) -> dict[str, object]:
    family, settings = _family(fit), fit.settings
    quirks = {**family.get("quirks", {})}
    if family.get("thinking_switch"):
        quirks["strip_think"] = True
        if settings.server is OLLAMA:
            quirks["sampling"] = {"reasoning_effort": "none"}
        else:
            quirks["sampling"] = {"chat_template_kwargs": {"enable_thinking": False}}
            quirks["sampling_thinking"] = {"chat_template_kwargs": {"enable_thinking": True}}
    return {**quirks, "max_context": settings.request_context, "slots": settings.slots}


@dataclass(frozen=True)
class StartedServer:
    name: str
    port: int
    pid: int
    host: str
    signature: str

    @property
    def log(self) -> str:
        return _path(self.port, "log")

    @property
    def running(self) -> bool:
        return is_locked(self.log)


def is_installed(recipe: Recipe) -> bool:
    return shutil.which(recipe.server.program) is not None


def port_is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    # A server may download its weights for minutes before it listens.
    return not is_locked(_path(port, "log"))


def running_servers() -> list[StartedServer]:
    servers = []
    for record in sorted(glob.glob(os.path.join(glob.escape(_folder()), "*.json"))):
        with contextlib.suppress(OSError, AnchorError, ValueError, TypeError):
            servers.append(StartedServer(**json.loads(read_text(record))))
    return [server for server in servers if server.running and server.host == socket.gethostname()]


def server_of(recipe: Recipe) -> StartedServer | None:
    return next((s for s in running_servers() if s.signature == recipe.signature), None)


def start_server(recipe: Recipe) -> StartedServer:
    """Start the server, or return the one that is already running with these settings."""
    if not is_installed(recipe):
        raise AnchorError(f"{recipe.server.program} is not on PATH; install it: {recipe.install}")
    with locked(os.path.join(_folder(), "lock")):
        if same := server_of(recipe):
            return same
        if not port_is_free(recipe.port):
            raise AnchorError(f"port {recipe.port} is in use; stop that server, or choose another")
        remove_file(_path(recipe.port, "log"))
        with open(_path(recipe.port, "log"), "ab") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            child = subprocess.Popen(
                ["/bin/sh", "-c", recipe.script],
                cwd="/",
                env={k: v for k, v in os.environ.items() if k != DEFAULT_KEY_VARIABLE},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=child.wait, daemon=True).start()  # leaves no zombie
        name, host = recipe.endpoint.name, socket.gethostname()
        started = StartedServer(name, recipe.port, child.pid, host, recipe.signature)
        replace_file(_path(recipe.port, "json"), json.dumps(asdict(started)).encode())
    return started


def find_server(name_or_port: str) -> StartedServer:
    servers = running_servers()
    for server in servers:
        if name_or_port in (server.name, str(server.port)):
            return server
    running = ", ".join(f"{server.name} ({server.port})" for server in servers) or "none"
    raise Unavailable(f"we started no server {name_or_port} that still runs; running: {running}")


def stop_server(server: StartedServer) -> None:
    for request in (signal.SIGTERM, signal.SIGKILL):
        if server not in running_servers():
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, request)
        with contextlib.suppress(LockBusy), locked(server.log, _STOP_SECONDS):
            return
    raise AnchorError(f"{server.name} (process group {server.pid}) did not stop; end it by hand")


def read_log(server: StartedServer, offset: int = 0) -> tuple[list[str], int]:
    """Return the latest whole lines after `offset`, and the offset to continue from."""
    with open(server.log, "rb") as log:
        start = log.seek(max(offset, os.fstat(log.fileno()).st_size - _TAIL_BYTES))
        data = log.read(_TAIL_BYTES)
    # A progress bar redraws its line, with a carriage return or a move to the first column.
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 if server.running else len(data)
    lines = data[:end].decode(errors="replace").replace("\x1b[1G", "\r").split("\n")
    latest = (literal(line.rstrip("\r").rpartition("\r")[2]) for line in lines)
    return [line for line in latest if line.strip()], start + end


def _folder() -> str:
    return os.path.join(user_dir("STATE", ".local/state"), "servers")


def _path(port: int, suffix: str) -> str:
    return os.path.join(_folder(), f"{port}.{suffix}")
