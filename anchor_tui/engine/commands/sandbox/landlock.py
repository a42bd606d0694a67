"""Confinement by Landlock, which needs no namespace. `seccomp` restricts the network."""

import os
import stat
import struct

from anchor_tui.engine.commands.sandbox.linux import drop_privileges, syscall
from anchor_tui.engine.commands.sandbox.policy import HIDDEN, READ, WRITE, Policy

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_REFER, _TRUNCATE = 1 << 13, 1 << 14
_FIRST_RIGHTS = _REFER - 1  # all the rights that Landlock's first version knows
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2
_ASK_VERSION, _RULE_PATH_BENEATH = 1, 1


def version() -> int:
    return syscall("landlock_create_ruleset", None, 0, _ASK_VERSION)


def restrict_thread(policy: Policy) -> None:
    """Confine the calling thread and whatever it starts.

    The process's other threads are not affected.
    """
    abi = version()
    handled = _FIRST_RIGHTS | (_REFER if abi >= 2 else 0) | (_TRUNCATE if abi >= 3 else 0)
    scopes = _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS if abi >= 6 else 0
    attributes = struct.pack("3Q", handled, 0, scopes)
    ruleset = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    rights = {READ: _EXECUTE | _READ_FILE | _READ_FOLDER, WRITE: handled}
    for path, access in (policy.paths | _shared_with_host(policy)).items():
        if access != HIDDEN:
            lesser = [p for p, other in policy.paths.items() if other < access]
            _allow_except(ruleset, path, rights[access], lesser)
    drop_privileges()
    syscall("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)


def _shared_with_host(policy: Policy) -> dict[str, int]:
    """Return the host's paths of which namespaces would give a command private copies."""
    # CUDA writes to /proc to name its threads. Deny that to root, who could change kernel settings
    # there.
    has_gpu = any(path.startswith(("/dev/nvidia", "/dev/dxg")) for path in policy.paths)
    is_safe = not os.access("/proc/sys/kernel/core_pattern", os.W_OK)
    devices = dict.fromkeys(map(os.path.realpath, ("/dev/shm", "/dev/pts", "/dev/ptmx")), WRITE)
    return devices | {"/proc": WRITE if has_gpu and is_safe else READ}


def _allow_except(ruleset: int, path: str, rights: int, lesser: list[str]) -> None:
    """Allow a folder except some paths in it.

    Landlock cannot remove a right further down the tree, so this allows each sibling of those paths
    instead.
    """
    if path in lesser:
        return
    if not (lesser := [p for p in lesser if p.startswith(path.rstrip("/") + "/")]):
        _add_rule(ruleset, path, rights)
        return
    _add_rule(ruleset, path, _READ_FOLDER)
    for name in os.listdir(path) if os.access(path, os.R_OK) else ():
        _allow_except(ruleset, os.path.join(path, name), rights, lesser)


def _add_rule(ruleset: int, path: str, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        return
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISLNK(mode):
        rule = struct.pack(
            "=Qi", rights if stat.S_ISDIR(mode) else rights & _FILE_RIGHTS, descriptor
        )
        syscall("landlock_add_rule", ruleset, _RULE_PATH_BENEATH, rule, 0)
    os.close(descriptor)
