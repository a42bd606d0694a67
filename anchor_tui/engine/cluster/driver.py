"""The Ray driver, a process of its own that lives until the supervisor and every run have gone.

Its standard input is a channel to the supervisor, on which it reports the nodes. Each run connects
to its socket, names the resources it needs, and is connected to a task on a node.
"""

import asyncio
import contextlib
import os
import re
import secrets
import shutil
import signal
import socket
import sys
import tempfile
from typing import TYPE_CHECKING, Any
from unittest import mock
from urllib.parse import urlsplit

from anchor_tui.engine.cluster.channel import Channel
from anchor_tui.engine.errors import AnchorError, explain
from anchor_tui.engine.text import one_line

if TYPE_CHECKING:
    from anchor_tui.engine.cluster.placement import Cluster


LOCAL = "local"
_PORT = 6379
_CONNECT_SECONDS = 5
_STORE_BYTES = 256 << 20  # Ray's object store carries only pieces of git bundles
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": "ERROR"}

_SURVEY_SECONDS = 1


def join(address: str, folder: str) -> None:
    """Connect to the cluster. A local cluster keeps its own files in `folder`."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == LOCAL:
        _start_local(folder)
        return
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    if address != "auto":
        address = _reachable(address)
    import ray
    from ray._private.services import find_node_ids

    # Check first, because Ray would wait a minute before failing.
    if not find_node_ids():  # type: ignore[no-untyped-call]
        raise AnchorError(
            "this host must be a node of the cluster, and no Ray node runs here\n"
            f"`ray start --address {'HEAD:PORT' if address == 'auto' else address} --num-cpus 0` "
            "makes it one that takes no runs"
        )
    try:
        ray.init(address, **_QUIET)
    except Exception as error:
        raise AnchorError(_cause(address, error)) from None


def _start_local(folder: str) -> None:
    os.environ.pop("RAY_AUTH_TOKEN_PATH", None)
    os.environ["RAY_AUTH_MODE"], os.environ["RAY_AUTH_TOKEN"] = "token", secrets.token_hex(32)
    # Makes Ray listen on loopback only, on Linux too.
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    # Even with the dashboard and usage reports off, Ray would start this server, which contacts the
    # cloud providers' metadata services.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init(
            LOCAL,
            include_dashboard=False,
            object_store_memory=_STORE_BYTES,
            _temp_dir=folder,
            **_QUIET,
        )


def _reachable(address: str) -> str:
    """Check quickly whether the head node answers. Ray itself would keep trying for minutes."""
    try:
        place = urlsplit(f"//{address}")
        host, port = place.hostname, place.port or _PORT
    except ValueError:
        host = None
    if not host or place.path or "://" in address:
        raise AnchorError(
            f"--ray takes the head's HOST:PORT (usually port {_PORT}), `auto` or `local`, "
            f"not {address!r}"
        )
    try:
        socket.create_connection((host, port), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AnchorError(
            f"no Ray cluster answers at {address}: {cause}\ncheck the address with `ray status`"
        ) from None
    return address if place.port else f"{address}:{port}"


def _cause(address: str, error: BaseException) -> str:
    said = one_line(f"{error} {error.__cause__ or ''}")
    if "Version mismatch" in said:
        theirs, ours = (re.findall(r"Ray: (\S+) Python: (\S+)", said) + [("?", "?")] * 2)[:2]
        return (
            f"the cluster at {address} has Ray {theirs[0]} on Python {theirs[1]}, and this is "
            f"Ray {ours[0]} on Python {ours[1]}\ninstall anchor-tui beside the cluster's own Ray"
        )
    if "Authentication" in type(error).__name__:
        return (
            f"the cluster at {address} needs its token, in ~/.ray/auth_token or $RAY_AUTH_TOKEN\n"
            "for a cluster that has none, set RAY_AUTH_MODE=disabled"
        )
    return (
        f"cannot join the Ray cluster at {address}: {said[:300]}\nthis host must be one of its "
        "nodes; `ray start --address HEAD:PORT --num-cpus 0` makes it one that takes no runs"
    )


async def _serve(supervisor: Channel, cluster: "Cluster", path: str) -> None:
    callers: set[object] = {supervisor}

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(Channel(reader, writer)) as channel:
            callers.add(channel)
            try:
                if message := await channel.receive():
                    await cluster.put_through(channel, message[1])
            finally:
                callers.remove(channel)

    hung_up = asyncio.create_task(supervisor.receive())
    server = await asyncio.start_unix_server(answer, path, backlog=4096)
    while callers:
        supervisor.send("nodes", path, await cluster.survey())
        if hung_up.done():
            callers.discard(supervisor)
            await asyncio.sleep(_SURVEY_SECONDS if callers else 0)
        else:
            await asyncio.wait([hung_up], timeout=_SURVEY_SECONDS)
    server.close()


async def main(address: str, folder: str) -> None:
    connection = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    supervisor = Channel(*await asyncio.open_connection(sock=connection))
    try:
        join(address, folder)
        from anchor_tui.engine.cluster.placement import Cluster

        await _serve(supervisor, await Cluster.open(), os.path.join(folder, "socket"))
    except Exception as error:
        supervisor.send("failed", explain(error))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(number))
    # A socket's path is limited to about 100 bytes, and Ray's own names use 70 of them.
    own_folder = tempfile.mkdtemp(prefix="anchor-", dir="/tmp")
    try:
        asyncio.run(main(sys.argv[1], own_folder))
    finally:
        if ray := sys.modules.get("ray"):
            ray.shutdown()
        shutil.rmtree(own_folder, ignore_errors=True)
