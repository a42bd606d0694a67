"""Joining a Ray cluster, or starting one on this host. Ray reads its variables when imported."""

import os
import re
import secrets
import socket
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.text import one_line

LOCAL = "local"
_PORT = 6379
_CONNECT_SECONDS = 5
_STORE_BYTES = 256 << 20  # only parts of bundles pass through it
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": "ERROR"}


def join(address: str, folder: str) -> None:
    """`folder` is for a local cluster's own files."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    if address == LOCAL:
        _start_local(folder)
        return
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    if address != "auto":
        address = _reachable(address)
    import ray
    from ray._private.services import find_node_ids

    # Ray itself would wait for one for a minute.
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
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on Linux too, listens on loopback only
    import ray

    # Even with the dashboard and usage reports off, this server would start, and would ask the
    # cloud providers' metadata services where it is.
    with mock.patch("ray._private.node.Node.start_api_server"):
        ray.init(
            LOCAL,
            include_dashboard=False,
            object_store_memory=_STORE_BYTES,
            _temp_dir=folder,
            **_QUIET,
        )


def _reachable(address: str) -> str:
    """Ray itself would try for minutes."""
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
