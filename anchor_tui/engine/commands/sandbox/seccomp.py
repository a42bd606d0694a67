"""Restrict the network under Landlock: a seccomp filter, and the guard that answers it."""

import _socket
import _thread
import ctypes
import errno
import os
import struct

from anchor_tui.engine.commands.sandbox.linux import (
    Instruction,
    PacketFilter,
    for_this_machine,
    number_of,
    syscall,
)
from anchor_tui.engine.commands.sandbox.policy import (
    PORT_CLASH,
    REFUSED_PORT,
    WRITE,
    Policy,
    report,
)

HANDED_OVER = ("connect", "bind", "listen", "sendmsg", "sendmmsg")  # and `sendto` an address
# Always refused: io_uring makes network calls that no filter sees, and keyrings may hold Kerberos
# tickets.
_ABSENT = ("io_uring_setup", "keyctl", "add_key", "request_key")
_FAMILIES = (1, 2, 10, 16)  # unix, IPv4, IPv6 and netlink
_SCTP = 132  # refused, because it can connect through `setsockopt`

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in `struct seccomp_data`
_ALLOW, _HAND_OVER, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_X32_CALLS = 0x40000000
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x40082102
_CONTINUE = 1


_INTERNET = (_socket.AF_INET, _socket.AF_INET6)
_LONGEST_ADDRESS, _MESSAGE_HEADER_BYTES, _MOST_MESSAGES = 128, 64, 1024
_LISTENING = "0A"
_MOST_CLAIMS = 128


def install_filter() -> int:
    """Install the filter on this thread and its children.

    Return the descriptor that receives their calls.
    """
    program = PacketFilter(_program())
    try:
        # With this flag, a signal does not restart a call that the supervisor is making.
        return syscall("seccomp", _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program.header)
    except OSError:  # before Linux 5.19
        return syscall("seccomp", _SET_MODE_FILTER, _NEW_LISTENER, program.header)


def _program() -> list[Instruction]:
    def load(offset: int) -> list[Instruction]:
        return [(_LOAD, 0, 0, offset)]

    def end(verdict: int) -> list[Instruction]:
        return [(_RETURN, 0, 0, verdict)]

    def when(value: int, then: list[Instruction], test: int = _IF_EQUAL) -> list[Instruction]:
        return [(test, 0, len(then), value), *then]

    def unless(value: int, then: list[Instruction]) -> list[Instruction]:
        return [(_IF_EQUAL, len(then), 0, value), *then]

    absent, unsupported = end(_FAIL | errno.ENOSYS), end(_FAIL | errno.EAFNOSUPPORT)
    on_sendto = []
    for half_of_address in (_ARGUMENTS + 4 * 8, _ARGUMENTS + 4 * 8 + 4):
        on_sendto += load(half_of_address) + unless(0, end(_HAND_OVER))
    on_socket = load(_ARGUMENTS + 2 * 8) + when(_SCTP, unsupported) + load(_ARGUMENTS)
    for family in _FAMILIES:
        on_socket += when(family, end(_ALLOW))
    program = load(_ARCHITECTURE) + unless(for_this_machine(0xC000003E, 0xC00000B7), absent)
    program += load(_NUMBER) + when(_X32_CALLS, absent, _IF_AT_LEAST)
    for name in HANDED_OVER:
        program += when(number_of(name), end(_HAND_OVER))
    for name in _ABSENT:
        program += when(number_of(name), absent)
    program += when(number_of("sendto"), on_sendto + end(_ALLOW))
    program += when(number_of("socket"), on_socket + unsupported)
    return program + end(_ALLOW)


