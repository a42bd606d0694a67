"""Start, find and stop the servers that run a recipe on this machine."""

import contextlib
import fcntl
import glob
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from dataclasses import asdict, dataclass

from anchor_tui.engine.device.address import LOOPBACK
from anchor_tui.engine.device.recipe import Recipe
from anchor_tui.engine.errors import AnchorError, Unavailable
from anchor_tui.engine.files import read_text, remove_file, replace_file
from anchor_tui.engine.locks import LockBusy, is_locked, locked
from anchor_tui.engine.project import user_dir
from anchor_tui.engine.secrets import DEFAULT_KEY_VARIABLE
from anchor_tui.engine.text import literal

_TAIL_BYTES = 1 << 15
_STOP_SECONDS = 10


@dataclass(frozen=True)
class StartedServer:
    name: str
    port: int
    pid: int
    host: str
    signature: str
    # Release 0.1.0 did not record these.
    model: str = ""
    quant: str = ""
    slot_context: int = 0
    slots: int = 0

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
            probe.bind((LOOPBACK.host, port))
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
    if recipe.address.host != LOOPBACK.host:
        raise AnchorError(f"run the command on {recipe.address.host}; it cannot be started here")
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
        started = StartedServer(
            name=recipe.endpoint.name,
            port=recipe.port,
            pid=child.pid,
            host=socket.gethostname(),
            signature=recipe.signature,
            model=recipe.fit.model.name,
            quant=recipe.fit.settings.quant,
            slot_context=recipe.fit.settings.request_context,
            slots=recipe.fit.settings.slots,
        )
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
