"""The Linux system calls that Python does not wrap."""

import ctypes
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

# Each call's number on x86-64, then on arm64.
_NUMBERS = {
    "add_key": (248, 217),
    "bind": (49, 200),
    "capset": (126, 91),
    "connect": (42, 203),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "keyctl": (250, 219),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "listen": (50, 201),
    "mount": (165, 40),
    "pidfd_getfd": (438, 438),
    "pidfd_open": (434, 434),
    "pivot_root": (155, 41),
    "request_key": (249, 218),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "socket": (41, 198),
    "umount2": (166, 39),
    "unshare": (272, 97),
}
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 4, 36, 38
_CAPABILITY_VERSION_3 = 0x20080522


Instruction = tuple[int, int, int, int]  # the operation, two jumps, and its value


class PacketFilter:
    """A classic BPF program. `header` points into this object, so keep it until that is used."""

    def __init__(self, program: list[Instruction]) -> None:
        self._code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in program))
        self.header = struct.pack("HP", len(program), ctypes.addressof(self._code))


def for_this_machine(on_x86_64: int, on_arm64: int) -> int:
    if (machine := os.uname().machine) not in ("x86_64", "aarch64"):
        raise OSError(f"{machine} processors are not supported")
    return on_x86_64 if machine == "x86_64" else on_arm64


def number_of(name: str) -> int:
    return for_this_machine(*_NUMBERS[name])


def syscall(name: str, *arguments: "int | str | bytes | ctypes.Array[ctypes.c_char] | None") -> int:
    """Make a system call.

    On failure raise OSError, with the call and its paths as the file name.
    """
    given = (
        ctypes.c_long(a) if isinstance(a, int) else os.fsencode(a) if isinstance(a, str) else a
        for a in (number_of(name), *arguments)
    )
    if (result := int(_libc.syscall(*given))) < 0:
        code, paths = ctypes.get_errno(), (a for a in arguments if isinstance(a, str))
        raise OSError(code, os.strerror(code), " ".join([name, *paths]))
    return result


def adopt_orphans() -> None:
    """Become the parent of orphaned descendants, whichever session they have moved to."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def drop_privileges() -> None:
    """Drop all capabilities for good, and stop this thread's children from tracing us."""
    _prctl(_PR_SET_DUMPABLE, 0)
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    syscall("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def _prctl(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), "prctl")
