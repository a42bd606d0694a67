"""A program that stands between a run and its check, and ends all that the check started.

Its arguments are the command, and a file to touch afterwards. Its standard input is a pipe that
only the run holds, so it closes on a timeout, a cancel and a `kill -9` alike. It starts for every
check, and so imports next to nothing.
"""

import _thread
import os
import sys

_SIGKILL, _SIGPIPE, _SIGXFSZ = 9, 13, 25
_PR_SET_CHILD_SUBREAPER = 36


def main(command: str, sign_of_life: str) -> int:
    if sys.platform == "linux":
        import ctypes

        # Orphans become our children instead of init's, whichever session they move to.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    shell = os.posix_spawn(
        "/bin/sh",
        ["sh", "-c", command],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)],
        setpgroup=0,
        setsigdef=(_SIGPIPE, _SIGXFSZ),  # Python ignores these, and a child would inherit that
    )
    _thread.start_new_thread(_end_with_the_run, (shell,))
    while (ended := os.wait())[0] != shell:
        pass
    _kill(-shell)
    _end_orphans()
    if os.path.exists(sign_of_life):
        os.utime(sign_of_life)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _end_with_the_run(shell: int) -> None:
    os.read(0, 1)
    _kill(-shell)
    _kill(shell)  # it may have become a program that left the group


def _end_orphans() -> None:
    """Each that dies hands its own children to us."""
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                killed = [pid for pid in _children() if _kill(pid)]
                if not killed:
                    return  # what is left is another user's
                for pid in killed:
                    os.waitpid(pid, 0)
    except ChildProcessError:
        return


def _children() -> list[int]:
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                parent = file.read().rpartition(b")")[2].split()[1]
        except (OSError, IndexError):
            continue
        if int(parent) == os.getpid():
            found.append(int(pid))
    return found


def _kill(target: int) -> bool:
    try:
        os.kill(target, _SIGKILL)
    except OSError:
        return False
    return True


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))
