"""Enforce an endpoint's `slots` limit across all of the user's processes and projects.

Slot `n` is the OS lock on the file `n` in the endpoint's folder. Its holder also locks `n.holder`,
which identifies it. Code that only displays slots tests that second lock, so it never makes a free
slot seem taken.
"""

import asyncio
import contextlib
import json
import os
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from anchor_tui.engine.errors import UnreadableFile
from anchor_tui.engine.files import read_bytes, replace_file
from anchor_tui.engine.fleet.known import recall, state_folder, state_path
from anchor_tui.engine.fleet.readings import Switch
from anchor_tui.engine.fleet.registry import Endpoint, Member
from anchor_tui.engine.locks import LockBusy, is_locked, locked
from anchor_tui.engine.processes import is_suspended

_POLL_SECONDS = 0.02


class Slot(NamedTuple):
    position: int  # of its member, among those asked for
    held: contextlib.ExitStack


class Slots(Protocol):
    """Where a run gets its slots: on this host or, from a cluster's node, on the operator's."""

    async def take(self, members: Sequence[Member], patience: float) -> Slot | None:
        """Take a slot of the first member that has one free.

        Return None after `patience` seconds.
        """

    async def has_free(self, members: Sequence[Member]) -> bool: ...

    async def switches(self, endpoints: Sequence[Endpoint]) -> list[Switch]: ...


@dataclass(frozen=True)
class Holder:
    """Who holds a slot.

    `run` is a run's id or, outside a run, a command's name. `project` is its root.
    """

    run: str
    project: str
    pid: int = field(default_factory=os.getpid)
    suspended: bool = False  # as `holders` found it

    async def take(self, members: Sequence[Member], patience: float) -> Slot | None:
        deadline = time.monotonic() + patience
        while True:
            for position, member in enumerate(members):
                if held := try_slot(member, self):
                    return Slot(position, held)
            if time.monotonic() >= deadline:
                return None
            await asyncio.sleep(_POLL_SECONDS * random.uniform(0.5, 1.5))

    async def has_free(self, members: Sequence[Member]) -> bool:
        return any(len(holders(member)) < member.slots for member in members)

    async def switches(self, endpoints: Sequence[Endpoint]) -> list[Switch]:
        return [recall(endpoint).switch for endpoint in endpoints]


def try_slot(member: Member, holder: Holder) -> contextlib.ExitStack | None:
    """Take a free slot, or return None.

    It is held until the result's `with` block ends or the process dies.
    """
    folder = state_folder(member)
    for number in range(member.slots):
        path = os.path.join(folder, str(number))
        with contextlib.suppress(LockBusy), contextlib.ExitStack() as held:
            held.enter_context(locked(path, wait=0))
            record = {"run": holder.run, "project": holder.project, "pid": holder.pid}
            replace_file(f"{path}.next", json.dumps(record).encode(), 0o600)
            held.enter_context(locked(f"{path}.next"))
            os.replace(f"{path}.next", f"{path}.holder")
            return held.pop_all()
    return None


def holders(member: Member) -> list[Holder]:
    """Return who holds the endpoint's slots now."""
    folder, found = state_folder(member), []
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if name.endswith(".holder") and is_locked(path := os.path.join(folder, name)):
            record = json.loads(read_bytes(path))
            found.append(Holder(**record, suspended=is_suspended(record["pid"])))
    return found


def round_robin(tier: Sequence[Endpoint]) -> list[Endpoint]:
    """Return the tier, rotated one endpoint further than at the last call by any process."""
    if len(tier) < 2:
        return list(tier)
    path = f"{state_path(*map(state_folder, tier))}.turn"
    with locked(f"{path}.lock"):
        try:
            turn = int(read_bytes(path)) % len(tier)
        except (FileNotFoundError, UnreadableFile, ValueError):
            turn = 0
        replace_file(path, b"%d" % (turn + 1))
    return [*tier[turn:], *tier[:turn]]
