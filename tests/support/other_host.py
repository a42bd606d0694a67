"""Runs a command as another Linux host would: `other_host.py RESTRICTION... -- COMMAND...`.

`no-namespaces` is Ubuntu 24.04, `docker` also forbids taking a process's descriptors, `no-landlock`
is an old kernel, and `uid=N` makes root an ordinary user. `own-network` is a new network with
nothing in it but one server, whose address is not a loopback one.
"""

import ctypes
import errno
import fcntl
import os
import socket
import struct
import sys
from pathlib import Path

from anchor_tui.engine.commands.sandbox.linux import PacketFilter, number_of, syscall

FORBIDDEN = {
    "no-namespaces": ["unshare"],
    "docker": ["unshare", "pidfd_getfd"],
    "no-landlock": ["landlock_create_ruleset"],
}
NEW_MOUNTS, BIND, RECURSIVE, PRIVATE = 1 << 17, 1 << 12, 1 << 14, 1 << 18
GROUP = 61000  # of every ordinary user
OWN_ADDRESS, OWN_PORT = "192.0.2.1", 8000


def forbid(calls):
    rows = [(0x20, 0, 0, 0)]
    for call in calls:
        rows += [(0x15, 0, 1, number_of(call)), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    rows.append((0x06, 0, 0, 0x7FFF0000))
    program = PacketFilter(rows)
    ctypes.CDLL(None).prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0)))  # no new privileges
    syscall("seccomp", 1, 0, program.header)


def become(uid):
    """Python and the project may lie in root's home. In a private view, open a way to them."""
    syscall("unshare", NEW_MOUNTS)
    syscall("mount", None, "/", None, RECURSIVE | PRIVATE, None)
    needed = sorted(
        {Path(p).resolve() for p in (sys.base_prefix, sys.prefix, __file__ + "/../../..")}
    )
    opened = {path: os.open(path, os.O_PATH) for path in needed}
    os.umask(0o022)
    for path, descriptor in opened.items():
        for folder in reversed(path.parents):
            if folder.exists() and not folder.stat().st_mode & 0o001:
                syscall("mount", "tmpfs", str(folder), "tmpfs", 0, "mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            syscall("mount", f"/proc/self/fd/{descriptor}", str(path), None, BIND | RECURSIVE, None)
    os.setgroups([GROUP])
    os.setgid(uid)
    os.setuid(uid)


def serve_on_own_network():
    syscall("unshare", 1 << 30)
    with socket.socket() as control:
        fcntl.ioctl(control, 0x8914, struct.pack("16sH22x", b"lo", 1))  # up
        address = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton(OWN_ADDRESS))
        fcntl.ioctl(control, 0x8916, address)
    os.set_inheritable(socket.create_server((OWN_ADDRESS, OWN_PORT)).detach(), True)


if __name__ == "__main__":
    end = sys.argv.index("--")
    for restriction in sys.argv[1:end]:
        if restriction.startswith("uid="):
            become(int(restriction[4:]))
        elif restriction == "own-network":
            serve_on_own_network()
        else:
            forbid(FORBIDDEN[restriction])
    os.execvp(sys.argv[end + 1], sys.argv[end + 1 :])
