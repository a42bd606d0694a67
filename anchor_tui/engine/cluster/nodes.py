"""A cluster's nodes, the resources that a run asks for, and which nodes can take it."""

import contextlib
import functools
import hashlib
import os
import shutil
from collections.abc import Sequence
from typing import NamedTuple

from anchor_tui import __version__, engine
from anchor_tui.engine.text import count

GB = 10**9


SILENT = "has not answered yet"


class Resources(NamedTuple):
    resources: dict[str, float]  # by Ray's names, and memory in bytes
    local_only: str = ""  # something that the run needs and only the operator's host can reach


class Node(NamedTuple):
    id: str
    name: str
    address: str
    resources: dict[str, float]  # by Ray's names
    fault: str = ""  # why the node can take no run at all
    is_this_host: bool = False
    runs: int = 0  # ours


@functools.cache
def introduce() -> dict[str, str]:
    """Describe this host. The format must stay readable by every version."""
    return {"build": _build(), "host": _host(), "git": shutil.which("git") or ""}


def _build() -> str:
    """Return a digest of the source.

    Runs are sent pickled, so the same version number is not enough.
    """
    digest = hashlib.sha256()
    for folder, _, names in sorted(os.walk(engine.__path__[0])):
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(folder, name), "rb") as file:
                digest.update(file.read())
    return f"{__version__} ({digest.hexdigest()[:7]})"


def _host() -> str:
    """Return an id that is equal only for processes that share 127.0.0.1.

    A container, or another host with the same name, gets a different id.
    """
    marks = [os.uname().nodename]
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        marks += [boot.read().strip(), os.readlink("/proc/self/ns/net")]
    return " ".join(marks)


def judged(node: Node, theirs: dict[str, str]) -> Node:
    ours, fault = introduce(), ""
    if theirs["build"] != ours["build"]:
        remedy = "install the same on both, then restart `up`"
        fault = f"has anchor-tui {theirs['build']}, not {ours['build']}; {remedy}"
    elif not theirs["git"]:
        fault = "has no git on its PATH"
    return node._replace(fault=fault, is_this_host=theirs["host"] == ours["host"])


def objection(node: Node, needed: Resources) -> str:
    """Return why the node cannot take such a run, worded to follow the node's name."""
    if node.fault:
        return node.fault
    for name, wanted in needed.resources.items():
        if (has := node.resources.get(name, 0)) < wanted:
            scale, unit = (GB, "GB of memory") if name == "memory" else (1, name)
            return f"offers {has / scale:.4g} {unit}, and a run asks for {wanted / scale:g}"
    return (
        f"cannot reach {needed.local_only}" if needed.local_only and not node.is_this_host else ""
    )


def why_nowhere(nodes: Sequence[Node], needed: Resources) -> str:
    """Return why no node can take such a run, or "" if one can."""
    # List a head node without CPUs last, since that is normal.
    ranked = sorted(nodes, key=lambda node: "CPU" not in node.resources)
    causes = [f"{node.name} {cause}" for node in ranked if (cause := objection(node, needed))]
    if len(causes) < len(nodes):
        return ""
    more = f" (and {len(causes) - 1} more)" if causes[1:] else ""
    return f"no node can take a run: {''.join(causes[:1]) or 'none is alive'}{more}"


class NodeState(NamedTuple):
    name: str
    address: str
    cpus: float
    gpus: float
    runs: int  # this supervisor's
    objection: str  # why it takes no runs, worded to follow its name

    @property
    def in_words(self) -> str:
        offer = f"{self.cpus:g} CPU" + (f", {self.gpus:g} GPU" if self.gpus else "")
        use = f"has {count(self.runs, 'run')} on {offer}"
        return f"{self.name} {self.objection or use}"
