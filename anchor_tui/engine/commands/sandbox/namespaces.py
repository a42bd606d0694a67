"""Confinement by Linux namespaces: a root with only the policy's paths, and its own network."""

import _socket
import errno
import os
import struct

from anchor_tui.engine.commands.sandbox.linux import PacketFilter, drop_privileges, syscall
from anchor_tui.engine.commands.sandbox.policy import HIDDEN, REFUSED_PORT, WRITE, Policy, report

_NEW_MOUNTS, _NEW_IPC, _NEW_USER, _NEW_PIDS, _NEW_NETWORK = (1 << n for n in (17, 27, 28, 29, 30))
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _REMOUNT = 1, 2, 4, 8, 32
_BIND, _RECURSIVE, _UNBINDABLE, _PRIVATE = (1 << n for n in (12, 14, 17, 18))
_DETACH = 2
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SO_ATTACH_FILTER, _IP_HEADER = 26, 20
_KEYCTL_JOIN_SESSION_KEYRING = 1

_PRIVATE_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm", "/dev/pts", "/proc")
# Root can write these without any capability, and they affect the whole machine.
_KERNEL_CONTROLS = ("/proc/sys", "/proc/sysrq-trigger", "/proc/irq", "/proc/bus", "/proc/fs")
_DEVICE_LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "fd/0",
    "/dev/stdout": "fd/1",
    "/dev/stderr": "fd/2",
    "/dev/ptmx": "pts/ptmx",
}


def fork_confined(policy: Policy) -> int | None:
    """Fork into new namespaces.

    Return None in the child, and the child's wait status in the parent.

    The child is process 1 of the sandbox, so everything that it starts ends with it.
    """
    relay = None
    if policy.ports and not policy.network:
        from anchor_tui.engine.commands.sandbox.relay import Relay

        relay = Relay()
    user, group = os.geteuid(), os.getegid()
    syscall("unshare", _NEW_USER | _NEW_PIDS | _NEW_IPC | (0 if policy.network else _NEW_NETWORK))
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"{user} {user} 1")
    _write("/proc/self/gid_map", f"{group} {group} 1")
    if not policy.network:
        _start_loopback()
    if relay:
        relay.forward(policy.ports)
    resets = None if policy.network else _watch_for_resets()
    if child := os.fork():
        status = os.waitpid(child, 0)[1]
        for port in _ports_that_refused(resets) if resets else ():
            report(REFUSED_PORT, port)
        return status
    syscall("unshare", _NEW_MOUNTS)
    _enter_new_root(policy)
    _leave_keyring()
    drop_privileges()
    return None


