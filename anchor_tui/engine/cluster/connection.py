"""The supervisor's connection to a cluster: start the driver, and follow its list of nodes."""

import asyncio
import contextlib
import importlib.util
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable

from anchor_tui.engine.cluster.channel import Channel
from anchor_tui.engine.cluster.nodes import (
    SILENT,
    Node,
    NodeState,
    Resources,
    objection,
    why_nowhere,
)
from anchor_tui.engine.errors import AnchorError

_DRIVER = "anchor_tui.engine.cluster.driver"
_JOIN_SECONDS = 60
_SILENCE_SECONDS = 10
_REJOIN_SECONDS = 10


class ClusterConnection:
    def __init__(self, address: str, say: Callable[[str], None], wake: asyncio.Event) -> None:
        if importlib.util.find_spec("ray") is None:
            raise AnchorError(
                "--ray needs the `ray` extra: in anchor-tui's clone, run\n"
                f"{shlex.quote(sys.executable)} -m pip install '.[ray]'"
            )
        self._address, self._say, self._wake = address, say, wake
        self.socket = ""
        self._nodes: list[Node] = []
        self._outage = ""
        self._told: dict[str, str] = {}
        self._driver: subprocess.Popen[bytes] | None = None
        self._channel: Channel | None = None

    async def join(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._driver = subprocess.Popen(  # noqa: ASYNC220 (asyncio's would end it with us)
                [sys.executable, "-P", "-m", _DRIVER, self._address],
                cwd="/",  # Ray adds the driver's folder to every worker's import path
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._channel = Channel(*await asyncio.open_connection(sock=ours))
        try:
            await asyncio.wait_for(self._hear(self._channel), _JOIN_SECONDS)
        except BaseException as error:
            self._driver.send_signal(signal.SIGTERM)  # it has no runs yet
            if not isinstance(error, TimeoutError):
                raise
            raise AnchorError(
                f"the Ray cluster at {self._address} did not let us in within {_JOIN_SECONDS} s\n"
                "check that this is its head's own port, and that every node can reach this host"
            ) from None

    async def follow(self) -> None:
        """Keep the list of nodes current, and reconnect if the connection is lost."""
        loop = asyncio.get_running_loop()
        while self._channel:
            silence = f"the Ray cluster at {self._address} does not answer"
            alarm = loop.call_later(_SILENCE_SECONDS, self._set_outage, silence)
            try:
                await (self._hear(self._channel) if self.socket else self.join())
            except AnchorError as error:
                alarm.cancel()
                self._channel.close()
                if self.socket:  # Ray kills a driver that loses the head node, without clean-up
                    shutil.rmtree(os.path.dirname(self.socket), ignore_errors=True)
                self.socket = ""
                self._set_outage(str(error).replace("\n", "; "))
                await asyncio.sleep(_REJOIN_SECONDS)
            finally:
                alarm.cancel()

    async def _hear(self, channel: Channel) -> None:
        match await channel.receive():
            case ("nodes", path, nodes):
                self.socket = path
            case ("failed", cause):
                raise AnchorError(cause)
            case _:
                raise AnchorError(f"lost the connection to the Ray cluster at {self._address}")
        if nodes != self._nodes or self._outage:
            self._nodes, self._outage = nodes, ""
            self._wake.set()

    def _set_outage(self, cause: str) -> None:
        self._outage = cause
        self._wake.set()

    def halt(self, needed: Resources) -> str:
        """Return why no run may start, if that is so."""
        return self._outage or why_nowhere(self._nodes, needed)

    def states(self, needed: Resources) -> list[NodeState]:
        """Return each node's state, and report once why a node that offers CPUs is not used."""
        found = []
        for node in sorted(self._nodes, key=lambda node: node.name):
            cause = objection(node, needed)
            if cause not in ("", SILENT, self._told.get(node.id)) and "CPU" in node.resources:
                self._say(f"node {node.name} {cause}")
            self._told[node.id] = cause
            cpus, gpus = (node.resources.get(name, 0) for name in ("CPU", "GPU"))
            cause = "is out of reach" if self._outage else cause
            found.append(NodeState(node.name, node.address, cpus, gpus, node.runs, cause))
        return found

    async def close(self, *, wait: bool) -> None:
        """The driver stays for as long as runs need it. With none, `wait` sees it out."""
        if self._channel:
            self._channel.close()
        if wait and self._driver:
            with contextlib.suppress(subprocess.TimeoutExpired):
                await asyncio.to_thread(self._driver.wait, _SILENCE_SECONDS)
