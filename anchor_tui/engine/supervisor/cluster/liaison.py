"""The program that is Ray's driver. It stays until the supervisor and every run have gone.

Its standard input is a line to the supervisor, which hears of the nodes there. Each run dials its
socket, says what it wants, and is put through to a task on a node.
"""

import asyncio
import contextlib
import os
import shutil
import signal
import socket
import sys
import tempfile
from typing import TYPE_CHECKING

from anchor_tui.engine.errors import explain
from anchor_tui.engine.runs.remote.line import Line
from anchor_tui.engine.supervisor.cluster.joining import join

if TYPE_CHECKING:
    from anchor_tui.engine.supervisor.cluster.placing import Cluster

_SURVEY_SECONDS = 1


async def _serve(supervisor: Line, cluster: "Cluster", path: str) -> None:
    callers: set[object] = {supervisor}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(Line(reader, writer)) as line:
            callers.add(line)
            try:
                if message := await line.receive():
                    await cluster.put_through(line, message[1])
            finally:
                callers.remove(line)

    hung_up = asyncio.create_task(supervisor.receive())
    server = await asyncio.start_unix_server(answer, path, backlog=4096)
    while callers:
        supervisor.send("nodes", path, await cluster.survey())
        if hung_up.done():
            callers.discard(supervisor)
            await asyncio.sleep(_SURVEY_SECONDS * bool(callers))
        else:
            await asyncio.wait([hung_up], timeout=_SURVEY_SECONDS)
    server.close()


async def main(address: str, folder: str) -> None:
    connection = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    supervisor = Line(*await asyncio.open_connection(sock=connection))
    try:
        join(address, folder)
        from anchor_tui.engine.supervisor.cluster.placing import Cluster

        await _serve(supervisor, await Cluster.open(), os.path.join(folder, "socket"))
    except Exception as error:
        supervisor.send("failed", explain(error))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(number))
    # A socket's path has room for about 100 bytes, and Ray's own take 70 of them.
    own_folder = tempfile.mkdtemp(prefix="anchor-", dir="/tmp")
    try:
        asyncio.run(main(sys.argv[1], own_folder))
    finally:
        if ray := sys.modules.get("ray"):
            ray.shutdown()
        shutil.rmtree(own_folder, ignore_errors=True)
