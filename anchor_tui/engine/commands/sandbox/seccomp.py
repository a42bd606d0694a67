"""A seccomp filter that hands a command's network calls to a supervisor, and its two ioctls."""

import ctypes
import errno
import struct

from anchor_tui.engine.commands.sandbox.linux import (
    Instruction,
    PacketFilter,
    for_this_machine,
    number_of,
    syscall,
)

HANDED_OVER = ("connect", "bind", "listen", "sendmsg", "sendmmsg")  # and `sendto` an address
# io_uring makes network calls that no filter sees. Keyrings may hold Kerberos tickets.
_ABSENT = ("io_uring_setup", "keyctl", "add_key", "request_key")
_FAMILIES = (1, 2, 10, 16)  # unix, IPv4, IPv6 and netlink
_SCTP = 132  # It can connect through `setsockopt`.

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16  # offsets in `struct seccomp_data`
_ALLOW, _HAND_OVER, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_X32_CALLS = 0x40000000
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x40082102
_CONTINUE = 1


def install_filter() -> int:
    """Filter this thread and what it starts. Returns the descriptor at which calls arrive."""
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


class Call:
    """The next call that was handed over. Its thread waits until it is answered."""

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
        """Raise if the thread has died, since its id may now be another's."""
        syscall("ioctl", self._listener, _IS_VALID, struct.pack("Q", self._id))

    def answer(self, error: int | None) -> None:
        """End the call with this error, or 0 for success. With None, the kernel carries it out."""
        response = struct.pack("QqiI", self._id, 0, -(error or 0), _CONTINUE * (error is None))
        try:
            syscall("ioctl", self._listener, _SEND, response)
        except FileNotFoundError:
            return  # The thread has died.