def _start_loopback() -> None:
    control = _socket.socket()
    syscall("ioctl", control.fileno(), _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    control.close()


def _watch_for_resets() -> _socket.socket:
    """Capture the packets that refuse a connection, to learn the port. Few programs print it."""
    resets = _socket.socket(_socket.AF_INET, _socket.SOCK_RAW, _socket.IPPROTO_TCP)
    # Load the TCP flags; keep the headers if the reset flag is set, and else nothing.
    rows = [(0x30, 0, 0, _IP_HEADER + 13), (0x45, 0, 1, 4), (0x06, 0, 0, 40), (0x06, 0, 0, 0)]
    program = PacketFilter(rows)
    resets.setsockopt(_socket.SOL_SOCKET, _SO_ATTACH_FILTER, program.header)
    resets.setblocking(False)
    return resets


def _ports_that_refused(resets: _socket.socket) -> set[int]:
    ports: set[int] = set()
    while True:
        try:
            port, sequence = struct.unpack_from("!H2xI", resets.recv(40), _IP_HEADER)
        except BlockingIOError:
            return ports
        if sequence == 0:  # Any other reset ends a connection that had been accepted.
            ports.add(port)


def _enter_new_root(policy: Policy) -> None:
    root = f"{policy.temp}/root"
    syscall("mount", None, "/", None, _RECURSIVE | _PRIVATE, None)
    _mount_new("tmpfs", root, "mode=755")
    syscall("mount", None, root, None, _UNBINDABLE, None)
    paths = {
        path: access
        for path, access in policy.paths.items()
        if access != HIDDEN or policy.access_to(os.path.dirname(path)) != HIDDEN
    }
    # Folders that exist only as parents of an allowed path under /tmp must not be writable.
    for path in list(paths):
        if path.startswith("/tmp/") and policy.access_to("/tmp") == HIDDEN:
            paths.setdefault("/".join(path.split("/")[:3]), HIDDEN)
    # Sorted, so that a folder is mounted before its contents.
    for path in sorted({*paths, *_PRIVATE_FOLDERS}):
        if path not in paths:
            _mount_private(path, root, policy)
        elif paths[path] != HIDDEN:
            _bind(path, root + path)
        elif os.path.isdir(path):
            _mount_new("tmpfs", root + path, "mode=755")
        else:
            _bind(os.devnull, root + path)
    for link, target in (policy.links | _DEVICE_LINKS).items():
        if not os.path.lexists(root + link):
            os.makedirs(os.path.dirname(root + link), exist_ok=True)
            os.symlink(target, root + link)
    os.chdir(root)
    syscall("pivot_root", ".", ".")
    syscall("umount2", ".", _DETACH)
    for point in _mount_points():
        is_private = point in _PRIVATE_FOLDERS and point not in paths
        if not is_private and policy.access_to(point) != WRITE:
            _make_read_only(point)


def _mount_private(path: str, root: str, policy: Policy) -> None:
    if path == "/proc":
        _mount_new("proc", root + path, "", _NO_DEVICES | _NO_EXEC)
        for control in _KERNEL_CONTROLS:
            if os.path.exists(root + control):
                _bind(root + control, root + control)
    elif path == "/dev/pts":
        _mount_new("devpts", root + path, "newinstance,ptmxmode=0666")
    elif path == "/dev/shm":
        _mount_new("tmpfs", root + path, f"mode=1777,size={policy.memory}")
    else:
        _bind(f"{policy.temp}/tmp", root + path)


def _mount_new(kind: str, point: str, options: str, flags: int = 0) -> None:
    os.makedirs(point, exist_ok=True)
    syscall("mount", kind, point, kind, _NO_SUID | flags, options)


def _bind(source: str, point: str) -> None:
    if os.path.islink(source) or os.path.islink(point):
        raise OSError(f"{source} has become a link")
    if os.path.isdir(source):
        os.makedirs(point, exist_ok=True)
    elif not os.path.exists(point):
        os.makedirs(os.path.dirname(point), exist_ok=True)
        _write(point, "")
    syscall("mount", source, point, None, _BIND | _RECURSIVE, None)


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        points = [os.fsdecode(row.split(b" ")[4]) for row in table]
    for character in " \t\n\\":  # The kernel escapes these characters in octal.
        points = [point.replace(f"\\{ord(character):03o}", character) for point in points]
    return points


def _make_read_only(point: str) -> None:
    try:
        # A mount inherited from outside must keep these flags, or the remount fails.
        kept = os.statvfs(point).f_flag & (_NO_SUID | _NO_DEVICES | _NO_EXEC)
        syscall("mount", None, point, None, _REMOUNT | _BIND | _READ_ONLY | kept, None)
    except OSError as error:
        # Safe to skip: the command cannot reach a mount that we cannot, or one that another mount
        # covers.
        if error.errno not in (errno.EACCES, errno.ENOENT, errno.EINVAL):
            raise


def _leave_keyring() -> None:
    """Join a new, empty session keyring. The user's may hold Kerberos tickets."""
    try:
        syscall("keyctl", _KEYCTL_JOIN_SESSION_KEYRING, None)
    except OSError as error:
        # Keyrings are unavailable, to the command as well.
        if error.errno not in (errno.ENOSYS, errno.EPERM):
            raise


def _write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(text.encode())
