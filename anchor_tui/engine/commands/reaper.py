"""A small program that confines a command, starts it, and kills everything that it started.

It reads its instructions from standard input. Only the run holds that pipe, so the pipe closes on a
timeout, a cancel or a `kill -9` of the run. The command's output goes to standard output, and the
reaper's own reports go to standard error. It starts once for every command, so it imports very
little.
"""

import _thread
import marshal
import os
import sys

from anchor_tui.engine.commands.sandbox.policy import Policy

FAILED = "failed"  # prefix of the report that a command could not be confined or started
_SIGKILL, _SIGPIPE, _SIGXFSZ = 9, 13, 25


def main() -> None:
    code = 125
    try:
        command, folder, variables, activity_file, fields = marshal.load(sys.stdin.buffer)
        vars(policy := Policy("")).update(fields)
        code = _run(["/bin/sh", "-c", command], folder, variables, policy)
        if os.path.exists(activity_file):
            os.utime(activity_file)
        # The runner has died, and cannot delete the temporary folder itself.
        if policy.temp and _has_lost_the_run():
            import shutil

            shutil.rmtree(policy.temp, ignore_errors=True)
    except Exception as error:
        os.write(2, os.fsencode(f"{FAILED} {error}\n"))
    finally:
        os._exit(code)


def _run(arguments: list[str], folder: str, variables: dict[str, str], policy: Policy) -> int:
    if policy.mechanism == "namespaces":
        from anchor_tui.engine.commands.sandbox.namespaces import fork_confined

        if (status := fork_confined(policy)) is not None:
            return _exit_code(status)
        os.chdir(folder)
        _thread.start_new_thread(_end_with_the_run, (shell := _spawn(arguments, variables),))
        os._exit(_wait_for(shell))
    if sys.platform == "linux":
        from anchor_tui.engine.commands.sandbox.linux import adopt_orphans

        adopt_orphans()
    if policy.mechanism == "seatbelt":
        from anchor_tui.engine.commands.sandbox.seatbelt import confined_arguments

        arguments = confined_arguments(policy, arguments)
    os.chdir(folder)
    if policy.mechanism == "landlock":
        shell = _spawn_under_landlock(arguments, variables, policy)
    else:
        shell = _spawn(arguments, variables)
    _thread.start_new_thread(_end_with_the_run, (shell,))
    code = _wait_for(shell)
    _kill(-shell)
    _end_orphans()
    return code


def _spawn(arguments: list[str], variables: dict[str, str]) -> int:
    no_input = (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)
    return os.posix_spawn(
        arguments[0],
        arguments,
        variables,
        file_actions=[no_input, (os.POSIX_SPAWN_DUP2, 1, 2)],
        setpgroup=0,
        setsigdef=(_SIGPIPE, _SIGXFSZ),  # Python ignores these, and a child would inherit that
    )


def _spawn_under_landlock(arguments: list[str], variables: dict[str, str], policy: Policy) -> int:
    """Start the shell from a thread that confines itself, so that the reaper stays unconfined."""
    from anchor_tui.engine.commands.sandbox import landlock, seccomp

    started: list[tuple[int, int] | Exception] = []
    finished = _thread.allocate_lock()

    def start() -> None:
        try:
            landlock.restrict_thread(policy)
            started.append((seccomp.install_filter(), _spawn(arguments, variables)))
        except Exception as error:
            started.append(error)
        finished.release()

    finished.acquire()
    _thread.start_new_thread(start, ())
    finished.acquire()
    if isinstance(started[0], Exception):
        raise started[0]
    listener, shell = started[0]
    _thread.start_new_thread(seccomp.Guard(policy).serve, (listener,))
    return shell


def _wait_for(child: int) -> int:
    while (ended := os.wait())[0] != child:
        pass
    return _exit_code(ended[1])


def _exit_code(status: int) -> int:
    """Convert a wait status to the exit code that a shell would report."""
    code = os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _end_with_the_run(shell: int) -> None:
    os.read(0, 1)
    _kill(-shell)
    _kill(shell)  # the shell may have been replaced by a program that left the group


def _has_lost_the_run() -> bool:
    os.set_blocking(0, False)
    try:
        return not os.read(0, 1)
    except BlockingIOError:
        return False


def _end_orphans() -> None:
    """Kill our remaining children. Repeat, because the children of each one then become ours."""
    try:
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                killed = [pid for pid in _children() if _kill(pid)]
                if not killed:
                    return  # the remaining processes belong to another user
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
