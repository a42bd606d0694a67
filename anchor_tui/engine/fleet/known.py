"""What is remembered of an endpoint between commands, for all of the user's projects."""

import contextlib
import hashlib
import os
import time
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import msgspec

from anchor_tui.engine.config import Agent
from anchor_tui.engine.errors import AnchorError
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.fleet.families import Family, family_of
from anchor_tui.engine.fleet.readings import Known, Switch
from anchor_tui.engine.fleet.registry import Endpoint, Member
from anchor_tui.engine.locks import locked
from anchor_tui.engine.project import user_dir

THIS_HOST = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_LESSON_SECONDS = 86_400  # The server may since have been started with other flags.


def recall(endpoint: Endpoint) -> Known:
    try:
        known = msgspec.json.decode(read_bytes(_file(endpoint)), type=Known)
    except (OSError, AnchorError, msgspec.DecodeError):
        return Known()
    if known.learned_at and abs(time.time() - known.learned_at) > _LESSON_SECONDS:
        return replace(known, learned_at=0, tools=None, left_out=(), most_output=None)
    return known


def remember(endpoint: Endpoint, **facts: Any) -> Known:
    """Save these fields of `Known`, if they are news and the disk allows. Return the whole."""
    known = recall(endpoint)
    if (changed := replace(known, **facts)) != known:
        with contextlib.suppress(OSError, AnchorError):
            _save(endpoint, facts)
    return changed


def learn(endpoint: Endpoint, **lessons: Any) -> None:
    """Remember what a request has shown, for a day."""
    if replace(known := recall(endpoint), **lessons) != known:
        remember(endpoint, **lessons, learned_at=time.time())


def set_switch(endpoint: Endpoint, switch: Switch) -> None:
    _save(endpoint, {"switch": switch, "down_since": None})


def context_of(endpoint: Endpoint) -> int | None:
    """Return the served context, unless the registry states a smaller one."""
    sizes = (endpoint.quirks.max_context, recall(endpoint).served.context)
    return min(filter(None, sizes), default=None)


def served_family(endpoint: Endpoint) -> Family | None:
    """Recognise the model by the registry's name for it, or else by the server's."""
    return family_of(endpoint.model) or family_of(recall(endpoint).served.source or "")


def state_folder(member: Member) -> str:
    if isinstance(member, Agent):
        return state_path(os.uname().nodename.lower(), member.name, *member.command)
    url = urlsplit(member.base_url)
    # Include the host's name: hosts that share a home folder each have their own loopback.
    host = os.uname().nodename.lower() if url.hostname in THIS_HOST else url.hostname
    port = url.port or (443 if url.scheme == "https" else 80)
    return state_path(f"{host}:{port}{url.path}", member.model)


def state_path(*key: str) -> str:
    name = hashlib.sha256(ascii(key).encode()).hexdigest()[:24]
    return os.path.join(user_dir("STATE", ".local/state"), "slots", name)


def _save(endpoint: Endpoint, facts: dict[str, Any]) -> None:
    with locked(f"{_file(endpoint)}.lock"):
        replace_file(_file(endpoint), msgspec.json.encode(replace(recall(endpoint), **facts)))


def _file(endpoint: Endpoint) -> str:
    return f"{state_folder(endpoint)}.json"