class SystemCall:
    """A system call that the filter passed to us. Its thread is blocked until we answer."""

    def __init__(self, listener: int) -> None:
        self._listener, received = listener, ctypes.create_string_buffer(80)
        syscall("ioctl", listener, _RECEIVE, received)
        self._id, self.thread, self.number, *self.arguments = struct.unpack("QI4xi12x6Q", received)

    def read(self, address: int, size: int) -> bytes:
        with open(f"/proc/{self.thread}/mem", "rb", buffering=0) as memory:
            self.require_waiting()
            memory.seek(address)
            return memory.read(size)

    def require_waiting(self) -> None:
        """Raise if the calling thread has died, since its id may have been reused."""
        syscall("ioctl", self._listener, _IS_VALID, struct.pack("Q", self._id))

    def answer(self, error: int | None) -> None:
        """End the call with this error number, or 0 for success.

        With None, the kernel carries it out.
        """
        response = struct.pack(
            "QqiI", self._id, 0, -(error or 0), _CONTINUE if error is None else 0
        )
        try:
            syscall("ioctl", self._listener, _SEND, response)
        except FileNotFoundError:
            return  # The thread has died.


class Guard:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._names = {number_of(name): name for name in (*HANDED_OVER, "sendto")}
        # The path in /proc of each socket that the command has used, by inode.
        self._own: dict[str, str] = {}
        self._servers: dict[tuple[str, int], list[str]] = {}  # inodes, by protocol and port
        self._claims: dict[int, _socket.socket] = {}

    def serve(self, listener: int) -> None:
        while True:
            try:
                call = SystemCall(listener)
            except (FileNotFoundError, InterruptedError):  # Its thread has died.
                continue
            if self._names[call.number] == "connect":  # It may block.
                _thread.start_new_thread(self._answer, (call,))
            else:
                self._answer(call)

    def _answer(self, call: SystemCall) -> None:
        error: int | None = errno.EACCES
        try:
            error = self._decide(call)
        except OSError as refusal:
            error = refusal.errno or error
        except (ValueError, OverflowError, struct.error):  # It passed a bad pointer.
            error = errno.EFAULT
        finally:
            call.answer(error)

    def _decide(self, call: SystemCall) -> int | None:
        """Allow the call, or raise OSError to refuse it."""
        name, place = self._names[call.number], f"/proc/{call.thread}/fd/{call.arguments[0]}"
        self._own[_inode_at(place)] = place
        for address in _addresses(name, call):
            family = int.from_bytes(address[:2], "little")
            if name == "bind":
                if family in _INTERNET:
                    self._claim_port(int.from_bytes(address[2:4], "big"))
            elif family == _socket.AF_UNIX and address[2:3] != b"\0":
                if self._reach_socket_file(name, call, address):
                    return 0
            else:
                self._admit(place, family, address)
                if name == "connect" and _connect_for(call, address):
                    return 0
        return None

    def _reach_socket_file(self, name: str, call: SystemCall, address: bytes) -> bool:
        """Connect to a unix socket for the command, and return whether we did.

        The file is opened before it is checked, so that the command cannot swap it.
        """
        path = os.fsdecode(address[2:].partition(b"\0")[0])
        path = path.replace("/proc/self/", f"/proc/{call.thread}/", 1)
        descriptor = os.open(os.path.join(f"/proc/{call.thread}/cwd", path), os.O_PATH)
        try:
            real = os.readlink(opened := f"/proc/self/fd/{descriptor}")
            if real not in self._policy.sockets and self._policy.access_to(real) != WRITE:
                raise OSError(errno.EACCES, real)
            return name == "connect" and _connect_for(call, address[:2] + opened.encode())
        finally:
            os.close(descriptor)

    def _admit(self, place: str, family: int, address: bytes) -> None:
        if family == _socket.AF_UNIX:
            name = os.fsdecode(address[2:].replace(b"\0", b"@"))
            if not any(row[7:] == name.split() and row[6] in self._own for row in _table("unix")):
                raise OSError(errno.ECONNREFUSED, name)
            return
        protocol = os.getxattr(place, "system.sockprotoname")[:3].decode().lower()
        # An IPv4 socket reads an address of no family as IPv4, unless that is to disconnect.
        is_internet = family in _INTERNET or (protocol == "udp" and any(address[2:8]))
        if self._policy.network or not is_internet:
            return
        if not _is_loopback(address[8:24] if family == _socket.AF_INET6 else address[4:8]):
            raise OSError(errno.ENETUNREACH, "the network")
        port = int.from_bytes(address[2:4], "big")
        if port not in self._policy.ports:
            self._admit_port("udp" if protocol == "udp" else "tcp", port)

    def _admit_port(self, protocol: str, port: int) -> None:
        known = self._servers.get((protocol, port))
        if known and all(_inode_at(self._own[inode]) == inode for inode in known):
            return
        rows = (row for table in (protocol, f"{protocol}6") for row in _table(table))
        holders = [row[9] for row in rows if row[1].endswith(f":{port:04X}")]
        if any(inode not in self._own for inode in holders):
            report(REFUSED_PORT, port)
            raise OSError(errno.ECONNREFUSED, "another's server")
        if not holders and protocol == "tcp":  # Docker can forward a port without listening on it.
            raise OSError(errno.ECONNREFUSED, "no server")
        self._servers[protocol, port] = holders

    def _claim_port(self, port: int) -> None:
        """Detect two confined commands that want one port.

        Each binds a unix socket named after the port. If that is taken, both report the clash.
        """
        if not port or port in self._claims or len(self._claims) == _MOST_CLAIMS:
            return
        claim = self._claims[port] = _socket.socket(_socket.AF_UNIX, _socket.SOCK_DGRAM)
        try:
            claim.bind(name := f"\0anchor-tui-port-{port}")
            _thread.start_new_thread(_report_rival, (claim, port))
            # One command may have won the claim and ended, while another won the port.
            if port in listening_ports():
                report(PORT_CLASH, port)
        except OSError:
            report(PORT_CLASH, port)
            try:
                claim.sendto(b"!", _socket.MSG_DONTWAIT, name)
            except OSError:
                return  # The other command has ended, or has been told already.


def _addresses(name: str, call: SystemCall) -> list[bytes]:
    """Return every address that a call names."""
    _, second, third, _, fifth, sixth = call.arguments
    if name in ("connect", "bind"):
        places = [(second, third)]
    elif name == "sendto":
        places = [(fifth, sixth)]
    else:
        count = {"listen": 0, "sendmsg": 1}.get(name, min(third & 0xFFFFFFFF, _MOST_MESSAGES))
        headers = (call.read(second + n * _MESSAGE_HEADER_BYTES, 12) for n in range(count))
        places = [struct.unpack("=QI", header) for header in headers]
    return [call.read(at, min(size & 0xFFFFFFFF, _LONGEST_ADDRESS)) for at, size in places if at]


def _connect_for(call: SystemCall, address: bytes) -> bool:
    """Connect the command's socket ourselves, so that it cannot change the address after our check.

    Return False where the system forbids that, as Docker does.
    """
    with open(f"/proc/{call.thread}/status", "rb") as status:
        pid = int(status.read().split(b"\nTgid:")[1].split()[0])
    process = syscall("pidfd_open", pid, 0)  # conda's Python lacks `os.pidfd_open`
    try:
        call.require_waiting()
        descriptor = syscall("pidfd_getfd", process, call.arguments[0], 0)
    except PermissionError:
        return False
    finally:
        os.close(process)
    try:
        syscall("connect", descriptor, address, len(address))
    finally:
        os.close(descriptor)
    return True


def listening_ports() -> set[int]:
    return {int(row[1][-4:], 16) for row in _table("tcp") + _table("tcp6")}


def _is_loopback(host: bytes) -> bool:
    host = host.removeprefix(bytes(10) + b"\xff\xff")  # IPv4 written as IPv6
    return not any(host) or host == bytes(15) + b"\1" or (len(host) == 4 and host[0] == 127)


def _table(name: str) -> list[list[str]]:
    """Return the sockets in a table of /proc/net.

    For TCP, only the listening ones, which come first.
    """
    rows = []
    if os.path.exists(path := f"/proc/net/{name}"):
        with open(path, "rb") as table:
            next(table)
            for line in table:
                row = os.fsdecode(line).split()
                if name.startswith("tcp") and row[3] != _LISTENING:
                    break
                rows.append(row)
    return rows


def _inode_at(place: str) -> str:
    try:
        return os.readlink(place).removeprefix("socket:[").removesuffix("]")
    except OSError:
        return ""


def _report_rival(claim: _socket.socket, port: int) -> None:
    claim.recv(1)
    report(PORT_CLASH, port)
